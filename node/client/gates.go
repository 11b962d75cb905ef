package client

import (
	"context"
	"errors"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/excerpt"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func (c *Client) gates() agentmeshv1.GatesServiceClient {
	return agentmeshv1.NewGatesServiceClient(c.conn)
}

// Gates lists what a change must pass, with the result of the node's last run of that on the head.
func (c *Client) Gates(ctx context.Context, codebase string) (*agentmeshv1.GetGatesResponse, error) {
	return c.gates().GetGates(ctx, &agentmeshv1.GetGatesRequest{Codebase: codebase})
}

// RunGates runs every gate on the head. each, unless nil, hears of every step as
// it ends. A failed gate is a result, not an error.
func (c *Client) RunGates(ctx context.Context, codebase string, each func(*dkodv1.VerifyStepResult)) (*agentmeshv1.GatesResult, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.gates().RunGates(ctx, &agentmeshv1.RunGatesRequest{Codebase: codebase})
	if err != nil {
		return nil, err
	}
	for event, err := range received(stream) {
		if err != nil || event.GetResult() != nil {
			return event.GetResult(), err
		}
		if step := event.GetStep(); step != nil && each != nil {
			each(step)
		}
	}
	return nil, errors.New("the node ended the run without a result: run the gates again")
}

// GateLog returns a step's whole output, from whichever node ran it. With no
// codebase, it looks in all of them.
func (c *Client) GateLog(ctx context.Context, codebase, id string) ([]byte, error) {
	reply, err := c.gates().GetGateLog(ctx, &agentmeshv1.GetGateLogRequest{Codebase: codebase, Id: id})
	return reply.GetText(), err
}

// WhyUnverified says why a version is not verified, or nothing if it is.
func (c *Client) WhyUnverified(ctx context.Context, codebase, version string) (string, error) {
	reply, err := c.Activity().GetVersion(ctx, &agentmeshv1.GetVersionRequest{Codebase: codebase, Version: version, OmitPatch: true})
	return reply.GetInfo().GetWhyUnverified(), err
}

// LogOf returns the id for GateLog of a step that failed, or "" if it ran no command.
func LogOf(step *dkodv1.VerifyStepResult) string {
	if n := len(step.GetFindings()); n > 0 && step.Findings[n-1].CheckName == excerpt.LogCheck {
		return step.Findings[n-1].GetSymbol()
	}
	return ""
}

// Describe tells in a few lines why each step failed, what to do next, and how to see its whole log.
func (steps Steps) Describe() string {
	texts := make([]string, len(steps))
	for i, step := range steps {
		findings, log := step.Findings, LogOf(step)
		if log != "" {
			findings = findings[:len(findings)-1]
		}
		found := make([]excerpt.Finding, len(findings))
		for i, f := range findings {
			found[i] = excerpt.Finding{Severity: f.Severity, Message: f.Message, Path: f.GetFilePath(), Line: int(f.GetLine()), Symbol: f.GetSymbol()}
		}
		for _, suggestion := range step.Suggestions {
			if int(suggestion.FindingIndex) < len(found) {
				found[suggestion.FindingIndex].Suggestion = suggestion.Description
			}
		}
		texts[i] = step.StepName + " " + step.Status + ":\n" + excerpt.WithLog(excerpt.Failure(found, step.Output), log)
	}
	return strings.Join(texts, "\n")
}
