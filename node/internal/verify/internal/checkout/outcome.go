package checkout

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Outcome is the result of some commands. The zero value means that there was nothing to run.
type Outcome struct {
	Ran, Failed bool
	// Unavailable marks a failure that is this node's and not the tree's, such as a full disk.
	Unavailable bool
	Missing     bool            // a program was not found: the node's fault, unless the change did away with it
	Stopped     bool            // a limit ended a command
	Blame       toolchain.Blame // the strictest among the commands that failed
	Output      string
	Findings    []findings.Finding
	Passed      []string     // the parts of a detected gate that passed, for Selection.Except
	Failures    []string     // the commands of a detected gate that failed
	Units       []UnitResult // those that ran, and that no limit or fault of the node ended
	Err         error        // the context ended, or the node failed
}

// OK reports whether nothing has gone wrong.
func (o Outcome) OK() bool { return !o.Failed && o.Err == nil }

func (o Outcome) and(next Outcome) Outcome {
	if next.Failed && (!o.Failed || next.Blame < o.Blame) {
		o.Blame = next.Blame
	}
	return Outcome{
		Ran: o.Ran || next.Ran, Failed: o.Failed || next.Failed, Unavailable: o.Unavailable || next.Unavailable, Missing: o.Missing || next.Missing,
		Stopped: o.Stopped || next.Stopped, Blame: o.Blame, Output: o.Output + next.Output, Findings: slices.Concat(o.Findings, next.Findings),
		Passed: slices.Concat(o.Passed, next.Passed), Failures: slices.Concat(o.Failures, next.Failures), Units: slices.Concat(o.Units, next.Units),
		Err: cmp.Or(o.Err, next.Err),
	}
}

// Refused returns the outcome of a check that could not even start.
func Refused(r toolchain.Refusal) Outcome {
	return Outcome{Ran: true, Failed: true, Output: r.Cause + ". " + r.Advice + "\n",
		Findings: []findings.Finding{{Severity: findings.Error, Path: r.Path, Message: r.Cause, Suggestion: r.Advice}}}
}

// MissingTool says what a node lacks, and how it gets it.
func MissingTool(tool toolchain.Tool) toolchain.Refusal {
	return toolchain.Refusal{Cause: tool.Program + " is not installed on the verifying node", Advice: "Install " + tool.Install + ", then restart the node."}
}

var (
	notFound     = regexp.MustCompile(`(?m)(?:sh: (?:line )?(?:\d+: )?|env: |make(?:\[\d+\])?: )['‘]?([\w.+-]+)['’]?: (?:(?:command )?not found|No such file or directory)$`)
	rustupLacks  = regexp.MustCompile(`(?m)^error: (?:toolchain '(\S+)'|'cargo-(\w+)') is not installed`)
	goTimedOut   = regexp.MustCompile(`(?m)^panic: test timed out after \d+m`)
	goTooOld     = regexp.MustCompile(`requires go >= \S+ \(running go .*\)`)
	unresolved   = regexp.MustCompile(`(?:Could not find(?: artifact)?|could not be resolved:|Could not resolve dependencies for project \S+) ([\w.-]+:[\w.:-]*\w)`)
	colour       = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	urlPassword  = regexp.MustCompile(`://[^/@\s]+@`)
	relayRefused = regexp.MustCompile(`(?i)status(?: code)?:? 502`)
)

func (w *Workspace) outcomeOf(c toolchain.Command, args []string, result sandbox.Result) Outcome {
	return Outcome{Output: prompt(c, args)}.and(w.judge(c, result))
}

func (w *Workspace) judge(c toolchain.Command, result sandbox.Result) Outcome {
	outcome := Outcome{Ran: true, Failed: !result.OK(), Blame: c.Blame, Output: result.Output}
	if outcome.Output != "" && !strings.HasSuffix(outcome.Output, "\n") {
		outcome.Output += "\n"
	}
	if result.OK() {
		return outcome
	}
	if c.NoTests != 0 && result.ExitCode == c.NoTests && result.Stopped == "" {
		return Outcome{Output: outcome.Output}
	}
	if !result.NodeFault {
		outcome.Findings = w.findingsIn(c.Dir, result.Output)
	}
	if cause, ok := w.causeOf(result, len(outcome.Findings) > 0); ok {
		if cause.Blame = c.Blame; cause.Stopped {
			cause.Blame = toolchain.Always
		}
		return outcome.and(cause)
	}
	if len(outcome.Findings) == 0 {
		message := fmt.Sprintf("exit status %d\n%s", result.ExitCode, lastLines(result.Output))
		outcome.Findings = findings.Merge(nil, []findings.Finding{{Message: strings.TrimSpace(message)}})
	}
	return outcome
}

// causeOf recognises a failure that is not the verdict of the command itself.
func (w *Workspace) causeOf(result sandbox.Result, hasFindings bool) (cause Outcome, ok bool) {
	const exitNotFound = 127
	tool, rust := notFound.FindStringSubmatch(result.Output), rustupLacks.FindStringSubmatch(result.Output)
	switch {
	case result.NodeFault:
		cause = Refused(toolchain.Refusal{Cause: result.Stopped, Advice: result.Advice})
		cause.Unavailable = true
	case result.Stopped != "":
		cause = Refused(toolchain.Refusal{Cause: "the command " + result.Stopped, Advice: cmp.Or(result.Advice, "Look for a test that hangs or never stops growing.")})
		cause.Stopped = true
	case goTimedOut.MatchString(result.Output):
		cause = Outcome{Failed: true, Stopped: true} // Go's own limit, whose findings name the test
	case goTooOld.MatchString(result.Output):
		cause = Refused(toolchain.Refusal{Cause: "the node's Go is too old: " + goTooOld.FindString(result.Output),
			Advice: "Install that version on the node, or run `go env -w GOTOOLCHAIN=auto` as its user, then restart it."})
		cause.Missing = true
	case rust != nil:
		command := "rustup toolchain install " + rust[1]
		if rust[1] == "" {
			command = "rustup component add " + rust[2]
		}
		cause = Refused(toolchain.Refusal{Cause: "Rust's " + rust[1] + rust[2] + " is not installed on the verifying node", Advice: "Run `" + command + "` as the node's user."})
		cause.Unavailable = true
	case tool != nil && (result.ExitCode == exitNotFound || !hasFindings):
		cause = Refused(MissingTool(toolchain.Tool{Program: tool[1], Install: tool[1] + " on the node's PATH or as a dependency of the project"}))
		cause.Missing = true
	case w.relay != nil && w.relay.Unreachable() != nil && relayRefused.MatchString(result.Output):
		cause = Refused(toolchain.Refusal{Cause: "the node cannot reach a Maven repository: " + w.relay.Unreachable().Error(),
			Advice: "Give it the network, or name a mirror in ~/.m2/settings.xml of its user."})
		cause.Unavailable = true
	case w.relay != nil && unresolved.MatchString(result.Output):
		cause = Refused(toolchain.Refusal{Cause: "none of the node's Maven repositories has " + unresolved.FindStringSubmatch(result.Output)[1],
			Advice: "Check its name and version. If they are right, name a repository that has it in ~/.m2/settings.xml of the node's user."})
		cause.Missing = true
	}
	return cause, cause.Failed
}

// lastLines returns the end of an output, without the stack frames and the boilerplate that package managers put there.
func lastLines(output string) string {
	const shown = 8
	lines := slices.DeleteFunc(strings.Split(colour.ReplaceAllString(output, ""), "\n"), boilerplate.MatchString)
	if usage := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "npm error Usage:") }); usage >= 0 {
		lines = lines[:usage]
	}
	return strings.Join(lines[max(0, len(lines)-shown):], "\n")
}

var boilerplate = regexp.MustCompile(`^\s*(npm error)?\s*$|^(npm error)?\s+at |^npm (warn|notice)|A complete log of this run|^WARNING: Retrying`)

func prompt(c toolchain.Command, args []string) string {
	const maxShown = 300
	line := strings.TrimSpace(cmp.Or(c.Gist, c.Script) + " " + toolchain.Quote(args...))
	if len(line) > maxShown {
		line = line[:maxShown] + " …"
	}
	if c.Dir != "." {
		return c.Dir + "$ " + line + "\n"
	}
	return "$ " + line + "\n"
}

// findingsIn reads a command's output, and the JUnit XML files that commands have written into its folder.
func (w *Workspace) findingsIn(dir, output string) []findings.Finding {
	const maxReportSize, maxReports = 8 << 20, 2000
	source := findings.Source{Root: w.host.box.Path(w.treeMount()), Dir: dir, Paths: w.Tree.Paths}
	found := source.Parse(output)
	root, err := os.OpenRoot(w.tree.Dir)
	if err != nil {
		return found
	}
	defer root.Close()
	names := slices.DeleteFunc(w.tree.Added(), func(name string) bool {
		return path.Ext(name) != ".xml" || dir != "." && !strings.HasPrefix(name, dir+"/")
	})
	for _, name := range names[:min(len(names), maxReports)] {
		file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a parallel step may have made it a pipe
		if err != nil {
			continue
		}
		report, _ := io.ReadAll(io.LimitReader(file, maxReportSize)) // a part still gives findings
		file.Close()
		for _, f := range source.JUnit(report) {
			if !slices.ContainsFunc(found, func(known findings.Finding) bool {
				return known.Path == f.Path && strings.HasSuffix(known.Symbol, f.Symbol)
			}) {
				found = append(found, f)
			}
		}
	}
	return found
}
