package graph

import "github.com/agentmesh/agentmesh/semantic/internal/refs"

// key is a short hash of something that a file has. Keys collide, so whoever
// looks one up checks each file that comes back.
type key uint32

func makeKey(kind byte, scope, name string) key {
	return key(hashText(hashText(hashSeed+uint64(kind), scope), name) >> 32)
}

// mentionKey finds the files that refer to a name or import a module.
func mentionKey(name string) key { return makeKey('m', "", name) }

// declaredKey finds the files of a package that declare a name, or members of
// the type of that name. With no name it finds all the package's files, and
// with a leading dot those that declare a Go method.
func declaredKey(scope, name string) key { return makeKey('d', scope, name) }

// memberKey finds the files that declare a member of this name in any type.
func memberKey(f family, name string) key { return makeKey('f', string(f), name) }

// unreadKey finds the files of a package whose unread text spells a name. With no name it finds the unreliable ones.
func unreadKey(scope, name string) key { return makeKey('u', scope, name) }

// abstractKey finds the Go files in which an interface lists a method.
func abstractKey(name string) key { return makeKey('a', "", name) }

// stemKey finds the files that a module of this name could be.
func stemKey(f family, stem string) key { return makeKey('s', string(f), stem) }

const hashSeed = 14695981039346656037

// hashText extends an FNV-1a hash by a string and its end.
func hashText(h uint64, s string) uint64 {
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * 1099511628211
	}
	return hashNumber(h, uint64(len(s)))
}

func hashNumber(h, n uint64) uint64 {
	h = (h ^ n) * 0x9e3779b97f4a7c15
	return h ^ h>>29
}

// keys lists the keys of a file, sorted. A nil file has none.
func (f *file) keys() []key {
	if f == nil {
		return nil
	}
	return sortedSet(f.appendKeys(make([]key, 0, f.keyCount())))
}

// keyCount is a generous guess.
func (f *file) keyCount() int {
	return 3 + f.Names.Len() + len(f.Decls) + len(f.loading.loadables) + len(f.loading.probes)
}

// appendModuleKeys appends the keys by which an import can find a file.
func (f *file) appendModuleKeys(keys []key) []key {
	if f.family == "" {
		return keys
	}
	return append(keys, declaredKey(f.packageScope(), ""), stemKey(f.family, moduleStem(f.Path)))
}

// appendKeys appends the keys of a file, some of them more than once.
func (f *file) appendKeys(keys []key) []key {
	keys = append(keys, f.loading.probes...)
	for _, id := range f.loading.loadables {
		keys = append(keys, id.key())
	}
	if f.Facts == nil {
		return keys
	}
	keys = append(keys, pathKey(f.Path))
	if f.family == "" {
		return keys
	}
	scope := f.packageScope()
	keys = f.appendModuleKeys(keys)
	if f.Unreliable() {
		keys = append(keys, unreadKey(scope, ""))
	}
	mentioned := make([]bool, f.Names.Len())
	for _, e := range f.Exprs {
		if e.Name != 0 && !mentioned[e.Name] {
			mentioned[e.Name] = true
			keys = append(keys, mentionKey(f.text(e.Name)))
		}
	}
	for _, d := range f.Decls {
		name, owner := f.text(d.Name), f.text(d.Owner)
		if owner == refs.Unread {
			keys = append(keys, unreadKey(scope, name))
		}
		if d.Flags&refs.Imported != 0 || owner == refs.Exports {
			continue
		}
		switch {
		case owner == "":
			keys = append(keys, declaredKey(scope, name))
		case f.family == golang || d.On != 0:
			keys = append(keys, declaredKey(scope, owner))
		}
		if name != "" && (owner != "" && (d.Kind == refs.Func || f.family.dynamic()) || !f.family.resolved()) {
			keys = append(keys, memberKey(f.family, name))
		}
		if f.family == golang && d.Flags&refs.Abstract != 0 {
			keys = append(keys, abstractKey(name))
		} else if f.family == golang && d.Kind == refs.Func && owner != "" {
			keys = append(keys, declaredKey(scope, "."+name))
		}
	}
	return keys
}
