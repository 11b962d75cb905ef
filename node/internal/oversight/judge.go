package oversight

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/policy/strictyaml"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Rules is a tree's policy, or why its file cannot be read.
type Rules struct {
	Policy policy.Policy
	Broken error
	tree   gitobj.Tree
}

// RulesOf reads a tree's policy. A fault in the file is not an error.
func RulesOf(tree gitobj.Tree) (Rules, error) {
	loaded, err := state.Settings(tree, policy.Folder, func() (policy.Policy, error) { return policy.Load(tree.Read) })
	if _, broken := errors.AsType[*strictyaml.Error](err); broken {
		return Rules{Broken: err, tree: tree}, nil
	}
	return Rules{Policy: loaded, tree: tree}, err
}

// PolicyFor is the policy under which a change from base to tree is verified:
// the base's, with a profile no lower than least. If that is broken and the
// change mends it, it is the mended one; only an operator can land such a change.
func PolicyFor(base, tree gitobj.Tree, least policy.Profile) (policy.Policy, error) {
	rules, err := RulesOf(base)
	if err != nil {
		return policy.Policy{}, err
	}
	return rules.For(tree, least)
}

// For is PolicyFor, where the base's rules are at hand.
func (r Rules) For(tree gitobj.Tree, least policy.Profile) (loaded policy.Policy, err error) {
	if loaded = r.Policy; r.Broken != nil {
		if loaded, err = policy.Load(tree.Read); err != nil {
			return loaded, err
		}
	}
	loaded.EvidenceProfile, _ = loaded.Profile(policy.Work{EvidenceProfile: least})
	return loaded, nil
}

// Attempt is a changeset's try at changing a codebase.
type Attempt struct {
	Codebase, Changeset string
	Agent, Intent       string
	By                  Actor
	// Rules are the head's.
	Rules Rules
	// Changes start from Version. Content can read the blobs on both their sides.
	Version uint64
	Changes []gitobj.Change
	Content gitobj.Tree
	// Reverts are the versions that the changeset was made to revert.
	Reverts []uint64
	// Submission is the number of the stored submission that makes these changes, if one does.
	Submission uint64
	// Hold is set where the leader acts for an agent that may have gone. It stands in for By.
	Hold *record.Hold
}

// Ruling is the policy's, with the work item that it was given under.
type Ruling struct {
	policy.Ruling
	Work    policy.Work
	Backing Backing
}

// Err is nil, or a *Stopped whose escalations are not filed yet.
func (r Ruling) Err() error {
	if len(r.Stops) == 0 {
		return nil
	}
	return &Stopped{Stops: r.Stops}
}

// Judge decides on an attempt. submission is nil until it is about to land.
func (o Overseer) Judge(a Attempt, submission *record.Changeset) (Ruling, error) {
	c, err := o.gather(a)
	if err != nil {
		return Ruling{}, err
	}
	if submission != nil {
		if c.Landing, err = o.landingOf(a, submission); err != nil {
			return Ruling{}, err
		}
	}
	ruling := policy.Decide(c)
	return Ruling{ruling, c.Work, backingOf(c, ruling)}, nil
}

func (o Overseer) gather(a Attempt) (policy.Case, error) {
	token, err := o.tokenOf(a)
	if err != nil {
		return policy.Case{}, err
	}
	m, err := o.mandate(a.Codebase, a.Changeset)
	if err != nil {
		return policy.Case{}, err
	}
	if token.Attempt != 0 && a.Changeset != "" && (token.Attempt != m.attempt || token.WorkId != m.work.GetId()) {
		return policy.Case{}, errBound(token)
	}
	c := policy.Case{
		Policy:     a.Rules.Policy,
		Broken:     a.Rules.Broken,
		Operator:   token.Role == record.Role_ROLE_OPERATOR,
		TokenPaths: token.Paths,
		Work:       workOf(m.work),
		Grants:     m.grants(a),
	}
	if m.work != nil {
		if c.Work.WaitsFor, err = o.Store.Items(a.Codebase).WaitsFor(m.work); err != nil {
			return c, err
		}
	}
	if c.Policy.ProtectedPaths, err = throughLinks(a.Rules.tree, slices.Concat(c.Policy.ProtectedPaths, c.Policy.RootSettings())); err != nil {
		return c, err
	}
	if c.Policy.ApprovalPaths, err = throughLinks(a.Rules.tree, c.Policy.ApprovalPaths); err != nil {
		return c, err
	}
	if c.Changes, err = describe(a, len(c.Work.Symbols) > 0); err != nil {
		return c, err
	}
	if c.Setup, err = newSetup(a); err != nil {
		return c, err
	}
	return c, o.findDiscards(a, c.Changes)
}

func describe(a Attempt, withSymbols bool) ([]policy.Change, error) {
	arrived := map[gitobj.Hash]int{}
	for _, c := range a.Changes {
		if !c.Before.Exists() {
			arrived[c.After.Hash]++
		}
	}
	isLink := func(e gitobj.Entry) bool { return e.Exists() && !e.Mode.IsRegular() }
	changes := make([]policy.Change, len(a.Changes))
	for i, c := range a.Changes {
		change := policy.Change{Path: c.Path, Link: isLink(c.Before) || isLink(c.After)}
		if c.Before.Exists() && !c.After.Exists() {
			change.Deleted = arrived[c.Before.Hash] <= 0
			arrived[c.Before.Hash]--
		}
		var err error
		if c.After.Mode == gitobj.ModeSymlink {
			change.Target, err = targetOf(a.Content, c.Path, c.After)
		} else if withSymbols {
			change.Symbols, err = changedSymbols(a.Content, c)
		}
		if err != nil {
			return nil, err
		}
		changes[i] = change
	}
	return changes, nil
}

func changedSymbols(content gitobj.Tree, c gitobj.Change) ([]string, error) {
	before, beforeErr := state.Facts(content, c.Path, c.Before)
	after, afterErr := state.Facts(content, c.Path, c.After)
	var names []string
	for _, change := range syntax.Diff(before, after) {
		names = append(names, change.QualifiedName)
	}
	return names, errors.Join(beforeErr, afterErr)
}

// targetOf is where a symlink points, or "" if that is outside the codebase.
func targetOf(content gitobj.Tree, link string, entry gitobj.Entry) (string, error) {
	text, err := content.Blob(entry.Hash)
	target := path.Join(path.Dir(link), string(text))
	if path.IsAbs(string(text)) || strings.HasPrefix(target+"/", "../") {
		return "", err
	}
	return target, err
}

// throughLinks adds, for each pattern that starts with a symlink's path, the
// pattern for where that really leads.
func throughLinks(tree gitobj.Tree, patterns []string) ([]string, error) {
	const linksPerPattern = 8
	limit := len(patterns) * linksPerPattern
	patterns = slices.Clip(patterns)
	for i := 0; i < len(patterns) && len(patterns) < limit; i++ {
		for link := policy.Root(patterns[i]); link != "" && link != "."; link = path.Dir(link) {
			entry, err := tree.Entry(link)
			if err != nil {
				return nil, err
			}
			if !entry.Exists() {
				continue
			}
			if entry.Mode == gitobj.ModeSymlink {
				target, err := targetOf(tree, link, entry)
				if err != nil {
					return nil, err
				}
				if target != "" {
					patterns = append(patterns, path.Join(target, patterns[i][len(link):]))
				}
			}
			break
		}
	}
	return patterns, nil
}

func (o Overseer) landingOf(a Attempt, submission *record.Changeset) (*policy.Landing, error) {
	evidence := submission.Evidence
	if a.Hold != nil {
		evidence = nil // nobody would Verify again, and the queue runs the gates unless its evidence still holds
	}
	landing := &policy.Landing{Submission: submission.Submission, Profile: policy.Profile(evidence.GetProfile())}
	if evidence == nil || evidence.BaseVersion == a.Version {
		return landing, nil
	}
	verifiedOn, err := o.Store.VersionTree(a.Codebase, evidence.BaseVersion)
	if err != nil {
		return nil, err
	}
	then, thenErr := policyFiles(verifiedOn)
	now, nowErr := policyFiles(a.Rules.tree)
	landing.PolicyChanged = then != now
	return landing, errors.Join(thenErr, nowErr)
}

// policyFiles identifies a tree's policy, under both of its names.
func policyFiles(tree gitobj.Tree) ([2]gitobj.Entry, error) {
	long, longErr := tree.File(policy.Path)
	short, shortErr := tree.File(policy.Folder + "/policy.yml")
	return [2]gitobj.Entry{long, short}, errors.Join(longErr, shortErr)
}

func workOf(work *record.Work) policy.Work {
	if work == nil {
		return policy.Work{}
	}
	return policy.Work{
		ID:              work.Id,
		Paths:           work.Paths,
		Symbols:         work.Symbols,
		AgentMode:       policy.Mode(work.AgentMode),
		EvidenceProfile: policy.Profile(work.EvidenceProfile),
		LacksLink:       work.NeedsLink && work.Link == "",
		LacksReadiness:  work.NeedsReadiness && work.AuthorizedBy == "",
		Finished:        state.Finished(work),
	}
}
