package gitpush

import (
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
)

func TestMessage(t *testing.T) {
	by := func(name, message string) upstream.Commit {
		return upstream.Commit{Name: name, Email: name + "@example.com", Message: message}
	}
	merge, long := upstream.Commit{Message: "Merge main", Merge: true}, strings.Repeat("é", session.MaxMessage)
	for want, commits := range map[string][]upstream.Commit{
		"A\n\nWhy\n\nB": {merge, by("ann", "A\n\nWhy"), by("ann", "B")},
		"Merge main":    {merge},
		"A\n\nB\n\nC\n\nCo-authored-by: bob <bob@example.com>": {by("ann", "A"), by("bob", "B"), by("bob", "C")},
		"A\n\nB":                          {by("ann", "A\n\n"+long), by("ann", "B")},
		"x" + long[:session.MaxMessage-2]: {by("ann", "x"+long)},
	} {
		if got := messageOf(ownWork(commits)); got != want {
			t.Errorf("got %.100q, want %.100q", got, want)
		}
	}
}
