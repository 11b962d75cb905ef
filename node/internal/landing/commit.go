package landing

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/excerpt"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

var (
	// Lines that a tool would take for one of our trailers, or for the end of
	// the message, which would make an earlier paragraph the trailers.
	misleadingLine = regexp.MustCompile(`(?im)^((agent|intent|changeset|pushed-commit|merged-within)[ \t]*:|---|# -+ >8)`)
	notInMailbox   = regexp.MustCompile(`[^A-Za-z0-9._-]+`)
)

// describeCommit writes a landing's commit: the message, each rationale, and
// trailers that an agent's text cannot add to or displace.
func describeCommit(req Request, changeset *record.Changeset, parent, tree gitobj.Hash, now time.Time) gitobj.Commit {
	intent := cmp.Or(oneLine(changeset.Intent), "(none given)")
	paragraphs := []string{cmp.Or(excerpt.Printable(req.Message), excerpt.Printable(changeset.Intent), "Merge a changeset")}
	for _, symbol := range changeset.Symbols {
		if symbol.Rationale != "" {
			subject := oneLine(cmp.Or(symbol.Name, string(symbol.Path)))
			paragraphs = append(paragraphs, fmt.Sprintf("* %s: %s", subject, excerpt.Printable(symbol.Rationale)))
		}
	}
	body := misleadingLine.ReplaceAllString(strings.Join(paragraphs, "\n\n"), "> $1")
	parents := []gitobj.Hash{parent}
	if changeset.Pull != nil {
		parents = append(parents, gitobj.HashFrom(changeset.Pull.Commit))
	}
	return gitobj.Commit{
		Tree:    tree,
		Parents: parents,
		Name:    cmp.Or(oneLine(req.AuthorName), changeset.Agent),
		Email:   cmp.Or(oneLine(req.AuthorEmail), notInMailbox.ReplaceAllString(changeset.Agent, "-")+"@dkod.dev"),
		Time:    now,
		Message: fmt.Sprintf("%s\n\nAgent: %s\nIntent: %s\nChangeset: %s.%d\n%s",
			body, oneLine(changeset.Agent), intent, changeset.Id, changeset.Submission, combinedTrailers(req.Combined)+req.Pushed.trailers()),
	}
}

func oneLine(text string) string { return strings.Join(strings.Fields(excerpt.Printable(text)), " ") }
