package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxDeletions is how many files an agent may delete in one landing.
const MaxDeletions = 50

// maxStopPaths bounds, in bytes, what one stop asks for, since its record is
// replicated. Paths past it raise a further stop once these are granted.
// The record also holds two entries for each path.
const maxStopPaths, entriesSize = 320 << 10, 64

// Case is all that a decision about a change rests on.
type Case struct {
	// Policy is the head's, unless Broken says why that cannot be read.
	Policy Policy
	Broken error
	// Operator and TokenPaths are the acting token's.
	Operator   bool
	TokenPaths []string
	Work       Work
	Grants     []Grant
	Changes    []Change
	// Setup is the new setup script, if the changes alter it.
	Setup *string
	// Landing is nil until the change is about to land.
	Landing *Landing
}

// Change is one file that differs from the head.
type Change struct {
	Path string
	// Deleted is false for a file that only moves.
	Deleted bool
	// Link marks a symlink or a submodule, before or after. Target is the path in
	// the codebase that a new symlink points to.
	Link   bool
	Target string
	// Symbols are those that differ. They are needed only if the work names some.
	Symbols []string
	// Discards lists, oldest first, the landings that are lost because the file
	// goes back to what it was before them.
	Discards []Discarded
}

// Discarded is a landing that a change takes back.
type Discarded struct {
	Version, Agent string
	// Own means that the acting agent landed it, and Whole that none of its files is left.
	Own, Whole bool
}

// Landing is the submission that is about to land.
type Landing struct {
	Submission uint64
	// Profile is that of its evidence, if it has any, and PolicyChanged says that
	// the policy file is no longer the one that the evidence was made under.
	Profile       Profile
	PolicyChanged bool
}

// Ruling is the answer to a Case. The action may go on if it has no stops.
type Ruling struct {
	Stops []Stop
	// Used names the grants that lifted a stop.
	Used []string
}

// Decide judges a change.
func Decide(c Case) Ruling {
	j := judge{Case: c}
	if j.orientation(); len(j.Stops) > 0 {
		return j.Ruling
	}
	j.readiness()
	j.scope()
	if !c.Operator {
		j.protection()
		j.recovery()
		j.destruction()
	}
	// Nobody is asked to approve a submission that cannot land as it is.
	if c.Landing != nil && len(j.Stops) == 0 {
		j.evidence()
	}
	if c.Landing != nil && len(j.Stops) == 0 {
		j.approval()
	}
	return j.Ruling
}

type judge struct {
	Case
	Ruling
}

func (j *judge) stop(s Stop) {
	size := 0
	for i, file := range s.Paths {
		if size += len(file) + entriesSize; size > maxStopPaths {
			s.Paths = s.Paths[:i]
			break
		}
	}
	j.Stops = append(j.Stops, s)
}

// paths spells the changed paths that a test picks.
func (j *judge) paths(pick func(Change) bool) []string {
	var paths []string
	for _, c := range j.Changes {
		if pick(c) {
			paths = append(paths, Spell(c.Path))
		}
	}
	return paths
}

// ungranted drops the paths that a grant covers.
func (j *judge) ungranted(code Code, subject string, paths []string) []string {
	for _, grant := range j.Grants {
		if len(paths) == 0 || grant.Code != code || grant.Subject != subject || grant.Pending && j.Landing != nil {
			continue
		}
		granted := make(map[string]bool, len(grant.Paths))
		for _, file := range grant.Paths {
			granted[file] = true
		}
		before := len(paths)
		if paths = slices.DeleteFunc(paths, func(file string) bool { return granted[file] }); len(paths) < before {
			j.Used = append(j.Used, grant.ID)
		}
	}
	return paths
}

func (j *judge) orientation() {
	stop := func(conflict, needed string) {
		j.stop(Stop{Code: OrientationMissing, Conflict: conflict, Needed: needed, Decider: Operator})
	}
	beyondPolicy := func(c Change) bool { return !strings.HasPrefix(c.Path+"/", Folder+"/") }
	onlyPaths := len(j.Work.Symbols) == 0
	switch {
	case j.Broken != nil && !j.Operator:
		stop(fmt.Sprintf("the policy cannot be read: %v", j.Broken), "an operator lands a fix to the policy file")
	case j.Broken != nil && (len(j.Changes) == 0 || slices.ContainsFunc(j.Changes, beyondPolicy)):
		j.stop(Stop{Code: OrientationMissing, Conflict: fmt.Sprintf("the policy cannot be read: %v", j.Broken), Needed: "land a fix that changes only " + Folder + "/ first"})
	case onlyPaths && !MayOverlap(j.Work.Paths, j.TokenPaths):
		stop(fmt.Sprintf("the work's targets (%s) lie outside the token's paths (%s)", List(j.Work.Paths), List(j.TokenPaths)),
			"an operator gives other work, or a token for these paths")
	case j.Operator || len(j.Work.Paths)+len(j.TokenPaths) == 0:
	case onlyPaths && j.Policy.Protected().encloses(j.Work.Paths) || j.Policy.Protected().encloses(j.TokenPaths):
		stop(fmt.Sprintf("the scope (%s) lies wholly in protected paths", List(slices.Concat(j.Work.Paths, j.TokenPaths))),
			"an operator changes the scope or the policy")
	}
}

func (j *judge) readiness() {
	w := j.Work
	switch {
	case w.Finished:
		j.stop(Stop{Code: NotReady, Conflict: "the work item " + w.ID + " is finished", Needed: "select other work, or Connect again"})
	case w.WaitsFor != "":
		j.stop(Stop{Code: NotReady, Conflict: "the work item " + w.ID + " cannot start: " + w.WaitsFor, Needed: "wait for that, or select other work"})
	case w.LacksLink:
		j.stop(Stop{
			Code: NotReady, Conflict: "the work item " + w.ID + " has no link to its ticket or parent", Decider: Reviewer,
			Needed: "a reviewer runs `agentmesh items ready " + w.ID + " --link LINK`",
		})
	case w.LacksReadiness:
		for _, grant := range j.Grants {
			if grant.Code == NotReady && grant.Subject == w.ID {
				j.Used = append(j.Used, grant.ID)
				return
			}
		}
		j.stop(Stop{
			Code: NotReady, Conflict: "the work item " + w.ID + " has no readiness authorization", Decider: Reviewer, Grantable: true, Subject: w.ID,
			Needed: "a reviewer's grant for this changeset, or `agentmesh items ready " + w.ID + "`",
		})
	}
}

// scope keeps the two limits apart: a reviewer may widen the work, but only an
// operator what a token may write.
func (j *judge) scope() {
	expand := func(subject string, decider Decider, limit []string, outside func(Change) bool) {
		if paths := j.ungranted(ScopeExpansion, subject, j.paths(outside)); len(paths) > 0 {
			j.stop(Stop{
				Code: ScopeExpansion, Decider: decider, Grantable: true, Subject: subject, Paths: paths,
				Conflict: fmt.Sprintf("the change to %s lies outside the %s's scope (%s)", List(paths), subject, List(limit)),
				Needed:   fmt.Sprintf("undo that, or record a deviation; the %s's grant of this very change lets it merge", decider),
			})
		}
	}
	expand("token", Operator, j.TokenPaths, func(c Change) bool { return !Within(j.TokenPaths, c.Path) })
	expand("work", Reviewer, slices.Concat(j.Work.Paths, j.Work.Symbols), func(c Change) bool {
		return Within(j.TokenPaths, c.Path) && !j.Work.covers(c)
	})
}

func (j *judge) protection() {
	protected := j.paths(j.Policy.Protected().crossedBy)
	if j.Setup != nil {
		j.setup(*j.Setup)
		protected = slices.DeleteFunc(protected, IsFile)
	}
	if paths := j.ungranted(ProtectedPath, "", protected); len(paths) > 0 {
		j.stop(Stop{
			Code: ProtectedPath, Decider: Operator, Grantable: true, Paths: paths,
			Conflict: "the change touches what is protected: " + List(paths),
			Needed:   "undo that, or an operator's grant of this very change",
		})
	}
}

// setup has a stop of its own, which quotes the script, since that runs with the network.
func (j *judge) setup(script string) {
	subject := fmt.Sprintf("setup %.16x", sha256.Sum256([]byte(script)))
	if paths := j.ungranted(ProtectedPath, subject, j.paths(func(c Change) bool { return IsFile(c.Path) })); len(paths) > 0 {
		j.stop(Stop{
			Code: ProtectedPath, Decider: Operator, Grantable: true, Subject: subject, Paths: paths,
			Conflict: fmt.Sprintf("the change to %s sets setup, which runs with the network, to %q", List(paths), script),
			Needed:   "undo that, or an operator's grant of that very script for this changeset",
		})
	}
}

// rollsBackOthers reports that the agent takes back a landing of its own by
// restoring a file that others have changed since.
func (c Change) rollsBackOthers() bool {
	return len(c.Discards) > 0 && c.Discards[0].Own && slices.ContainsFunc(c.Discards, func(d Discarded) bool { return !d.Own })
}

func (j *judge) recovery() {
	if paths := j.paths(Change.rollsBackOthers); len(paths) > 0 {
		lost := j.landings(func(c Change, d Discarded) bool { return c.rollsBackOthers() && !d.Own })
		j.stop(Stop{
			Code:     UnsafeRecovery,
			Conflict: fmt.Sprintf("putting %s back as it was before your landing would also discard %s", List(paths), lost),
			Needed:   "a narrower recovery: start from the head's text, and take out only your own change",
		})
	}
}

func (j *judge) landings(pick func(Change, Discarded) bool) string {
	var names []string
	for _, c := range j.Changes {
		for _, d := range c.Discards {
			if name := d.Version + " by " + d.Agent; pick(c, d) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return List(names)
}

func (j *judge) destruction() {
	destroy := func(subject string, paths []string, conflict func() string) {
		if paths = j.ungranted(DestructiveAction, subject, paths); len(paths) > 0 {
			j.stop(Stop{
				Code: DestructiveAction, Decider: Operator, Grantable: true, Subject: subject, Paths: paths, Conflict: conflict(),
				Needed: "an operator's grant to " + subject + " " + List(paths) + " in this changeset",
			})
		}
	}
	if deleted := j.paths(func(c Change) bool { return c.Deleted }); len(deleted) > MaxDeletions {
		destroy("delete", deleted, func() string {
			return fmt.Sprintf("the change deletes %d files, and an agent may delete %d", len(deleted), MaxDeletions)
		})
	}
	reverts := func(c Change, d Discarded) bool { return d.Whole && !d.Own && !c.rollsBackOthers() }
	reverted := j.paths(func(c Change) bool {
		return slices.ContainsFunc(c.Discards, func(d Discarded) bool { return reverts(c, d) })
	})
	destroy("revert", reverted, func() string { return "the change reverts " + j.landings(reverts) })
}

func (j *judge) evidence() {
	required, _ := j.Policy.Profile(j.Work)
	switch landing := j.Landing; {
	case landing.Profile == "" || j.Broken != nil:
	case landing.PolicyChanged:
		j.stop(Stop{Code: StaleEvidence, Conflict: "the policy has changed since the submission was verified", Needed: "Verify again"})
	case landing.Profile.Below(required):
		j.stop(Stop{Code: StaleEvidence, Conflict: fmt.Sprintf("the evidence is %s, and the work asks for %s", landing.Profile, required), Needed: "Verify again"})
	}
}

func (j *judge) approval() {
	subject := SubmissionSubject(j.Landing.Submission)
	if paths := j.ungranted(ApprovalRequired, subject, j.paths(NewFence(j.Policy.ApprovalPaths).crossedBy)); len(paths) > 0 {
		j.stop(Stop{
			Code: ApprovalRequired, Decider: Reviewer, Grantable: true, Subject: subject, Paths: paths,
			Conflict: "the change to " + List(paths) + " needs approval",
			Needed:   "approval of " + subject + " by a reviewer who is not its author",
		})
	}
}

// SubmissionSubject is what ties an approval to one submission.
func SubmissionSubject(number uint64) string { return "submission " + strconv.FormatUint(number, 10) }

// DecideApproval judges only whether a submission still needs a reviewer.
func DecideApproval(c Case) Ruling {
	j := judge{Case: c}
	j.approval()
	return j.Ruling
}
