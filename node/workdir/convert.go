package workdir

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/agentmesh/agentmesh/node/client"
)

// firstMeta is where a folder of the first format keeps its state. Such a folder has no git.
const firstMeta = ".agentmesh-work"

// usersRepository is where a .git goes that the user had made in such a folder.
const usersRepository = "earlier.git"

// firstFormat is what such a folder records beyond today's state.
type firstFormat struct {
	// Files holds what each file on disk is, or is an edit of.
	Files byName[entry] `json:"files"`
	// Updating holds the files that an interrupted command was replacing.
	Updating byName[struct {
		Disk, Base entry
		Conflict   *conflict
	}] `json:"updating"`
}

func (f *Folder) loadFirstFormat(file string) error {
	// The outer Updating hides the state's own, which has another shape.
	var shared struct {
		state
		Updating any `json:"updating"`
	}
	f.first = &firstFormat{Files: byName[entry]{}}
	err := errors.Join(readJSON(file, &shared), readJSON(file, f.first))
	f.state = shared.state
	return err
}

// convert makes a checkout of the folder, and touches none of its files. It builds .git aside, so it can be interrupted.
func (f *Folder) convert(ctx context.Context, s *client.Session) (err error) {
	final, aside := f.git.gitDir, filepath.Join(f.meta, "converting")
	f.git.gitDir = filepath.Join(aside, ".git")
	defer func() { f.git.gitDir = final }()
	meta := filepath.Join(f.git.gitDir, metaName)
	if err := errors.Join(os.RemoveAll(aside), os.MkdirAll(meta, 0o777)); err != nil {
		return err
	}
	next := f.state
	next.Format = stateFormat
	if next.Commit, err = f.initRepository(ctx, s); err != nil {
		return err
	}
	if err := f.convertIndex(ctx, &next); err != nil {
		return err
	}
	if _, err := f.git.feed(ctx, "update HEAD "+next.Commit+"\nupdate "+baseRef+" "+next.Commit+"\n", "update-ref", "--stdin"); err != nil {
		return err
	}
	lock, err := lockFolder(meta, forCommand)
	if err != nil {
		return err
	}
	if err = next.saveIn(meta); err == nil && exists(final) {
		err = os.Rename(final, filepath.Join(f.meta, usersRepository))
	}
	if err == nil {
		err = os.Rename(f.git.gitDir, final)
	}
	if err != nil {
		lock.release()
		return err
	}
	defer f.lock.release()
	f.lock, f.meta, f.state, f.first = lock, filepath.Join(final, metaName), next, nil
	return errors.Join(flush([]string{f.git.dir}), f.dropFirstFormat())
}

// convertIndex tracks each file as what it was made from.
func (f *Folder) convertIndex(ctx context.Context, next *state) error {
	bases := f.first.Files
	for n, step := range f.first.Updating {
		hash, _ := f.git.run(ctx, "hash-object", "--no-filters", "--", string(n)) // a file that is gone has none
		if hash == step.Disk.Hash {
			bases[n] = step.Base
			if step.Conflict != nil {
				put(&next.Conflicts, n, *step.Conflict)
			}
		}
	}
	version, err := f.git.diff(ctx, emptyTree, next.Commit)
	if err != nil {
		return err
	}
	for n, landed := range version {
		if landed.to.isFile() && bases[n] != landed.to {
			put(&next.Behind, n, bases[n])
		}
	}
	for n, base := range bases {
		if base != version[n].to {
			put(&next.Behind, n, base)
		}
	}
	index := byName[entry]{}
	for n, base := range next.Behind {
		index[n] = base
	}
	for _, open := range next.Conflicts {
		// Theirs counts as deleted until the conflict is settled.
		for n := range open.Displaced {
			delete(next.Behind, n)
		}
		if open.Kind == inText {
			next.Markers = []string{openingMarker}
		}
	}
	if _, err := f.git.run(ctx, "read-tree", next.Commit); err != nil {
		return err
	}
	return f.git.setEntries(ctx, index)
}

// dropFirstFormat removes what a conversion leaves.
func (f *Folder) dropFirstFormat() error {
	old := filepath.Join(f.git.dir, firstMeta)
	if !exists(filepath.Join(old, "converting")) {
		return nil
	}
	if users := filepath.Join(old, usersRepository); exists(users) {
		if err := os.Rename(users, filepath.Join(filepath.Dir(f.meta), usersRepository)); err != nil {
			return err
		}
	}
	return os.RemoveAll(old)
}
