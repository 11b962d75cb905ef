package gitpush

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
)

// ownWork leaves out the merges, which mostly say that the head was taken in, unless there is nothing else.
func ownWork(commits []upstream.Commit) []upstream.Commit {
	if work := slices.DeleteFunc(slices.Clone(commits), func(c upstream.Commit) bool { return c.Merge }); len(work) > 0 {
		return work
	}
	return commits
}

func subjectOf(commit upstream.Commit) string {
	subject, _, _ := strings.Cut(commit.Message, "\n")
	return subject
}

// messageOf joins the commits' messages, and credits the authors after the first. What is too long keeps its subjects.
func messageOf(commits []upstream.Commit) string {
	var messages, subjects, credits []string
	for _, c := range commits {
		messages = append(messages, c.Message)
		subjects = append(subjects, subjectOf(c))
		credit := fmt.Sprintf("Co-authored-by: %s <%s>", c.Name, c.Email)
		if c.Email != commits[0].Email && !slices.Contains(credits, credit) {
			credits = append(credits, credit)
		}
	}
	join := func(paragraphs []string) string {
		return strings.TrimSpace(strings.Join(paragraphs, "\n\n") + "\n\n" + strings.Join(credits, "\n"))
	}
	message := join(messages)
	if len(message) > session.MaxMessage {
		message = join(subjects)
	}
	return strings.ToValidUTF8(message[:min(len(message), session.MaxMessage)], "")
}
