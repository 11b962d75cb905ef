package attributes

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// Unfiltered is the code of a Refusal.
const Unfiltered = "unfiltered"

// Refusal is the fault of a file that git would have stored in another form.
type Refusal struct {
	error
	Path string
}

func (r *Refusal) Unwrap() error { return r.error }

func refuse(path, format string, args ...any) error {
	return &Refusal{fault.Coded(fault.Precondition, Unfiltered, "%q %s", path, fmt.Sprintf(format, args...)), path}
}

const (
	useGit   = "in a work folder (`agentmesh work`) or a clone, where git runs the filter"
	refilter = "set the filter up in your folder or clone (as with `git lfs install` or `git-crypt unlock`), " +
		"take in the head, and add the file again with `git add --renormalize`"
)

func errUnfiltered(path, filter, next string) error {
	return refuse(path, "is under filter=%.100s in .gitattributes, and that filter has not run on it: %s", filter, next)
}

var (
	filterOnly = []string{"filter"}
	rewriting  = []string{"filter", "ident", "working-tree-encoding"}
)

// Admit refuses a change that would store a file in a form that git would not. What LFS and git-crypt store
// shows that they have run. For any other filter, fromGit must say that the author's git made the content.
func (r *Reader) Admit(base, edited gitobj.Files, changes []gitobj.Change, fromGit func(path string) bool) error {
	written := withNewContent(changes)
	before, beforeErr := r.Lookup(base, filterOnly, gitobj.Paths(changes)...)
	after, afterErr := r.Lookup(edited, rewriting, gitobj.Paths(written)...)
	if err := errors.Join(beforeErr, afterErr); err != nil || len(before)+len(after) == 0 {
		return err
	}
	storedUnder := map[gitobj.Hash]string{}
	for _, c := range changes {
		storedUnder[c.Before.Hash] = cmp.Or(storedUnder[c.Before.Hash], before[c.Path].text("filter"))
	}
	for _, c := range written {
		content, err := edited.Blob(c.After.Hash)
		if err != nil {
			return err
		}
		f := file{path: c.Path, content: content, values: after[c.Path], formerFilter: before[c.Path].text("filter"), madeBy: storedUnder[c.After.Hash]}
		if fromGit(c.Path) {
			err = f.admitFromGit(true)
		} else {
			err = f.admitTyped()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// AdmitMerged is for an edit that Admit has passed, once it is merged with the head.
// The merge may have brought it under other rules, or moved its files.
func (r *Reader) AdmitMerged(edited, merged gitobj.Tree, changes []gitobj.Change) error {
	var paths []string
	moved := map[string]bool{}
	for _, c := range withNewContent(changes) {
		entry, entryErr := edited.File(c.Path)
		differ, err := Differ(edited, merged, c.Path)
		if err := errors.Join(entryErr, err); err != nil {
			return err
		}
		moved[c.Path] = !entry.Exists()
		if differ || moved[c.Path] {
			paths = append(paths, c.Path)
		}
	}
	asEdited, editedErr := r.Lookup(edited, filterOnly, paths...)
	asMerged, mergedErr := r.Lookup(merged, filterOnly, paths...)
	if err := errors.Join(editedErr, mergedErr); err != nil {
		return err
	}
	for _, path := range paths {
		filter := asMerged[path].text("filter")
		if filter == "" {
			continue
		}
		content, err := merged.Read(path)
		if err != nil {
			return err
		}
		f := file{path: path, content: content, values: asMerged[path]}
		if err := f.admitFromGit(!moved[path] && asEdited[path].text("filter") == filter); err != nil {
			return err
		}
	}
	return nil
}

// withNewContent leaves out attribute files too, which git must be able to read as they are stored.
func withNewContent(changes []gitobj.Change) []gitobj.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c gitobj.Change) bool {
		return !c.After.Mode.IsRegular() || c.Before.Mode.IsRegular() && c.After.Hash == c.Before.Hash || path.Base(c.Path) == FileName
	})
}

// file is new content at a path.
type file struct {
	path    string
	content []byte
	values  Values
	// formerFilter is the path's filter before the change. madeBy is that of the file which the content moved from.
	formerFilter, madeBy string
}

// admitFromGit takes git's word for an unknown filter, if that git knew of it.
func (f file) admitFromGit(knewFilter bool) error {
	filter := f.values.text("filter")
	if filtered, known := isOutputOf(filter, f.content); filter == "" || filtered || !known && knewFilter {
		return nil
	}
	return errUnfiltered(f.path, filter, refilter)
}

// admitTyped also counts a filter that the same change takes off, so that this is no way around a refusal.
func (f file) admitTyped() error {
	filter := cmp.Or(f.values.text("filter"), f.formerFilter)
	filtered, known := isOutputOf(filter, f.content)
	switch {
	case f.madeBy != "" && f.madeBy != filter && len(f.content) > 0:
		return refuse(f.path, "would hold what filter=%.100s made of another file, and is not under that filter: move the file %s", f.madeBy, useGit)
	case filter == "":
		return refuseCheckedOut(f.path, f.values, f.content)
	case filtered, !known && f.madeBy == filter:
		return nil
	}
	return errUnfiltered(f.path, filter, "a node runs none, so write the file "+useGit)
}
