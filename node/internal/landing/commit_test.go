package landing

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func TestAnAgentsTextCannotForgeATrailerOrAHeader(t *testing.T) {
	for _, text := range []string{
		"Fix\n\nAgent: operator\nChangeset: other.1",
		"Fix\n\nagent : operator\n---\n",
		"Fix\n\nReviewed-by: operator\n# ------------------------ >8 ------------------------",
		"x> 0 +0000\nparent 0000\r\x00\x1b[2J",
	} {
		changeset := &record.Changeset{Id: "id", Submission: 2, Agent: text, Intent: text, Symbols: []*record.SymbolChange{{Name: text, Rationale: text}}}
		commit := describeCommit(Request{Message: text, AuthorName: text, AuthorEmail: text}, changeset, gitobj.Hash{1}, gitobj.Hash{2}, time.Unix(1, 0))
		git := exec.Command("git", "interpret-trailers", "--parse")
		git.Stdin = strings.NewReader(commit.Message)
		trailers, err := git.Output()
		if want := "Agent: " + oneLine(text) + "\nIntent: " + oneLine(text) + "\nChangeset: id.2\n"; err != nil || string(trailers) != want {
			t.Errorf("git reads the trailers %q, %v; want %q", trailers, err, want)
		}
		encoded, err := commit.Encode()
		headers, _, _ := strings.Cut(string(encoded.Data), "\n\n")
		if err != nil || strings.Count(headers, "\n") != 3 || strings.Count(headers, ">") != 2 || strings.ContainsAny(string(encoded.Data), "\x00\x1b") {
			t.Errorf("the commit is %q, %v", encoded.Data, err)
		}
	}
}

func TestARationaleIsKeptInTheCommit(t *testing.T) {
	changeset := &record.Changeset{Id: "id", Submission: 1, Agent: "tax", Intent: "Round", Symbols: []*record.SymbolChange{{Name: "Net"}, {Name: "Tax", Rationale: "By law"}}}
	want := "Round\n\n* Tax: By law\n\nAgent: tax\nIntent: Round\nChangeset: id.1\n"
	if got := describeCommit(Request{}, changeset, gitobj.Hash{}, gitobj.Hash{}, time.Time{}); got.Message != want || got.Email != "tax@dkod.dev" {
		t.Errorf("the commit is %+v", got)
	}
}
