package state

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// rewriteRecords moves every record to the new history, and takes out of it whatever may quote a purged file.
// It returns the changesets as they are then.
func (p *purger) rewriteRecords(codebase *record.Codebase) (changesets []*record.Changeset, err error) {
	if err := rewriteEach(p, versionTag, p.version); err != nil {
		return nil, err
	}
	head := p.history.commits[gitobj.HashFrom(codebase.Commit)]
	codebase.Commit, codebase.Tree, codebase.Shallow = head.commit[:], head.tree[:], p.stillCut(codebase.Shallow)
	err = rewriteEach(p, changesetTag, func(c *record.Changeset) error {
		changesets = append(changesets, c)
		return p.changeset(c)
	})
	return changesets, errors.Join(err,
		rewriteEach(p, eventTag, p.event),
		rewriteEach(p, escalationTag, p.escalation),
		rewriteEach(p, reviewTag, p.reviews),
		rewriteEach(p, workTag, dropWaitingReason),
		rewriteEach(p, attemptTag, dropReports),
		p.store.eachKey(p.space.tagged(verdictTag, ""), p.remove),
		p.store.eachKey(p.space.tagged(verdictOrderTag, ""), p.remove))
}

// rewriteEach stores the records of one kind that change has changed.
func rewriteEach[T any, M message[T]](p *purger, tag byte, change func(M) error) error {
	return eachRecord(p.store, p.space.tagged(tag, ""), func(key string, m M) error {
		before := proto.Clone(m)
		if err := change(m); err != nil || proto.Equal(before, m) {
			return err
		}
		return p.put(key, m)
	})
}

// version keeps its evidence's tree, so one that has changed no longer counts as verified. Its old commit
// goes on naming it, which is how a work folder finds its place.
func (p *purger) version(v *record.Version) error {
	now, err := p.history.history(gitobj.HashFrom(v.Commit))
	if err != nil {
		return err
	}
	if !bytes.Equal(v.Commit, now.commit[:]) {
		v.Commit, v.Tree = now.commit[:], now.tree[:]
		p.set(p.space.commit(now.commit), []byte(ordered(v.Number)))
		if p.FirstVersion == 0 {
			p.FirstVersion = v.Number
		}
	}
	v.Edits, v.Symbols = p.edits(v.Edits), p.symbols(v.Symbols)
	v.RebasedPaths = slices.DeleteFunc(v.RebasedPaths, p.covers)
	dropOutput(v.Evidence)
	return p.pull(v.Pull)
}

func (p *purger) pull(pull *record.Pull) error {
	if pull == nil {
		return nil
	}
	maps.Copy(p.history.cuts, cutsOf(pull.Shallow))
	now, err := p.history.history(gitobj.HashFrom(pull.Commit))
	pull.Commit, pull.Shallow = now.commit[:], p.stillCut(pull.Shallow)
	return err
}

// stillCut leaves out the commits that have changed, since those have no parents now.
func (p *purger) stillCut(commits [][]byte) [][]byte {
	return slices.DeleteFunc(commits, func(old []byte) bool {
		now, visited := p.history.commits[gitobj.HashFrom(old)]
		return visited && now.commit != gitobj.HashFrom(old)
	})
}

func (p *purger) changeset(c *record.Changeset) error {
	c.Symbols = p.symbols(c.Symbols)
	dropOutput(c.Evidence)
	if c.Hold != nil {
		c.Hold.Detail, _, _ = strings.Cut(c.Hold.Detail, "\n")
	}
	if c.State == Approved && c.Evidence != nil {
		// What passed was another tree, so the queue runs the gates again.
		c.Evidence, c.GatesAtMerge = nil, true
	}
	if needed, err := p.marker.content.needsTree(c); !needed || err != nil {
		return err
	}
	base, err := load[record.Version](p, p.space.version(c.BaseVersion))
	if err != nil {
		return err
	}
	tree, err := p.history.tree(gitobj.HashFrom(c.Tree), gitobj.HashFrom(base.GetTree()))
	if !bytes.Equal(c.Tree, tree[:]) {
		c.EarlierTrees, c.Tree = append(c.EarlierTrees, c.Tree), tree[:]
	}
	return errors.Join(err, p.pull(c.Pull))
}

func (p *purger) event(e *record.Event) error {
	e.Edits, e.Symbols = p.edits(e.Edits), p.symbols(e.Symbols)
	return nil
}

// escalation drops what it shows of purged files.
func (p *purger) escalation(e *record.Escalation) error {
	for i, path := range e.Paths[:min(len(e.Paths), len(e.Shown))] {
		if !proto.Equal(e.Shown[i], &record.Edit{}) && p.covers(unspell(path)) {
			e.Shown[i] = &record.Edit{}
		}
	}
	var kept strings.Builder
	dropping := false
	for line := range strings.Lines(e.Patch) {
		if names, ok := strings.CutPrefix(line, "diff a/"); ok {
			// The line is "diff a/NAME b/NAME".
			dropping = p.covers(unspell(names[:max(0, len(names)-len(" b/\n"))/2]))
		}
		if !dropping {
			kept.WriteString(line)
		}
	}
	e.Patch = kept.String()
	return nil
}

// unspell reads a path as an escalation has it, where an unusual one is quoted.
func unspell(name string) []byte {
	if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return []byte(unquoted)
	}
	return []byte(name)
}

func (p *purger) reviews(r *record.Reviews) error {
	for _, review := range r.Reviews {
		count := len(review.Findings)
		review.Findings = slices.DeleteFunc(review.Findings, func(f *record.ReviewFinding) bool { return p.covers([]byte(f.Path)) })
		if len(review.Findings) < count {
			review.Summary = nil
		}
	}
	return nil
}

// covers also notes that the codebase has had the path.
func (p *purger) covers(file []byte) (covered bool) {
	for _, path := range p.history.paths {
		if within(string(file), path) {
			p.found[path], covered = true, true
		}
	}
	return covered
}

func (p *purger) edits(edits []*record.Edit) []*record.Edit {
	return slices.DeleteFunc(edits, func(e *record.Edit) bool { return p.covers(e.Path) })
}

func (p *purger) symbols(symbols []*record.SymbolChange) []*record.SymbolChange {
	return slices.DeleteFunc(symbols, func(s *record.SymbolChange) bool { return p.covers(s.Path) })
}

// dropOutput is for every run, since any test may have printed the file.
func dropOutput(evidence *record.Evidence) {
	for _, step := range evidence.GetSteps() {
		if step.Log = ""; step.Output != "" {
			step.Output = "(a purge has removed the output)"
		}
	}
}

const droppedReason = "(a purge has removed the reason)"

// dropReports is for every attempt, since its worker may have quoted a gate or its agent.
func dropReports(attempt *record.Attempt) error {
	if attempt.Reason != "" {
		attempt.Reason = droppedReason
	}
	if attempt.Progress != nil {
		attempt.Progress.Detail = ""
	}
	return nil
}

func dropWaitingReason(work *record.Work) error {
	if work.Waiting != "" && work.Attempts > 0 {
		work.Waiting = droppedReason
	}
	return nil
}
