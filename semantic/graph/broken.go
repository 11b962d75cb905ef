package graph

import (
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Dangling is a reference that does not hold.
type Dangling struct {
	Path string
	Line int
	// Symbol is the one that makes the reference.
	Symbol, Message string
}

func (c call) report(format string, args ...any) Dangling {
	return Dangling{Path: c.file.Path, Line: int(c.use.Line), Symbol: place{c.file, int(c.use.From)}.qualifiedName(), Message: fmt.Sprintf(format, args...)}
}

// Broken returns the references that surely resolved before a change and
// surely do not after it, in order of path.
func Broken(before, after *Graph, changed []string) []Dangling {
	return affectedUses(before, after, changed, func(was, now call) (Dangling, bool) {
		// JavaScript, Java and Rust have too many ways to bring in a name from outside.
		dropped := importDropped(was, now) && (now.file.family == golang || now.file.family == python)
		switch {
		case !now.dangling():
		case dropped:
			return now.report("%s is still used here, but is no longer imported", was.describe()), true
		case was.sure() && was.target.state == inModule:
			return now.report("%s is still used here, but %s is gone or no longer imported", was.describe(), was.target.module.path), true
		case was.sure():
			return now.report("%s is still used here, but no longer resolves; it was declared in %s", was.describe(), was.target.decls[0].file.Path), true
		}
		return Dangling{}, false
	})
}

// Mismatched returns the calls that a change left as they were although they no
// longer fit the function: the number or names of arguments, or its visibility.
func Mismatched(before, after *Graph, changed []string) []Dangling {
	return affectedUses(before, after, changed, func(was, now call) (Dangling, bool) {
		why := unfit(was, now)
		return now.report("%s has changed and this use of it has not: %s", was.describe(), why), why != ""
	})
}

// affectedUses shows judge both versions of each faulty use that the change may have caused.
func affectedUses(before, after *Graph, changed []string, judge func(was, now call) (Dangling, bool)) []Dangling {
	lost := losses(before, after, changed)
	if len(lost) == 0 || unread(after, changed) {
		return nil
	}
	past, present := before.resolver(), after.resolver()
	names, mentioning, everyUse := past.exposure(lost)
	everyUse = sortedSet(append(everyUse, changed...))

	var found []Dangling
	for _, p := range sortedSet(append(mentioning, everyUse...)) {
		f := after.file(p)
		if f == nil || !f.family.resolved() || IsFixture(p) || f.text(f.Constraint) == "ignore" {
			continue
		}
		_, all := slices.BinarySearch(everyUse, p)
		earlier := counterparts{from: f, to: before.file(p)}
		for i, u := range f.Uses {
			if !all && !names[f.text(f.Exprs[u.Expr].Name)] {
				continue
			}
			now := present.call(f, u)
			if !now.suspect() {
				continue
			}
			old, ok := earlier.of(i, false)
			if !ok {
				continue
			}
			d, broken := judge(past.call(earlier.to, old), now)
			if repeated := len(found) > 0 && found[len(found)-1].Path == p && found[len(found)-1].Line == d.Line; broken && !repeated {
				found = append(found, d)
			}
		}
	}
	return found
}

// suspect reports whether anything is wrong with a use, whoever caused it.
func (c call) suspect() bool {
	if c.target.state != declared {
		return c.target.state == missing
	}
	_, why := c.fitting()
	return why != "" || c.hidden()
}

// Unresolved returns the references that a change added and that lead nowhere:
// to a name that a module or type of the codebase lacks, or with arguments that
// the function does not take. Code that is generated at build time may supply them.
func Unresolved(before, after *Graph, changed []string) []Dangling {
	var found []Dangling
	r := after.resolver()
	for _, p := range changed {
		f := after.file(p)
		if f == nil || !f.family.resolved() || IsFixture(p) || f.Unreliable() {
			continue
		}
		reported := map[string]bool{}
		for _, i := range usesOnlyIn(f, before.file(p)) {
			c := r.call(f, f.Uses[i])
			if _, why := c.fitting(); why != "" && c.sure() && f.Facts.Language != "javascript" {
				found = append(found, c.report("this call of %s cannot work: %s", c.describe(), why))
			} else if c.dangling() && c.surelyOurs() && !reported[c.name()] {
				reported[c.name()] = true
				found = append(found, c.report("%s is not declared", c.describe()))
			}
		}
	}
	return found
}

// surelyOurs reports whether a missing name could only have come from the codebase.
func (c call) surelyOurs() bool {
	e, family := c.file.Exprs[c.use.Expr], c.file.family
	switch e.Op {
	case refs.OpModule:
		return family == golang || c.name()[0] == '.' || family == rust
	case refs.OpName:
		return (family == golang || family == python) && len(c.file.named("", c.name())) == 0
	}
	if family == rust && len(c.index.paths(declaredKey(string(rust), c.name()+"!"))) > 0 {
		return false // the import of a macro
	}
	of := c.unalias(c.eval(c.file, e.Of, wantValue))
	return of.state == inModule && family != java || of.state == declared && !family.dynamic()
}
