package members

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Run is the members that one side added at one place.
type Run struct {
	File  *File
	Nodes []*outline.Node
	// Symbol is the text around them in which a local name has its meaning.
	Symbol outline.Span
}

// Order is how two runs can stand together.
type Order uint8

// The answers of Combine.
const (
	Unknown Order = iota // the order has a meaning, and nothing tells it
	Any
	OursFirst
	TheirsFirst
)

// cascade is the family of CSS, in which the later of two members wins if they set one property.
const cascade = "style"

// Combine orders what two sides added at one place, where that changes the meaning of neither.
func Combine(ours, theirs Run) Order {
	family, ok := ours.family()
	other, otherOK := theirs.family()
	switch {
	case family == optionalParameter && theirs.allRequiredFields():
		return TheirsFirst
	case other == optionalParameter && ours.allRequiredFields():
		return OursFirst
	case !ok || !otherOK || family != other:
		return combineStatements(ours, theirs)
	case family == optionalParameter:
		// Theirs is what has landed, so its callers in other files keep their meaning.
		if ours.anyEntry((*reader).passedByPosition) {
			return OursFirst
		}
		return TheirsFirst
	case family == cascade:
		set := ours.properties()
		for name := range theirs.properties() {
			if set[name] {
				return Unknown
			}
		}
	}
	return Any
}

// family is the one family of a run's members, if they have one.
func (run Run) family() (family string, ok bool) {
	for _, n := range run.Nodes {
		own := n.Family
		if own == "" && n.Ordered {
			e := run.entryOf(n)
			if e == nil || e.Family == "" {
				return "", false
			}
			own = e.Family
		}
		if own != "" && family != "" && own != family {
			return "", false
		} else if own != "" {
			family = own
		}
	}
	return family, family != ""
}

// entryOf is nil for a definition: its outline has said that its order matters, and knows best.
func (run Run) entryOf(n *outline.Node) *entry {
	if n.Role == outline.Definition || n.Role == outline.Label {
		return nil
	}
	return run.File.entryOf(n)
}

func (run Run) anyEntry(holds func(*reader, *entry) bool) bool {
	return slices.ContainsFunc(run.Nodes, func(n *outline.Node) bool {
		e := run.File.entryOf(n)
		return e != nil && holds(run.File.lists(), e)
	})
}

// properties lists what a run of CSS sets. A shorthand stands for its parts, and a variable for itself.
func (run Run) properties() map[string]bool {
	names := map[string]bool{}
	for _, n := range run.Nodes {
		for _, claimed := range run.File.Claims(outline.Span{Start: n.Start, End: n.End}, false) {
			if name, ok := strings.CutPrefix(claimed, "the property "); ok {
				if outline.IsWord(name[0]) && name[0] != '$' {
					name, _, _ = strings.Cut(name, "-")
				}
				names[name] = true
			}
		}
	}
	return names
}
