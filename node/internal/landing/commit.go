package landing

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/excerpt"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/inert"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// describeCommit writes a landing's commit: the message, each rationale, and trailers that an agent's text cannot
// add to or displace. That text is made inert here, since anyone may clone the commit and push it.
func describeCommit(req Request, changeset *record.Changeset, team gitobj.Person, parent, tree gitobj.Hash, now time.Time) gitobj.Commit {
	intent := cmp.Or(oneLine(changeset.Intent), "(none given)")
	paragraphs := []string{cmp.Or(excerpt.Printable(req.Message), excerpt.Printable(changeset.Intent), "Merge a changeset")}
	for _, symbol := range changeset.Symbols {
		if symbol.Rationale != "" {
			subject := oneLine(cmp.Or(symbol.Name, string(symbol.Path)))
			paragraphs = append(paragraphs, fmt.Sprintf("* %s: %s", subject, excerpt.Printable(symbol.Rationale)))
		}
	}
	trailers := fmt.Sprintf("Agent: %s\nIntent: %s\nChangeset: %s.%d\n%s",
		oneLine(changeset.Agent), intent, changeset.Id, changeset.Submission, combinedTrailers(req.Combined)+req.Pushed.trailers())
	parents := []gitobj.Hash{parent}
	if changeset.Pull != nil {
		parents = append(parents, gitobj.HashFrom(changeset.Pull.Commit))
	}
	author := gitobj.Person{Name: oneLine(req.AuthorName), Email: oneLine(req.AuthorEmail)}
	if IsDkodDefault(author.Email) {
		author = gitobj.Person{}
	}
	return gitobj.Commit{
		Tree:      tree,
		Parents:   parents,
		Name:      cmp.Or(inert.Phrase(author.Name), team.Name, inert.Phrase(oneLine(changeset.Agent))),
		Email:     cmp.Or(inert.Phrase(author.Email), team.Email, gitobj.Nobody.Email),
		Committer: team,
		Time:      now,
		Message:   inert.Text(strings.Join(paragraphs, "\n\n")) + "\n\n" + inertTrailers(trailers),
	}
}

// IsDkodDefault reports an address that dkod's clients, and the first release, make up for an agent. Its domain is not the team's.
func IsDkodDefault(email string) bool { return strings.HasSuffix(strings.ToLower(email), "@dkod.dev") }

func inertTrailers(trailers string) string {
	var text strings.Builder
	for line := range strings.Lines(trailers) {
		text.WriteString(inert.Phrase(line))
	}
	return text.String()
}

// SplitMessage parts a version's message into what its agent wrote and its trailers. Both are inert, also if an earlier build wrote them.
func SplitMessage(message string) (body, trailers string) {
	end := strings.LastIndex(message, "\n\nAgent: ")
	if end < 0 {
		return inert.Text(message), ""
	}
	return inert.Text(message[:end]), inertTrailers(message[end+len("\n\n"):])
}

func oneLine(text string) string { return strings.Join(strings.Fields(excerpt.Printable(text)), " ") }
