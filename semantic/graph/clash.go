package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Clash is a conflict between two changes that no merge of single files can see.
// Path and Symbol are what ours changed, OtherPath and OtherSymbol what theirs did.
type Clash struct{ Path, Symbol, OtherPath, OtherSymbol, Reason string }

func (c Clash) swapped() Clash { return Clash{c.OtherPath, c.OtherSymbol, c.Path, c.Symbol, c.Reason} }

// The phrases of a clash's reason.
const (
	thisChange  = "this change"
	otherChange = "the other change"
	removedIt   = "removed or renamed it"
	resignedIt  = "changed its signature: "
)

// side is one of two changes to a common base.
type side struct {
	*Graph
	paths []string
	label string // for messages
}

// Clashes finds where two changes contradict each other: one removed, renamed
// or changed the signature of what the other newly uses or implements, both declared one name
// in one package, or together they make Go packages import each other.
//
// ours is base with oursPaths changed, head is base with theirsPaths changed,
// and merged has both. Only what is sure is reported.
func Clashes(base, ours, head, merged *Graph, oursPaths, theirsPaths []string) []Clash {
	us, them := side{ours, oursPaths, thisChange}, side{head, theirsPaths, otherChange}
	clashes := append(staleUses(base, merged, us, them), unmetContracts(base, base, merged, us, them)...)
	theirs := staleUses(base, merged, them, us)
	if us.adds(base, isAbstract) { // or else their many files need no look
		theirs = append(theirs, unmetContracts(base, base, merged, them, us)...)
	}
	for _, c := range theirs {
		clashes = append(clashes, c.swapped())
	}
	for _, r := range newRivalries(base, merged, us) {
		if them.declares(r.theirs) && !us.declares(r.theirs) && !them.declares(r.ours) {
			clashes = append(clashes, r.clash())
		}
	}
	return distinct(append(clashes, jointCycles(base, merged, us, them)...))
}

// Resignings are those of Clashes in which one side changed the signature of what the other newly uses.
func Resignings(base, ours, head, merged *Graph, oursPaths, theirsPaths []string) []Clash {
	return slices.DeleteFunc(Clashes(base, ours, head, merged, oursPaths, theirsPaths), func(c Clash) bool { return !strings.Contains(c.Reason, resignedIt) })
}

// distinct keeps the first clash of each pair of symbols: one cause often shows in several uses.
func distinct(clashes []Clash) []Clash {
	seen := map[Clash]bool{}
	return slices.DeleteFunc(clashes, func(c Clash) bool {
		c.Reason = ""
		repeated := seen[c]
		seen[c] = true
		return repeated
	})
}

// maxStaleUses is more than anybody reads before mending the first.
const maxStaleUses = 200

// staleUses finds the uses that user added and that changer broke. They are returned from user's side.
func staleUses(base, merged *Graph, user, changer side) []Clash {
	var clashes []Clash
	var lost []loss
	// Look first at the side with fewer files: it usually settles the matter.
	if len(changer.paths) <= len(user.paths) {
		if lost = losses(base, changer.Graph, changer.paths); len(lost) == 0 {
			return nil
		}
	}
	alone, together := user.resolver(), merged.resolver()
	for _, p := range user.paths {
		written := user.file(p)
		if written == nil || !written.family.resolved() || IsFixture(p) {
			continue
		}
		landed := counterparts{from: written, to: merged.file(p)}
		for _, i := range usesOnlyIn(written, base.file(p)) {
			u, ok := landed.of(i, true)
			if !ok {
				continue
			}
			before, after := alone.call(written, written.Uses[i]), together.call(landed.to, u)
			var reason string
			if importDropped(before, after) && after.dangling() {
				reason = "removed its import"
			} else if before.sure() && after.dangling() {
				reason = removedIt
			} else if why := resigned(before, after); why != "" {
				reason = resignedIt + why
			} else {
				continue
			}
			if lost == nil {
				lost = losses(base, changer.Graph, changer.paths)
			}
			if len(lost) == 0 || unread(merged, changer.paths) {
				return nil
			}
			if clashes = append(clashes, staleUse(lost, before, after, user, changer, reason)); len(clashes) == maxStaleUses {
				return clashes
			}
		}
	}
	return clashes
}

// staleUse describes, from the user's side, a use that the changer broke.
func staleUse(lost []loss, before, after call, user, changer side, reason string) Clash {
	at := after.report("")
	otherPath, otherSymbol := blame(lost, before)
	return Clash{
		Path: at.Path, Symbol: at.Symbol, OtherPath: otherPath, OtherSymbol: otherSymbol,
		Reason: fmt.Sprintf("%s newly uses %s (%s:%d), and %s %s", user.label, before.describe(), at.Path, at.Line, changer.label, reason),
	}
}

// blame picks, from what a change lost, the likeliest cause of a broken use.
func blame(lost []loss, use call) (path, symbol string) {
	best := -1
	consider := func(score int, p, s string) {
		if score > best {
			best, path, symbol = score, p, s
		}
	}
	var target decl
	targetPath := use.target.module.path
	if use.target.state == declared {
		target = use.target.decls[0]
		targetPath = target.file.Path
	}
	for _, l := range lost {
		here := 0
		if l.path == targetPath || use.file.family == golang && within(l.path, targetPath) {
			here = 1
		}
		consider(here, l.path, FileScope)
		for _, d := range l.decls {
			switch {
			case target.file != nil && !d.forwards() && (d.path() == target.path() || d.path() == refs.Join(target.path(), refs.Constructor)):
				consider(4+here, l.path, d.symbolName())
			case d.name() == use.name() && l.path == use.file.Path:
				consider(3, l.path, d.symbolName())
			case d.name() == use.name():
				consider(2+here, l.path, d.symbolName())
			}
		}
	}
	return path, symbol
}

// symbolName is the qualified name of the declaration's symbol. With none, it is
// an import's own name, or that of the type which has the member.
func (d decl) symbolName() string {
	switch {
	case d.place().index >= 0:
		return d.place().qualifiedName()
	case d.forwards() || d.owner() == "":
		return d.name()
	}
	return d.owner()
}

// rivalry is two declarations that cannot both exist.
type rivalry struct{ ours, theirs decl }

func (r rivalry) clash() Clash {
	ours, theirs := r.ours.file.Path, r.theirs.file.Path
	return Clash{
		Path: ours, Symbol: r.ours.symbolName(), OtherPath: theirs, OtherSymbol: r.theirs.symbolName(),
		Reason: fmt.Sprintf("both changes declare %s, in %s and in %s, and there can be only one", r.ours.describe(), ours, theirs),
	}
}

// newRivalries finds the declarations that a side added and that have a rival in another file of merged.
func newRivalries(base, merged *Graph, us side) []rivalry {
	var found []rivalry
	r := merged.resolver()
	for _, p := range us.paths {
		landed := merged.file(p)
		if landed == nil || IsFixture(p) {
			continue
		}
		sameName := func(a, b decl) bool { return a.get().Owner == b.get().Owner && a.get().Name == b.get().Name }
		for _, added := range slices.CompactFunc(declsOnlyIn(us.file(p), base.file(p)), sameName) {
			for _, ours := range landed.named(added.owner(), added.name()) {
				for _, rival := range r.rivals(ours) {
					if rival.file.Path != p && !(side{Graph: base}).declares(ours) {
						found = append(found, rivalry{ours, rival})
					}
				}
			}
		}
	}
	return found
}

func (d decl) describe() string {
	if d.owner() == refs.Exports {
		return d.name()
	}
	return d.path()
}

// declares reports whether the side's version of a declaration's file has one of that name.
func (s side) declares(d decl) bool {
	f := s.file(d.file.Path)
	return f != nil && samePackage(f, d.file) && len(f.named(d.owner(), d.name())) > 0
}

// rivals returns the declarations in other files that cannot exist beside d.
func (r *resolver) rivals(d decl) []decl {
	f, name, owner := d.file, d.name(), d.owner()
	if name == "" || name == "_" || d.forwards() && owner != refs.Exports {
		return nil
	}
	var rivals []decl
	switch {
	case f.family == golang && (name != "init" || owner != ""), f.family == java && owner == "":
		for other := range r.lookup(declaredKey(f.packageScope(), cmp.Or(owner, name))) {
			if samePackage(other, f) && (f.family == golang && builtTogether(f, other) || f.family == java && f.javaRoot() == other.javaRoot()) {
				rivals = appendOwn(rivals, other.named(owner, name))
			}
		}
	case f.family == rust && d.get().On != 0 && !d.has(refs.Overrides|refs.Conditional):
		if t, ok := r.ownerOf(d); ok {
			rivals = slices.DeleteFunc(r.rustMembers(t, name), func(other decl) bool {
				return other.get().On == 0 || other.has(refs.Overrides|refs.Conditional)
			})
		}
	case f.family == javascript && owner == refs.Exports && name != "default" && name != refs.CommonJS:
		rivals = r.barrelRivals(d)
	}
	return rivals
}

// barrelRivals finds the same export in modules that one file passes on with
// `export *`. Such a name is ambiguous, and is exported by neither.
func (r *resolver) barrelRivals(d decl) []decl {
	var rivals []decl
	for other := range r.lookup(mentionKey(d.name())) {
		exports := other.named(refs.Exports, d.name())
		if len(exports) == 0 || other == d.file {
			continue
		}
		ours, theirs := r.choose([]decl{d}, wantValue), r.choose(exports, wantValue)
		if ours.state != declared || theirs.state != declared || ours.decls[0] == theirs.decls[0] {
			continue
		}
		for _, p := range r.importers(loadable{fileLoadable, d.file.Path}) {
			barrel := r.file(p)
			passesOn := func(f *file) bool {
				return slices.ContainsFunc(barrel.named(refs.Exports, ""), func(star decl) bool {
					return r.eval(barrel, star.get().Type, wantValue).module.path == f.Path
				})
			}
			if len(barrel.named(refs.Exports, d.name())) == 0 && passesOn(d.file) && passesOn(other) {
				rivals = append(rivals, exports[0])
			}
		}
	}
	return rivals
}
