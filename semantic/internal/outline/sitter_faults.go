package outline

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
)

func (o *Outline) findErrors(root cst.Node) {
	for _, n := range faultsIn(root) {
		switch {
		case o.Problem != nil:
			o.Errors++
		case n.IsMissing():
			o.fail(LineAt(o.Source, n.Start()), fmt.Sprintf("missing %q", n.Kind()))
		case n.IsError():
			start, end := trim(o.Source, n.Start(), n.End())
			o.fail(LineAt(o.Source, n.Start()), fmt.Sprintf("cannot parse %.40q", o.Source[start:LineEnd(o.Source[:end], start)]))
		default:
			o.fail(LineAt(o.Source, n.End()), "incomplete "+strings.ReplaceAll(n.Kind(), "_", " "))
		}
	}
}

// faultsIn lists the nodes that the parser skipped, made up or left incomplete.
func faultsIn(root cst.Node) (faults []cst.Node) {
	root.Walk(func(n cst.Node) bool {
		if !n.HasError() {
			return false
		}
		if !n.IsError() && slices.ContainsFunc(children(n), cst.Node.HasError) {
			return true
		}
		faults = append(faults, n)
		return false
	})
	return faults
}

// confinedFaults returns the lines of a tree's faults, if the parser got past each with
// no harm to anything else: every stanza of the layout around a fault is still one node.
func (l *Language) confinedFaults(root cst.Node, src []byte) (spans []Span, confined bool) {
	if !root.HasError() {
		return nil, true
	}
	shape := layoutOf(l, src, l.query().literalsIn(root))
	if root.IsError() || len(shape.lines) == 0 {
		return nil, false
	}
	for _, fault := range faultsIn(root) {
		line := shape.lineAt(fault.Start())
		if fault.IsError() && fault.End() > shape.lines[line].End {
			return nil, false
		}
		s := shape.lines[line].in
		for n := fault.Parent(); n != root && n.Exists() && s.parent != nil; n = n.Parent() {
			if start, end := trim(src, n.Start(), n.End()); shape.fills(s, Span{start, end}) {
				s = s.parent
			}
		}
		if s.parent != nil {
			return nil, false
		}
		spans = append(spans, shape.span(line, line))
	}
	return slices.Compact(spans), true
}

// readAroundFaults passes on the best reading of a text whose tree has faults.
func (o *Outline) readAroundFaults(root cst.Node, pass func(*Outline, cst.Node)) {
	var confined bool
	if o.Unread, confined = o.Language.confinedFaults(root, o.Source); confined || !o.mendTree(pass) {
		pass(o, root)
	}
}

// trialParses is how many times the budget of one parse all the trials of a search may cost.
const trialParses = 3

func (o *Outline) mendTree(pass func(*Outline, cst.Node)) bool {
	language, budget := o.Language, trialParses*parseBudget(o.Source)
	unread, text := findUnread(language, o.Source, o.Literals(), func(text []byte) verdict {
		tree, cost := cst.Parse(language.grammar(), text, budget)
		if budget -= min(cost, budget); tree == nil {
			return fails
		}
		defer tree.Close()
		if !tree.Root().HasError() {
			return parses
		}
		if _, confined := language.confinedFaults(tree.Root(), text); confined {
			return recovers
		}
		return fails
	})
	// What the parser recovers from is left in if that harms nothing, as most of it is then read.
	for _, spans := range slices.CompactFunc([][]Span{unread.spans(fails), unread.spans(recovers)}, slices.Equal) {
		if o.readWithout(blanked(text, spans), spans, pass) {
			return true
		}
	}
	return false
}

func (o *Outline) readWithout(text []byte, unread []Span, pass func(*Outline, cst.Node)) bool {
	if bytes.Equal(text, o.Source) {
		return false
	}
	tree := o.Language.treeOf(text)
	if tree == nil {
		return false
	}
	defer tree.Close()
	root := tree.Root()
	faults, confined := o.Language.confinedFaults(root, text)
	if !confined {
		return false
	}
	o.stretchOver(root, unread)
	mended := o.anotherReading()
	mended.describeTree(root)
	if o.hasBetterGuess(mended, len(unread)) {
		return false
	}
	mended.Unread, o.mended = outermost(append(unread, faults...)), mended
	pass(mended, root)
	return true
}

// stretchOver gives back to each node the unread lines that are indented below its end, which no bracket closes.
func (o *Outline) stretchOver(root cst.Node, unread []Span) {
	indent := func(offset int) int {
		line := LineStart(o.Source, offset)
		start, _ := trim(o.Source, line, offset)
		return start - line
	}
	for _, span := range unread {
		for n := root; n.Exists(); {
			var last cst.Node
			for child := range n.Children() {
				if child.Start() >= span.Start {
					break
				}
				if !isComment(child) {
					last = child
				}
			}
			if n = last; n.Exists() && n.IsNamed() && indent(n.Start()) < indent(span.Start) && (n.End() > span.Start || o.isLastBefore(n, span)) {
				n.Stretch(span.End)
			}
		}
	}
}

// isLastBefore reports whether only space and comments lie between a node and a span.
func (o *Outline) isLastBefore(n cst.Node, span Span) bool {
	for at := n.End(); at < span.Start; {
		end := o.Language.commentEnd(o.Source, at)
		if end == at && !IsSpace(o.Source[at]) {
			return false
		}
		at = max(end, at+1)
	}
	return true
}

// hasBetterGuess reports whether the parser's own recovery is worth more than a reading without some stanzas.
func (o *Outline) hasBetterGuess(mended *Outline, unread int) bool {
	guessed, read := o.definedNames(), mended.definedNames()
	if !o.Language.macros {
		// A namespace whose first line is unknown takes all its members with it.
		return len(read)+unread < len(guessed)/2
	}
	// A macro may stand in every declaration of a header, and the parser mostly finds their names all the same.
	gained := 0
	for name := range read {
		if !guessed[name] {
			gained++
		}
	}
	return gained == 0 || len(read)+1 < len(guessed)
}

func (o *Outline) definedNames() map[string]bool {
	names := map[string]bool{}
	o.Root.Walk(func(n, _ *Node) {
		if n.Role == Definition {
			names[n.Kind+" "+n.Qualified] = true
		}
	})
	return names
}
