package rpc

import (
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/workspace"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// listed bounds how many conflicts one reply describes. The rest follow as
// these are settled.
func listed(conflicts []workspace.Conflict) []workspace.Conflict {
	const most = 200
	return conflicts[:min(len(conflicts), most)]
}

// quoter shares a reply's room among the texts of its conflicts.
func quoter(conflicts []workspace.Conflict) func([]byte) string {
	const textsPerConflict = 4
	limit := min(maxQuotedText, maxReplyText/(textsPerConflict*max(1, len(listed(conflicts)))))
	return func(body []byte) string { return text(string(body), limit) }
}

func summarise(conflicts []workspace.Conflict) string {
	const shown = 20
	lines := []string{fmt.Sprintf("Open conflicts: %d. The session is on the head, and shows their text where you conflict. Your text is kept.", len(conflicts))}
	for _, c := range conflicts[:min(len(conflicts), shown)] {
		lines = append(lines, c.Describe())
	}
	return clean(strings.Join(lines, "\n"))
}

func proposalOf(c workspace.Conflict, quote func([]byte) string) string {
	if c.Proposal == nil {
		return ""
	}
	return "\n--- proposal: both edits, which do not touch ---\n" + quote(c.Proposal)
}

func symbolConflicts(conflicts []workspace.Conflict) []*dkodv1.SubmitSymbolConflictDetail {
	quote := quoter(conflicts)
	version := func(t workspace.Text, change, description string) *dkodv1.SubmitSymbolVersion {
		return &dkodv1.SubmitSymbolVersion{Description: clean(description), Signature: clean(t.Signature), Body: quote(t.Body), ChangeType: change}
	}
	var details []*dkodv1.SubmitSymbolConflictDetail
	for _, c := range listed(conflicts) {
		details = append(details, &dkodv1.SubmitSymbolConflictDetail{
			FilePath:         clean(c.Path),
			QualifiedName:    clean(c.Symbol),
			Kind:             string(c.Kind),
			ConflictingAgent: c.Agent,
			TheirChange:      version(c.Theirs, string(c.Theirs.Change), fmt.Sprintf("%s by %s: %.200s", c.Theirs.Change, c.Agent, c.Intent)),
			YourChange:       version(c.Ours, string(c.Ours.Change), c.Describe()+proposalOf(c, quote)),
			BaseVersion:      version(c.Base, "base", "before either change"),
		})
	}
	return details
}

func mergeConflict(result session.Merged) *dkodv1.MergeConflict {
	reply := &dkodv1.MergeConflict{
		ChangesetId:      result.Changeset,
		SuggestedAction:  "adapt",
		AvailableActions: []string{"adapt", "proceed", "keep_yours", "keep_theirs", "manual"},
	}
	quote := quoter(result.Conflicts)
	for _, c := range listed(result.Conflicts) {
		description := fmt.Sprintf("%s\n--- base ---\n%s\n--- yours (%s) ---\n%s\n--- theirs (%s) ---\n%s%s",
			c.Describe(), quote(c.Base.Body), c.Ours.Change, quote(c.Ours.Body), c.Theirs.Change, quote(c.Theirs.Body), proposalOf(c, quote))
		detail := &dkodv1.ConflictDetail{
			FilePath:     clean(c.Path),
			Symbols:      []string{clean(c.Symbol)},
			YourAgent:    result.Agent,
			TheirAgent:   c.Agent,
			ConflictType: "true_conflict",
			Description:  clean(description),
		}
		if c.OtherPath != "" {
			detail.ConflictType = "cross_file_conflict"
		}
		if c.OtherSymbol != "" && c.OtherSymbol != c.Symbol {
			detail.Symbols = append(detail.Symbols, clean(c.OtherSymbol))
		}
		reply.Conflicts = append(reply.Conflicts, detail)
	}
	return reply
}
