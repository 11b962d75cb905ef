package demo

import (
	"context"
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const file = "price.go"

// agent is a scripted agent that says what each of its calls returned.
type agent struct {
	name    string
	session *client.Session
	show    *show
}

func (s *show) connect(ctx context.Context, on *node, name, intent string) (*agent, error) {
	session, err := on.client.Connect(ctx, client.Options{Agent: name, Intent: intent})
	if err != nil {
		return nil, err
	}
	a := &agent{name, session, s}
	a.say("connects to %s at %s: %q", on.name, session.Info.CodebaseVersion, intent)
	return a, nil
}

func (a *agent) say(format string, args ...any) {
	a.show.say("%-9s %s", a.name, fmt.Sprintf(format, args...))
}

// edit reads the file and writes all of it back, as agents do.
func (a *agent) edit(ctx context.Context, old, replacement string) error {
	content, err := a.session.Read(ctx, file)
	if err != nil {
		return err
	}
	written, err := a.session.Write(ctx, file, []byte(strings.Replace(string(content), old, replacement, 1)))
	for _, change := range written.GetDetectedChanges() {
		a.say("writes %s: %s %s", file, change.SymbolName, change.ChangeType)
	}
	for _, warning := range written.GetConflictWarnings() {
		a.say("is warned: %s is also changing %s", warning.ConflictingAgent, warning.SymbolName)
	}
	return err
}

// prepare submits and verifies.
func (a *agent) prepare(ctx context.Context) error {
	submitted, err := a.session.Submit(ctx, "")
	if err != nil {
		return err
	}
	if submitted.Status != dkodv1.SubmitStatus_ACCEPTED {
		return &client.NotLanded{Submit: submitted}
	}
	steps, err := a.session.Verify(ctx, nil)
	if err != nil {
		return err
	}
	var results []string
	for _, step := range steps {
		results = append(results, step.StepName+" "+step.Status)
	}
	a.say("submits and verifies: %s", strings.Join(results, ", "))
	if failed := steps.Failed(); len(failed) > 0 {
		return &client.NotLanded{Failed: failed}
	}
	return nil
}

func (a *agent) merge(ctx context.Context) error {
	landed, err := a.session.LandSubmitted(ctx, "")
	if err != nil {
		return err
	}
	note := ""
	if len(landed.AutoRebasedFiles) > 0 {
		note = ", merged automatically with what had landed in " + strings.Join(landed.AutoRebasedFiles, ", ")
	}
	a.say("lands %s (commit %.10s)%s", landed.MergedVersion, landed.CommitHash, note)
	a.show.version = landed.MergedVersion
	return nil
}

func (a *agent) land(ctx context.Context) error {
	if err := a.prepare(ctx); err != nil {
		return err
	}
	return a.merge(ctx)
}
