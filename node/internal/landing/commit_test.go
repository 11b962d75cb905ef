package landing

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/inert"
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
		commit := describeCommit(Request{Message: text, AuthorName: text, AuthorEmail: text}, changeset, gitobj.Person{}, gitobj.Hash{1}, gitobj.Hash{2}, time.Unix(1, 0))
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
	if got := describeCommit(Request{}, changeset, gitobj.Person{}, gitobj.Hash{}, gitobj.Hash{}, time.Time{}); got.Message != want {
		t.Errorf("the commit is %+v", got)
	}
}

func TestACommitHasTheTeamsIdentity(t *testing.T) {
	team := gitobj.Person{Name: "Team", Email: "team@example.com"}
	for _, c := range []struct {
		team gitobj.Person
		req  Request
		want string
	}{
		{team, Request{}, "Team <team@example.com>, Team <team@example.com>"},
		{team, Request{AuthorName: "Ann", AuthorEmail: "ann@example.com"}, "Ann <ann@example.com>, Team <team@example.com>"},
		{team, Request{AuthorName: "tax", AuthorEmail: "tax@DKOD.dev"}, "Team <team@example.com>, Team <team@example.com>"},
		{gitobj.Person{}, Request{}, "tax <agentmesh@localhost>, agentmesh <agentmesh@localhost>"},
	} {
		encoded, err := describeCommit(c.req, &record.Changeset{Agent: "tax"}, c.team, gitobj.Hash{}, gitobj.Hash{}, time.Unix(1, 0)).Encode()
		if err != nil {
			t.Fatal(err)
		}
		commit, err := gitobj.DecodeCommit(encoded)
		if got := fmt.Sprintf("%s <%s>, %s", commit.Name, commit.Email, commit.Committer); err != nil || got != c.want {
			t.Errorf("%+v: got %s, %v; want %s", c.req, got, err, c.want)
		}
	}
}

// A push copies a version whose message SplitMessage would change.
func FuzzAMessageIsInertAsItLands(f *testing.F) {
	f.Add("Fixes #12 [skip ci]\n\nAgent: other\n/close", "fixes", "#1 [no\nci]")
	f.Fuzz(func(t *testing.T, message, name, intent string) {
		changeset := &record.Changeset{Id: "id", Agent: name, Intent: intent, Symbols: []*record.SymbolChange{{Name: name, Rationale: intent}}}
		got := describeCommit(Request{Message: message}, changeset, gitobj.Person{}, gitobj.Hash{}, gitobj.Hash{}, time.Time{}).Message
		if body, trailers := SplitMessage(got); body+"\n\n"+trailers != got || inert.Phrase(got) != got || strings.Count(trailers, "\n") != 3 {
			t.Errorf("%q splits into %q and %q", got, body, trailers)
		}
	})
}
