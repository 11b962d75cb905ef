package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const (
	mostQuoted    = 4 << 10
	afterConflict = "Next: dk_file_read shows their text; rewrite it with your change and call mesh_land. Or settle it with dk_resolve, then dk_merge."
)

type submitInput struct {
	inSession
	Intent string `json:"intent" jsonschema:"what the change does"`
}

type reviewInput struct {
	inSession
	Changeset string `json:"changeset_id,omitempty"`
}

type approveInput struct {
	inSession
	Force  bool   `json:"force,omitempty" jsonschema:"records override_reason; it skips no gate"`
	Reason string `json:"override_reason,omitempty"`
}

type mergeInput struct {
	landInput
	Force bool `json:"force,omitempty" jsonschema:"has no effect: nothing overrides a conflict or a gate"`
}

type landInput struct {
	inSession
	Message     string `json:"message,omitempty" jsonschema:"the commit message; the intent by default"`
	WithoutDisk bool   `json:"without_disk_edits,omitempty" jsonschema:"outside a work folder: land although files on disk have changed, and without them"`
}

type resolveInput struct {
	inSession
	Resolution string  `json:"resolution" jsonschema:"proceed (your side everywhere), keep_yours, keep_theirs or manual"`
	Conflict   *string `json:"conflict_id,omitempty" jsonschema:"FILE::SYMBOL, for all but proceed"`
	Content    *string `json:"content,omitempty" jsonschema:"the symbol's new text, for manual; leave it out to take the conflict's proposal"`
}

type pushInput struct {
	inSession
	Mode   string `json:"mode" jsonschema:"branch, or pr for a pull request"`
	Branch string `json:"branch_name"`
	Title  string `json:"pr_title,omitempty"`
	Body   string `json:"pr_body,omitempty"`
}

func (b *bridge) addLandTools() {
	addInSession(b, "mesh_land", writes, "Test your edits and merge them into the shared codebase.", func(ctx context.Context, s *session, in landInput) (string, error) {
		return b.land(ctx, s, "mesh_land", in, func(ctx context.Context) (*agentmeshv1.LandResult, error) {
			return s.LandWith(ctx, &agentmeshv1.LandRequest{Message: in.Message}, nil)
		})
	})
	addInSession(b, "mesh_sync", writes, "Bring in what others have landed, and keep your edits.", b.sync)
	addInSession(b, "dk_submit", writes, "Submit the session's edits as its changeset.", b.submit)
	addInSession(b, "dk_verify", writes, "Run the checks and tests on the submission.", func(ctx context.Context, s *session, _ inSession) (string, error) {
		return b.awaitLanding(ctx, s, "dk_verify", s.verify)
	})
	addInSession(b, "mesh_gate_log", reads, "Read the whole output of a gate that failed.", b.gateLog)
	addInSession(b, "dk_review", reads, "Show the review findings on the submission.", review)
	addInSession(b, "dk_approve", writes, "Mark the submission as ready to merge. Not needed after a passing dk_verify.", approve)
	addInSession(b, "dk_merge", writes, "Land the verified submission. Safe to call again.", func(ctx context.Context, s *session, in mergeInput) (string, error) {
		return b.land(ctx, s, "dk_merge", in.landInput, func(ctx context.Context) (*agentmeshv1.LandResult, error) {
			landed, err := s.LandSubmitted(ctx, in.Message)
			result := &agentmeshv1.LandResult{Outcome: &agentmeshv1.LandResult_Landed{Landed: landed}}
			if err == nil {
				// It has landed, so a failure to learn more must not read as a refusal.
				result.WhyUnverified, _ = b.Client.WhyUnverified(ctx, s.codebase, landed.MergedVersion)
			}
			return result, err
		})
	})
	addInSession(b, "dk_resolve", writes, "Settle a conflict by choosing a side or giving the text.", b.resolve)
	addInSession(b, "dk_push", leavesTheCluster, "Push the codebase's merged work upstream, as a branch or a pull request.", b.push)
}

// land runs or rejoins a landing. A work folder lands in its own way, whichever tool asks.
func (b *bridge) land(ctx context.Context, s *session, tool string, in landInput, inSession func(context.Context) (*agentmeshv1.LandResult, error)) (string, error) {
	return b.awaitLanding(ctx, s, tool, func(ctx context.Context) (string, error) {
		if b.folder != nil {
			if err := b.folder.requireSubmitted(); err != nil && tool == "dk_merge" {
				return "", err
			}
			return b.folder.land(ctx, in.Message)
		}
		if err := b.outside.requireNoEdits(ctx, s, in.WithoutDisk); err != nil {
			return "", err
		}
		return describeLanding(inSession(ctx))
	})
}

func describeLanding(result *agentmeshv1.LandResult, err error) (string, error) {
	if refusal, answered := errors.AsType[*client.NotLanded](err); answered {
		return describeRefusal(refusal)
	}
	if err != nil {
		return "", err
	}
	var r report
	r.addLanded(result)
	r.add("The session is on the head. Go on editing, or dk_close.")
	return r.String(), nil
}

func (r *report) addLanded(result *agentmeshv1.LandResult) {
	landed := result.GetLanded()
	if result.LandedEarlier {
		r.add("The session has no new edits. Its last ones had landed before this call.")
	}
	r.add("Landed as %s, commit %s.", landed.MergedVersion, landed.CommitHash)
	if result.WhyUnverified != "" {
		r.add("It is unverified: %s.", result.WhyUnverified)
	}
	list(r, landed.AutoRebasedFiles, 10, func(path string) string { return "Merged with other agents' changes: " + path })
}

func (r *report) addConflicts(conflicts []*dkodv1.SubmitSymbolConflictDetail) {
	list(r, conflicts, 10, func(c *dkodv1.SubmitSymbolConflictDetail) string {
		return fmt.Sprintf("%s\n--- base ---\n%s\n--- theirs ---\n%s",
			clip(conflictInToolWords(c.YourChange.Description), mostQuoted), clip(c.BaseVersion.Body, mostQuoted/2), clip(c.TheirChange.Body, mostQuoted/2))
	})
	r.add(afterConflict)
}

func (b *bridge) sync(ctx context.Context, s *session, _ inSession) (string, error) {
	if b.folder != nil {
		return b.folder.sync(ctx)
	}
	synced, err := s.Sync(ctx)
	if err != nil {
		return "", err
	}
	var r report
	r.add("The session is at %s, with your edits.", synced.Version)
	if len(synced.Conflicts) > 0 {
		r.addConflicts(synced.Conflicts)
		return r.refusal()
	}
	return r.String(), nil
}

func describeRefusal(refusal *client.NotLanded) (string, error) {
	var r report
	switch block := refusal.Submit.GetConflictBlock(); {
	case block != nil:
		r.addConflicts(block.ConflictingSymbols)
	case refusal.Conflict != nil:
		list(&r, refusal.Conflict.Conflicts, 10, func(c *dkodv1.ConflictDetail) string { return clip(conflictInToolWords(c.Description), 2*mostQuoted) })
		r.add(afterConflict)
	case refusal.Submit != nil:
		list(&r, refusal.Submit.Errors, 10, func(e *dkodv1.SubmitError) string { return "Rejected: " + inToolWords(e.Message) })
	default:
		r.add("%s", refusal)
		r.add("Once that is mended, call mesh_land.")
	}
	return r.refusal()
}

func (b *bridge) submit(ctx context.Context, s *session, in submitInput) (string, error) {
	// A folder's conflicts belong in its files, so it meets the head first.
	if b.folder != nil {
		if _, err := b.folder.sync(ctx); err != nil {
			return "", err
		}
		b.folder.setIntent(in.Intent)
	}
	s.dropLanding()
	reply, err := s.Submit(ctx, in.Intent)
	if err != nil {
		return "", err
	}
	if reply.Status != dkodv1.SubmitStatus_ACCEPTED {
		return describeRefusal(&client.NotLanded{Submit: reply})
	}
	var r report
	r.add("Accepted as changeset %s.", reply.ChangesetId)
	if summary := reply.ReviewSummary; summary.GetFindingsCount() > 0 {
		r.add("The review has %d findings (worst: %s): dk_review shows them.", summary.FindingsCount, summary.TopSeverity)
	}
	r.add("Next: dk_verify.")
	return r.String(), nil
}

func (s *session) verify(ctx context.Context) (string, error) {
	steps, err := s.Verify(ctx, nil)
	if err != nil {
		return "", err
	}
	if failed := steps.Failed(); len(failed) > 0 {
		return describeRefusal(&client.NotLanded{Failed: failed})
	}
	var r report
	list(&r, steps, 30, func(step *dkodv1.VerifyStepResult) string { return step.StepName + ": " + step.Status })
	r.add("Next: dk_merge.")
	return r.String(), nil
}

func review(ctx context.Context, s *session, in reviewInput) (string, error) {
	reviews, err := s.Reviews(ctx, in.Changeset)
	var r report
	for _, result := range reviews[:min(len(reviews), 5)] {
		score := "no score"
		if result.Score != nil {
			score = fmt.Sprintf("%d of 5", *result.Score)
		}
		r.add("%s review: %s. %s", result.Tier, score, clip(result.GetSummary(), 600))
		list(&r, result.Findings, 20, func(f *dkodv1.ReviewFindingProto) string {
			return clip(fmt.Sprintf("%s %s:%d: %s %s", f.Severity, f.FilePath, f.GetLineStart(), f.Message, f.GetSuggestion()), 600)
		})
	}
	return cmp.Or(r.String(), "There is no review yet: dk_submit makes one."), err
}

func approve(ctx context.Context, s *session, in approveInput) (string, error) {
	request := &dkodv1.ApproveRequest{}
	if in.Force {
		request.OverrideReason = &in.Reason
	}
	_, err := s.Approve(ctx, request)
	return "Approved. Next: dk_merge.", err
}

func (b *bridge) resolve(ctx context.Context, s *session, in resolveInput) (string, error) {
	if b.folder != nil {
		return b.folder.resolve(ctx, in)
	}
	mode, known := dkodv1.ResolutionMode_value["RESOLUTION_MODE_"+strings.ToUpper(in.Resolution)]
	if !known {
		return "", fmt.Errorf("%q is not a resolution: use proceed, keep_yours, keep_theirs or manual", in.Resolution)
	}
	reply, err := s.Resolve(ctx, &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode(mode), ConflictId: in.Conflict, ManualContent: in.Content})
	if err != nil {
		return "", err
	}
	s.dropLanding()
	if !reply.Success {
		return fmt.Sprintf("Settled %d. %s", reply.ConflictsResolved, inToolWords(conflictInToolWords(reply.Message))), nil
	}
	return "No conflict is left. Next: dk_merge, which runs the gates.", nil
}

func (b *bridge) push(ctx context.Context, s *session, in pushInput) (string, error) {
	switch {
	case in.Mode == "branch":
		in.Title = ""
	case in.Mode != "pr":
		return "", fmt.Errorf("%q is not a mode: use branch or pr", in.Mode)
	case in.Title == "":
		return "", errors.New("a pull request needs pr_title")
	}
	call := fmt.Sprintf("dk_push with the mode %s and the branch_name %q", in.Mode, in.Branch)
	j, err := b.await(ctx, s, &s.pushing, call, func(ctx context.Context) (string, error) {
		reply, err := s.Push(ctx, in.Branch, in.Title, in.Body)
		return strings.TrimSpace(fmt.Sprintf("Pushed commit %s to %s. %s", reply.GetCommitHash(), reply.GetBranchName(), reply.GetPrUrl())), err
	})
	if j == nil {
		return notFinished("the upstream has not answered", "dk_push"), err
	}
	return j.text, j.err
}
