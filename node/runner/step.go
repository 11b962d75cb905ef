package runner

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// StepCommand is the subcommand of Config.Binary that calls Step.
const StepCommand = "run-step"

type stepName string

const (
	stepCreate stepName = "create"
	stepSetup  stepName = "setup"
	stepSync   stepName = "sync"
	stepLand   stepName = "land"
	// stepPatch prints a patch, and no stepReply.
	stepPatch stepName = "patch"
)

// stepReply is a line of a step's output. It is the last unless it has Waiting.
// It comes from inside the sandbox, so it is trusted no more than the agent is.
type stepReply struct {
	Waiting string

	Session string
	Setup   []string
	Verdict verdict
	Detail  string
	Edits   string
	// LeftOut has the paths that stay out of the landing.
	LeftOut []string
}

// stepRules is what the runner gives its steps, in a file that the agent cannot write.
type stepRules struct {
	// Secrets are those of every attempt that has had the folder.
	Secrets workdir.Secrets
	// Told has the paths that the agent knows to stay out. Finished says that it has had its last word on them.
	Told     []string
	Finished bool
}

const rulesFile = "rules.json"

func readRules(given string) (rules stepRules, err error) {
	text, err := os.ReadFile(filepath.Join(given, rulesFile))
	if err == nil {
		err = json.Unmarshal(text, &rules)
	}
	return rules, err
}

// Step does one thing to the attempt's folder, which is the current one, with the node and token in $AGENTMESH_DATA.
func Step(ctx context.Context, args []string, out, log io.Writer) error {
	data := os.Getenv("AGENTMESH_DATA")
	if len(args) == 0 || data == "" {
		return errors.New("this is a part of `agentmesh run`: use that")
	}
	c := client.Follow(func() (client.Config, error) {
		info, infoErr := client.ReadNodeInfo(data)
		token, err := client.ReadToken(data, client.AgentToken)
		return info.Config(token), errors.Join(infoErr, err)
	})
	defer c.Close()
	replies := json.NewEncoder(out)
	var reply stepReply
	var folder *workdir.Folder
	rules, err := readRules(filepath.Dir(data))
	if err != nil {
		return err
	}
	name := stepName(args[0])
	if name == stepCreate && len(args) == 4 {
		folder, _, err = workdir.Create(ctx, c, ".", workdir.Node{DataDir: data}, client.Options{Codebase: args[1], Agent: args[2], Intent: args[3]})
	} else {
		folder, err = workdir.Find(".")
	}
	if err == nil {
		defer folder.Close()
		err = folder.Withhold(rules.Secrets)
	}
	switch {
	case name == stepPatch && err == nil:
		return writePatch(ctx, c, folder, out)
	case name == stepPatch:
		return err
	case err != nil:
	case name == stepCreate:
		reply.Setup, err = setupLines(ctx, c, folder)
	case name == stepSetup:
		_, err = folder.Setup(ctx, c, func(line string) { fmt.Fprintln(log, "$", line) }, log)
		if !exists(setUpMark) {
			err = errors.Join(err, os.WriteFile(setUpMark, nil, 0o600))
		}
	case name == stepSync:
		reply, err = syncFolder(ctx, c, folder)
	case name == stepLand:
		// If the runner has gone, so will this process.
		reply, err = landFolder(ctx, c, folder, rules, func(place string) { _ = replies.Encode(stepReply{Waiting: place}) })
	default:
		return fmt.Errorf("there is no step %q: the agentmesh binary has changed, so start `agentmesh run` again", name)
	}
	if err != nil {
		reply.Verdict, reply.Detail = judge(ctx, c, folder, err)
	}
	if place, err := workdir.Locate("."); err == nil {
		reply.Session = place.Session
	}
	reply.Detail = clip(reply.Detail, maxQuoted)
	return replies.Encode(reply)
}

func setupLines(ctx context.Context, c *client.Client, folder *workdir.Folder) ([]string, error) {
	s, err := folder.Session(ctx, c)
	if err != nil {
		return nil, err
	}
	o, err := s.Orient(ctx, "")
	if err != nil {
		return nil, err
	}
	// A policy that cannot be read has no set-up, and the agent hears of it in the orientation.
	setup, _ := agentmeshv1.NewFolderServiceClient(c.Conn()).GetSetup(ctx, &agentmeshv1.GetSetupRequest{SessionId: s.ID, Version: o.Revision})
	return setup.GetLines(), nil
}

func syncFolder(ctx context.Context, c *client.Client, folder *workdir.Folder) (reply stepReply, err error) {
	report, err := folder.Sync(ctx, c)
	if err == nil && len(report.Conflicts) > 0 {
		err = &workdir.Unsettled{Conflicts: report.Conflicts}
	}
	reply.Setup, _ = setupLines(ctx, c, folder) // the sync's own error says more
	return reply, err
}

func landFolder(ctx context.Context, c *client.Client, folder *workdir.Folder, rules stepRules, waiting func(string)) (reply stepReply, err error) {
	if reply, err = askAboutLeftOut(ctx, c, folder, rules); err != nil || reply.Verdict != "" {
		return reply, err
	}
	result, err := folder.Land(ctx, c, workdir.Landing{Waiting: waiting})
	reply.Verdict, reply.LeftOut = unchanged, askAbout(worthKeeping(result.LeftOut), nil).LeftOut
	// An error after an earlier landing is about edits that were made since, and those must be kept.
	if result.Result.GetLanded() != nil || result.Earlier != nil && err == nil {
		reply.Verdict = landed
		return reply, nil
	}
	if status, lookErr := folder.Look(ctx, c); lookErr == nil {
		reply.Edits = sumOfEdits(ctx, folder, status)
	}
	return reply, err
}

// askAboutLeftOut gives a verdict if the agent must hear of files that would stay out.
func askAboutLeftOut(ctx context.Context, c *client.Client, folder *workdir.Folder, rules stepRules) (stepReply, error) {
	if rules.Finished {
		return stepReply{}, nil
	}
	status, err := folder.Look(ctx, c)
	if err != nil {
		return stepReply{}, err
	}
	ignored, err := ignoredWork(ctx)
	return askAbout(append(worthKeeping(status.LeftOut), ignored...), rules.Told), err
}

func sumOfEdits(ctx context.Context, folder *workdir.Folder, status workdir.Status) string {
	if len(status.Edits) == 0 {
		return ""
	}
	sum := sha256.New()
	_ = folder.WritePatch(ctx, status, sum) // any part of it tells edits apart
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func judge(ctx context.Context, c *client.Client, folder *workdir.Folder, err error) (verdict, string) {
	if open, is := errors.AsType[*workdir.Unsettled](err); is {
		var lines []string
		for _, note := range open.Conflicts {
			lines = append(lines, fmt.Sprintf("Conflict in %s: %s", note.Path, note.Text))
		}
		return conflict, strings.Join(lines, "\n")
	}
	if leak, is := errors.AsType[*workdir.Leak](err); is {
		return leaks, leak.Error()
	}
	refusal, answered := errors.AsType[*client.NotLanded](err)
	switch code := status.Code(err); {
	case answered && len(refusal.Failed) > 0:
		return gatesFail, refusal.Error() + endsOfLogs(ctx, c, folder.Codebase(), refusal.Failed)
	case answered && (refusal.Conflict != nil || refusal.Submit.GetConflictBlock() != nil):
		return conflict, refusal.Error()
	case answered || code == codes.PermissionDenied || code == codes.FailedPrecondition:
		return denied, messageOf(err)
	case isPassing(err) || errors.Is(err, workdir.ErrBusy):
		return later, messageOf(err)
	}
	return obstacle, messageOf(err)
}

// endsOfLogs spares the agent a call for what it nearly always needs.
func endsOfLogs(ctx context.Context, c *client.Client, codebase string, steps client.Steps) string {
	const shown = 6 << 10
	var text strings.Builder
	for _, step := range steps {
		if id := client.LogOf(step); id != "" {
			if log, err := c.GateLog(ctx, codebase, id); err == nil && len(bytes.TrimSpace(log)) > 0 {
				fmt.Fprintf(&text, "\n\nThe end of the output of %s:\n%s", step.StepName, log[max(0, len(log)-shown):])
			}
		}
	}
	return text.String()
}

// writePatch needs no node. It prints nothing only if the folder holds no work.
func writePatch(ctx context.Context, c *client.Client, folder *workdir.Folder, out io.Writer) error {
	status, err := folder.Look(ctx, c)
	if err != nil {
		return err
	}
	// git passes over the lines before a patch.
	if _, err := io.WriteString(out, describeLeftOut(slices.Concat(status.Leaks, worthKeeping(status.LeftOut)))); err != nil {
		return err
	}
	return folder.WritePatch(ctx, status, out)
}
