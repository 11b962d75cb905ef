package query

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// leavingCaller is there for the first few times that a query looks.
type leavingCaller struct {
	context.Context
	stays, looks int
}

func (c *leavingCaller) Err() error {
	if c.looks++; c.looks > c.stays {
		return context.Canceled
	}
	return nil
}

// Each query has one long step, and succeeds unless it looks for its caller during that step.
func TestAQueryStopsWhenItsCallerLeaves(t *testing.T) {
	files := map[string]string{"go.mod": "module m", "hub.go": "package m\nfunc Hub() {}"}
	for i := range 50 {
		files[fmt.Sprintf("u%d_test.go", i)] = fmt.Sprintf("package m\nfunc TestHub%d() { Hub() }", i)
	}
	v := newView(t, files)
	search := func(text string, req *textRequest) func(context.Context) (any, error) {
		v := newView(t, map[string]string{"a.txt": text})
		return func(ctx context.Context) (any, error) { return SearchText(ctx, v, req) }
	}
	for name, ask := range map[string]func(context.Context) (any, error){
		"a long line": search(strings.Repeat("x", 1<<16), &textRequest{Pattern: ".{1000}[xy]{1000}", Regex: true}),
		"many lines":  search(strings.Repeat("y\n", 1000), &textRequest{Pattern: "y[ab]", Regex: true}),
		"files to exclude": func(ctx context.Context) (any, error) {
			return SearchText(ctx, v, &textRequest{Pattern: "Hub", Paths: []string{"!*.go"}})
		},
		"impact": func(ctx context.Context) (any, error) {
			return Impact(ctx, v, nil, &agentmeshv1.ImpactRequest{Targets: []string{"hub.go"}})
		},
		"context": func(ctx context.Context) (any, error) {
			return Context(ctx, v, &dkodv1.ContextRequest{Query: "test hub", IncludeTests: true, MaxTokens: 50_000})
		},
	} {
		caller := &leavingCaller{Context: t.Context(), stays: 20}
		if _, err := ask(caller); !errors.Is(err, context.Canceled) || caller.looks > caller.stays+10 {
			t.Errorf("%s gave %v, after %d looks for a caller that left at %d", name, err, caller.looks, caller.stays)
		}
	}
}

func TestALongMatchIsFoundForACallerThatStays(t *testing.T) {
	v := newView(t, map[string]string{"line.txt": strings.Repeat("é\xff", 5000) + strings.Repeat("x", 1000)})
	response, _ := grep(t, v, &textRequest{Pattern: "[xy]{1000}$", Regex: true})
	if len(response.Matches) != 1 || response.Matches[0].Column != 15_001 {
		t.Errorf("the matches are %v", response.Matches)
	}
}
