package main

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var (
	quoted = regexp.MustCompile(`'[^']*'|"[^"$]*"`)
	// A command line ends at a comment, a pipe, or the arguments of another program.
	endOfLine  = regexp.MustCompile(`\s(#|\||--\s|&)|[;)]`)
	invocation = regexp.MustCompile(`(?:^|[\s(']|bin/|go run \./cmd/)agentmesh `)
	plainWord  = regexp.MustCompile(`^[a-z][a-z-]*$`)
	flagWord   = regexp.MustCompile(`^--?[a-zA-Z][\w-]*`)
)

// othersFlags are those of other programs that the docs name by themselves.
var othersFlags = []string{"--allowedTools", "--immutable", "--security-opt"}

func wordsOf(line string) []string {
	line = endOfLine.Split(quoted.ReplaceAllString(line, "TEXT"), 2)[0]
	return strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" []('", r) })
}

// unknownCommands reads `agentmesh up --join`, and also the short forms `up --join` and `--join`.
func unknownCommands(m manual) (faults []string) {
	root := newRootCommand()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for name, p := range m.pages {
		for _, code := range p.code {
			var found []string
			for _, at := range invocation.FindAllStringIndex(code, -1) {
				found = append(found, checkCommand(root, wordsOf(code[at[1]:]))...)
			}
			if words := wordsOf(code); len(words) > 0 && subcommand(root, words[0]) != nil {
				found = append(found, checkCommand(root, words)...)
			} else if flag := flagWord.FindString(code); strings.HasPrefix(flag, "--") && !anyHasFlag(root, flag) && !slices.Contains(othersFlags, flag) {
				found = append(found, "no command has the flag "+flag)
			}
			for _, fault := range found {
				faults = append(faults, fmt.Sprintf("%s: %s: %s", name, code, fault))
			}
		}
	}
	return faults
}

func checkCommand(cmd *cobra.Command, words []string) (faults []string) {
	for len(words) > 0 && cmd.HasSubCommands() && plainWord.MatchString(words[0]) {
		next := subcommand(cmd, words[0])
		if next == nil {
			return []string{fmt.Sprintf("%s has no command %s", cmd.CommandPath(), words[0])}
		}
		cmd, words = next, words[1:]
	}
	for _, word := range words {
		if flag := flagWord.FindString(word); flag != "" && !hasFlag(cmd, flag) {
			faults = append(faults, fmt.Sprintf("%s has no flag %s", cmd.CommandPath(), flag))
		}
	}
	return faults
}

func subcommand(cmd *cobra.Command, name string) *cobra.Command {
	if found, _, err := cmd.Find([]string{name}); err == nil && found != cmd {
		return found
	}
	return nil
}

func hasFlag(cmd *cobra.Command, flag string) bool {
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	if name, long := strings.CutPrefix(flag, "--"); long {
		return cmd.Flag(name) != nil
	}
	return len(flag) == 2 && cmd.Flags().ShorthandLookup(flag[1:]) != nil
}

func anyHasFlag(cmd *cobra.Command, flag string) bool {
	return hasFlag(cmd, flag) || slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool { return anyHasFlag(sub, flag) })
}

var (
	goTest      = regexp.MustCompile(`\bgo test \./(\w\S*)([^#]*)`)
	goTestFlags = []string{"-run", "-bench", "-benchtime", "-benchmem", "-count", "-cpu", "-fuzz", "-fuzztime", "-race", "-timeout", "-v"}
	testFunc    = regexp.MustCompile(`(?m)^func ((Test|Benchmark)\w+)\(`)
)

// unknownTests checks the commands that the docs give as a figure's method.
func unknownTests(m manual) (faults []string) {
	for name, p := range m.pages {
		for _, code := range p.code {
			if match := goTest.FindStringSubmatch(code); match != nil {
				for _, fault := range checkGoTest(m.testSource(match[1]), strings.Fields(strings.ReplaceAll(match[2], "'", ""))) {
					faults = append(faults, fmt.Sprintf("%s: %s: %s", name, code, fault))
				}
			}
		}
	}
	return faults
}

func (m manual) testSource(pkg string) string {
	var all strings.Builder
	for _, file := range m.glob(path.Join(pkg, "*_test.go")) {
		source, _ := fs.ReadFile(m, file) // its tests then count as missing
		all.Write(source)
	}
	return all.String()
}

func checkGoTest(source string, args []string) (faults []string) {
	tests := testFunc.FindAllStringSubmatch(source, -1)
	for i, arg := range args {
		kind := map[string]string{"-run": "Test", "-bench": "Benchmark"}[arg]
		switch {
		case kind != "" && i+1 < len(args) && args[i+1] != "^$":
			top, _, _ := strings.Cut(args[i+1], "/")
			pattern, err := regexp.Compile(top)
			if err != nil || !slices.ContainsFunc(tests, func(test []string) bool { return test[2] == kind && pattern.MatchString(test[1]) }) {
				faults = append(faults, fmt.Sprintf("no %s matches %s", strings.ToLower(kind), top))
			}
		case flagWord.MatchString(arg) && !slices.Contains(goTestFlags, arg):
			if !regexp.MustCompile(`flag\.\w+\((&\w+, )?"` + regexp.QuoteMeta(arg[1:]) + `"`).MatchString(source) {
				faults = append(faults, "its tests have no flag "+arg)
			}
		}
	}
	return faults
}
