package session

import (
	"bytes"

	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// admitEdit refuses early what admitPlan would: an agent may be unable to put a filtered file back.
func (s *session) admitEdit(e *workspace.Edit, paths []string) error {
	changes, _, err := e.Changes(paths)
	if err != nil {
		return err
	}
	base, edited := e.Files()
	return s.m.Attributes.Admit(base, edited, changes, e.FromGit)
}

// admitPlan is the check of .gitattributes that every route passes before anything is replicated.
func (s *session) admitPlan(base, view gitobj.Tree, changes []gitobj.Change, plan rebase.Plan) error {
	fromGit := func(path string) bool { return s.work.Draft(path).FromGit }
	if err := s.m.Attributes.Admit(base, view, changes, fromGit); err != nil {
		return err
	}
	return s.m.Attributes.AdmitMerged(view, s.work.WithBlobs(plan.Tree), plan.Changes)
}

// lookAhead lets one run of git answer for all of a call's files that have CRLF.
func (s *session) lookAhead(e *workspace.Edit, writes []workspace.Write) error {
	var paths []string
	for _, w := range writes {
		if path, err := gitobj.CleanPath(w.Path); err == nil && bytes.Contains(w.Content, []byte("\r\n")) {
			paths = append(paths, path)
		}
	}
	_, edited := e.Files()
	_, err := s.m.Attributes.Lookup(edited, attributes.LineEnds, paths...)
	return err
}

// normalizeAgain converts the typed files whose rules may have changed since they were written, and reports whether any changed.
func (s *session) normalizeAgain(plan rebase.Plan) (changed bool, err error) {
	origin, err := s.work.Version(s.work.Origin)
	if err != nil {
		return false, err
	}
	rules := s.work.WithBlobs(plan.Tree)
	var paths []string
	for _, path := range s.work.Modified() {
		differ, err := attributes.Differ(origin, rules, path)
		if err != nil {
			return false, err
		}
		if differ && !s.work.Draft(path).FromGit {
			paths = append(paths, path)
		}
	}
	if _, err := s.m.Attributes.Lookup(rules, attributes.LineEnds, paths...); err != nil {
		return false, err
	}
	e, err := s.work.Begin()
	if err != nil {
		return false, err
	}
	for _, path := range paths {
		converted, err := e.Normalize(rules, path)
		if err != nil {
			return false, err
		}
		changed = changed || converted
	}
	if !changed {
		return false, nil
	}
	return true, s.commit(e)
}
