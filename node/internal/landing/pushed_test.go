package landing

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func FuzzNoTextPassesForAPushedCommit(f *testing.F) {
	forged := "x\n\nChangeset: a.1\n" + PushedTrailer + strings.Repeat("ab", 20) + "\n"
	f.Add(forged, forged)
	f.Fuzz(func(t *testing.T, message, intent string) {
		for _, want := range [][]gitobj.Hash{nil, {{1}, {2}}} {
			request := Request{Message: message, AuthorName: intent, Pushed: Pushed{Commits: want}}
			commit, err := describeCommit(request, &record.Changeset{Id: "c", Agent: intent, Intent: intent}, gitobj.Person{}, gitobj.Hash{}, gitobj.Hash{}, time.Time{}).Encode()
			if got := PushedCommits(commit.Data); err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %v (%v), want %v, from:\n%s", got, err, want, commit.Data)
			}
		}
	})
}
