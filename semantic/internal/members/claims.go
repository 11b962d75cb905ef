package members

import (
	"bytes"
	"maps"
	"slices"
	"sort"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// wholeFile is the scope of a file's top level.
const wholeFile = -1

// claim is a member's hold on something that only one may have in a scope: a name, a key, a route, a number.
type claim struct {
	name      string // in words: "the route get /health"
	at, scope int
}

func (r *reader) claim(rule *rule, e *entry, id string, groups [][]byte) {
	// Alternatives for other platforms may share anything.
	conditional := bytes.Contains(r.src[e.Decl:r.tokens[e.tokens.start].Start], []byte("#[cfg("))
	if id == "" || id == "_" || rule.reach == nowhere || conditional {
		return
	}
	scope := e.in.scope
	switch {
	case rule.reach == anywhere:
		scope = wholeFile
	case rule.reach == outerList && e.in.parent != nil:
		scope = e.in.parent.scope
	case rule.reach == ownBlock:
		for s := e.in; s.place != block; s = s.parent {
			scope = s.parent.scope
		}
	case rule.reach == ownFunction:
		for s := e.in; s.isBranch; s = s.parent {
			scope = s.parent.scope
		}
	}
	ids := []string{id}
	if rule.eachPattern != nil {
		ids = nil
		for _, match := range rule.eachPattern.FindAllSubmatch(groups[len(groups)-1], -1) {
			ids = append(ids, identity(match[1:]))
		}
	}
	for _, id := range ids {
		r.claims = append(r.claims, claim{"the " + rule.what + " " + id, e.Decl, scope})
	}
}

// repeats counts how often each claim is made again in its scope.
func (r *reader) repeats() map[string]int {
	seen, repeats := make(map[claim]bool, len(r.claims)), map[string]int{}
	for _, c := range r.claims {
		if c.at = 0; seen[c] {
			repeats[c.name]++
		}
		seen[c] = true
	}
	return repeats
}

// ClaimedTwice lists what a merged file claims more often in one scope than the two changes account for.
// base may be nil.
func (f *File) ClaimedTwice(base, ours, theirs *File) []string {
	if base != nil && f.dialect.code && !f.dialect.component && f.Root.Members != nil {
		// What theirs lacks is one change, where theirs may be many. Alone it can only repeat its own claims, or the file's.
		own := f.read(f.changedSince(theirs))
		reachesOut := slices.ContainsFunc(own.claims, func(c claim) bool { return c.scope == wholeFile })
		if len(own.repeats()) == 0 && (!reachesOut || len(f.read(f.changedSince(base)).repeats()) == 0) {
			return nil
		}
	}
	repeats := f.lists().repeats()
	if len(repeats) == 0 {
		return nil
	}
	var old map[string]int
	if base != nil {
		old = base.lists().repeats()
	}
	a, b := ours.lists().repeats(), theirs.lists().repeats()
	maps.DeleteFunc(repeats, func(name string, count int) bool { return count <= max(a[name], b[name], a[name]+b[name]-old[name]) })
	return slices.Sorted(maps.Keys(repeats))
}

// changedSince finds the top-level members that another version lacks. Most merges need no more read than these.
func (f *File) changedSince(old *File) []outline.Span {
	known := make(map[string]int, len(old.Root.Children()))
	whole := string(old.Source)
	for _, n := range old.Root.Children() {
		known[whole[n.Start:n.CodeEnd]]++
	}
	var changed []outline.Span
	for _, n := range f.Root.Children() {
		if code := f.Code(n); known[string(code)] > 0 {
			known[string(code)]--
		} else {
			changed = append(changed, outline.Span{Start: n.Start, End: n.End})
		}
	}
	return changed
}

// Claims lists what is claimed in a span. With outward, it leaves out the claims whose scope is within the span.
func (f *File) Claims(span outline.Span, outward bool) []string {
	r := f.lists()
	if !r.claimsSorted {
		slices.SortStableFunc(r.claims, func(a, b claim) int { return a.at - b.at })
		r.claimsSorted = true
	}
	var names []string
	for _, c := range r.claims[sort.Search(len(r.claims), func(i int) bool { return r.claims[i].at >= span.Start }):] {
		if c.at >= span.End {
			break
		}
		if !outward || c.scope < span.Start {
			names = append(names, c.name)
		}
	}
	return names
}
