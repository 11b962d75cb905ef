package outline

import (
	"bytes"
	"strconv"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
)

// The limits past which a file has no outline.
const (
	maxGoSize   = 8 << 20
	maxDataSize = 2 << 20
	maxTreeSize = 1 << 20 // for tree-sitter, whose trees take the most memory
	// maxNesting is the deepest nesting, of brackets or of syntax, in any language but Go.
	maxNesting = 1000
	// maxChildren is the longest list in a tree-sitter tree.
	maxChildren = 20_000
	// A tree-sitter parse may allocate and read so many bytes for each of the file's, and some more
	// to recover from errors. Ordinary code takes 10 to 60, and a parse that has run away thousands.
	parseCostPerByte, spareParseCost = 192, 16 << 20
	// maxDepth is the depth below which containers are leaves.
	maxDepth = 24
)

// Trees receives the syntax tree from which an outline was made, while it still
// exists, so that one parse can serve other readers too. For a text with errors they get its Best outline. Either may be nil.
type Trees struct {
	Go     func(o *Outline, file GoFile)
	Sitter func(o *Outline, root cst.Node)
	// keepBodies says that other versions of a Go file are likely to follow.
	keepBodies bool
}

// Parse outlines a text, which it copies. It returns nil without a language,
// for binary input and past the limits.
func Parse(language *Language, src []byte, trees Trees) (o *Outline) {
	// Any agent can send any bytes, and every next leader would read them again:
	// a fault in a reader must cost that file its outline, and no more.
	defer func() {
		if recover() != nil {
			o = nil
		}
	}()
	return parse(language, src, trees)
}

func parse(language *Language, src []byte, trees Trees) *Outline {
	if language == nil || !language.Reads(src) {
		return nil
	}
	size := len(src)
	o := &Outline{
		Language: language,
		Source:   bytes.Clone(src),
		Root:     &Node{Role: Group, CodeEnd: size, Trail: size, End: size},
	}
	if !language.read(o, trees) {
		return nil
	}
	return o
}

// Reads reports whether a text is one that Parse would try: not binary, and not too large.
func (l *Language) Reads(src []byte) bool { return len(src) <= l.maxSize() && !IsBinary(src) }

func (l *Language) maxSize() int {
	switch {
	case l.grammar != nil:
		return maxTreeSize
	case l.Data:
		return maxDataSize
	}
	return maxGoSize
}

func nestsTooDeep(src []byte) bool {
	depth := 0
	for _, b := range src {
		switch b {
		case '(', '[', '{':
			if depth++; depth > maxNesting {
				return true
			}
		case ')', ']', '}':
			depth = max(depth-1, 0)
		}
	}
	return false
}

// qualify gives every definition its unique, qualified name.
func (o *Outline) qualify() {
	taken := map[string]int{}
	var yielding []*Node
	var walk func(nodes []*Node, scope string)
	walk = func(nodes []*Node, scope string) {
		for _, n := range nodes {
			if n.Role != Definition {
				inner := scope
				if n.Role == Group {
					inner = join(scope, n.Owner)
				}
				walk(n.Children(), inner)
				continue
			}
			name := join(join(scope, n.Owner), n.Name)
			label := name
			if n.Kind == kindImpl {
				label = join(scope, n.Key)
			}
			if n.Qualified = label; n.yields || n.Kind == kindField || n.Kind == kindTest {
				yielding = append(yielding, n)
			} else {
				n.Qualified = Unique(taken, label)
			}
			for _, other := range n.Also {
				n.AlsoQualified = append(n.AlsoQualified, Unique(taken, join(join(scope, n.Owner), other)))
			}
			walk(n.Children(), name)
		}
	}
	walk(o.Root.Children(), "")
	for _, n := range yielding {
		n.Qualified = Unique(taken, n.Qualified)
	}
}

func join(scope, name string) string {
	if scope == "" || name == "" {
		return scope + name
	}
	return scope + "." + name
}

// Unique returns name the first time, and then name#2, name#3 and so on.
func Unique(taken map[string]int, name string) string {
	candidate := name
	for taken[candidate] > 0 {
		taken[name]++
		candidate = name + "#" + strconv.Itoa(taken[name])
	}
	taken[candidate] = 1
	return candidate
}
