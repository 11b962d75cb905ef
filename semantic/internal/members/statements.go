package members

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Either side's new statements may rely on what the other's establish, and no name need show it: a check of err
// protects resp, and load_dotenv() fills os.environ. So only statements that rely on nothing go before ones that
// may leave the block or have unknown effects.

// combineStatements orders two runs of statements that cannot affect each other.
func combineStatements(ours, theirs Run) Order {
	a, ok := ours.effects(theirs)
	b, otherOK := theirs.effects(ours)
	switch {
	case !ok || !otherOK || overlap(a.writes, b.all()) || overlap(b.writes, a.all()):
		return Unknown
	case a.opens || b.opens:
		return openingFirst(a, b)
	case a.isPlain() && b.isPlain() && (!a.raises || b.writesOnlyNew()) && (!b.raises || a.writesOnlyNew()):
		return guardFirst(a, b)
	case a.isPrivate(b):
		return OursFirst
	case b.isPrivate(a):
		return TheirsFirst
	case !a.acts && b.onlySetsLocals():
		return OursFirst
	case !b.acts && a.onlySetsLocals():
		return TheirsFirst
	case a.gated && b.gated && !a.jumps && !b.jumps && !overlap(slices.Concat(a.reads, a.touches), slices.Concat(b.reads, b.touches)):
		return Any
	}
	return Unknown
}

// openingFirst keeps a docstring or a directive on top, where alone it is one.
func openingFirst(a, b effects) Order {
	switch {
	case a.opens && !b.opens && a.onlyOpens:
		return OursFirst
	case b.opens && !a.opens && b.onlyOpens:
		return TheirsFirst
	}
	return Unknown
}

// guardFirst puts a check before the statements that may rely on it.
func guardFirst(a, b effects) Order {
	ours, theirs := a.guards(b), b.guards(a)
	if !ours && !theirs {
		ours, theirs = a.raises && b.mayRelyOn(a), b.raises && a.mayRelyOn(b)
	}
	switch {
	case ours && theirs:
		return Unknown
	case ours:
		return OursFirst
	case theirs:
		return TheirsFirst
	}
	return Any
}

// guards reports whether statements check what the others read. Of two checks, that of the whole guards that of a part.
func (e effects) guards(other effects) bool {
	return e.raises && slices.ContainsFunc(e.reads, func(checked string) bool {
		return slices.ContainsFunc(other.reads, func(read string) bool {
			return within(read, checked) && (!other.raises || read != checked)
		})
	})
}

func (e effects) all() []string { return slices.Concat(e.reads, e.writes, e.touches) }

func (e effects) writesOnlyNew() bool {
	return !slices.ContainsFunc(e.writes, func(path string) bool { return !e.isNew(path) })
}

// isPlain reports whether statements only assign, test and raise errors.
func (e effects) isPlain() bool { return !e.acts && !e.jumps }

func (e effects) leaves() bool { return e.raises || e.jumps }

// onlySetsLocals reports whether nobody could tell that statements were skipped by an early return.
func (e effects) onlySetsLocals() bool {
	return e.isPlain() && !e.raises && !e.setsField && e.writesOnlyNew() &&
		!slices.ContainsFunc(e.writes, func(path string) bool { return ownerOf(path) != "" })
}

// isPrivate reports whether statements only set up and check names of their own. They can then go before anything.
func (e effects) isPrivate(other effects) bool {
	return e.isPlain() && e.writesOnlyNew() && !e.mayRelyOn(other) && (!e.raises || len(e.reads) > 0) && !overlap(e.reads, other.all())
}

// mayRelyOn reports whether statements use anything that the others could have checked or set up.
func (e effects) mayRelyOn(other effects) bool {
	// Taking a member of something can fail, unless the others take one too.
	isSafe := func(owner string) bool {
		return !other.leaves() || slices.ContainsFunc(other.reads, func(read string) bool { return ownerOf(read) == owner })
	}
	return slices.ContainsFunc(e.reads, func(path string) bool {
		owner := ownerOf(path)
		return !e.isOwn(path) && (!e.isNew(path) || !slices.Contains(e.parameters, owner) || !isSafe(owner))
	}) || slices.ContainsFunc(e.writes, func(path string) bool { return !e.isOwn(path) && !isSafe(ownerOf(path)) })
}

// isOwn reports whether a path starts at a variable, a parameter or a field that the other side does not have.
// A member of any other name may be outside state, as os.environ is.
func (e effects) isOwn(path string) bool {
	switch owner := ownerOf(path); {
	case owner == "", owner == "self", owner == "this":
		return e.isNew(path)
	case ownerOf(owner) == "":
		return e.isNew(owner) && (slices.Contains(e.parameters, owner) || slices.Contains(e.writes, owner))
	default:
		return e.isOwn(owner)
	}
}

// ownerOf is a path without its last member, and "" for a plain name.
func ownerOf(path string) string {
	if strings.HasSuffix(path, "]") {
		return path[:max(0, strings.LastIndexByte(path, '['))]
	}
	return path[:max(0, strings.LastIndexByte(path, '.'))]
}

// overlap reports whether a path of one list is a path of the other, or a part of one.
func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return within(x, y) || within(y, x) })
	})
}

func within(long, short string) bool {
	return strings.HasPrefix(long, short) && (len(long) == len(short) || !outline.IsWord(long[len(short)]))
}

// ReadsOnLoad reports whether the value of a script's variable comes from a call or from another variable,
// so that it may depend on the statements above it.
func (f *File) ReadsOnLoad(n *outline.Node) bool {
	if n.Role != outline.Definition || !f.Language.Script || !slices.Contains([]string{"variable", "const"}, n.Kind) {
		return false
	}
	r := f.lists()
	if r.dialect.words {
		return strings.ContainsAny(string(f.Source[n.Decl:n.CodeEnd]), "$`")
	}
	all := r.tokensIn(outline.Span{Start: n.Decl, End: n.CodeEnd})
	for all.start < all.end && !r.is(all.start, "=") {
		all.start = r.after(all.start)
	}
	w := weigher{reader: r}
	w.expression(all, false)
	return w.acts || len(w.reads) > 0
}

// SetsUp reports whether a statement of a script may prepare something for the definitions below it.
func (f *File) SetsUp(n *outline.Node) bool {
	if n.Role != outline.Statement || !f.Language.Script || n.Family != "" || f.IsDirective(n) {
		return false
	}
	e := f.entryOf(n)
	return (e == nil || e.Family == "") && !closing.Match(f.Source[n.Decl:n.CodeEnd])
}

// closing matches the statements that hand on or run what a script has defined.
var closing = compile(`\A`, `if\s*\(?(?:__name__|__FILE__|require\.main)\b|export\b|(?:module\.)?exports\b`, "")
