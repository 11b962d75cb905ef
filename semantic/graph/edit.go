package graph

import "cmp"

// edit is a change to one file; before or after is nil where it does not exist.
type edit struct{ before, after *file }

func (e edit) path() string { return cmp.Or(e.after, e.before).Path }

func (e edit) involves(f family) bool {
	return e.before != nil && e.before.family == f || e.after != nil && e.after.family == f
}

func (e edit) keepsImports() bool {
	return e.before != nil && e.after != nil && sameImports(e.before, e.after)
}

func (e edit) changesManifest() bool { return IsManifest(e.path()) }

func (e edit) changesLayout() bool { return e.changesManifest() || !e.keepsImports() }
