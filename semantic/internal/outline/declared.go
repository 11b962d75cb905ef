package outline

import (
	"reflect"
	"strings"
)

// Declared counts how often the file declares each name, each explicit value of
// an enum and each encoded name of a field. The keys describe the name in words, for messages.
func (o *Outline) Declared() map[string]int {
	counts := make(map[string]int, len(o.Root.Children()))
	var walk func(nodes []*Node, scope string)
	walk = func(nodes []*Node, scope string) {
		for _, n := range nodes {
			switch {
			case n.Role == Import && !n.Conditional:
				if n.Binds != "" && o.Language.FileIsModule {
					counts[join(scope, n.Binds)]++
				} else if n.Binds != "" {
					counts["the import of "+join(scope, n.Binds)]++
				}
				walk(n.Children(), scope)
			case n.Role == Group && !strings.HasPrefix(n.Key, "<preproc"):
				walk(n.Children(), join(scope, n.Owner))
			case n.Role == Preamble:
				counts[join(scope, n.Key)]++
			case n.Role == Definition && !n.Repeatable && n.Kind != kindSection:
				n.countNames(counts, scope)
				if n.Kind == kindImpl && !strings.Contains(n.Key, " for ") {
					walk(n.Children(), join(scope, n.Name+"::"))
				} else {
					walk(n.Children(), join(scope, n.Key))
				}
			}
		}
	}
	walk(o.Root.Children(), "")
	return counts
}

func (n *Node) countNames(counts map[string]int, scope string) {
	// A type may have any number of impl blocks of its own.
	if n.Kind != kindImpl || strings.Contains(n.Key, " for ") {
		counts[join(scope, n.Key)]++
	}
	for _, other := range n.Also {
		counts[join(join(scope, n.Owner), other)]++
	}
	if n.Kind == kindVariant && n.Value != "" {
		counts["the value "+n.Value+" of "+scope]++
	}
	if n.Kind == kindField && n.Value != "" {
		// encoding/json drops both of two fields that have one name, and says nothing.
		for _, format := range []string{"json", "yaml", "toml", "bson", "db"} {
			if name, _, _ := strings.Cut(reflect.StructTag(n.Value).Get(format), ","); name != "" && name != "-" {
				counts["the "+format+" name "+name+" of "+scope]++
			}
		}
	}
}

// Redeclared names something that a file declares more than once, and more
// often than any of the other versions does. It returns "" if there is nothing.
func (o *Outline) Redeclared(versions ...*Outline) string {
	var repeated string
	var before []map[string]int
	for name, count := range o.Declared() {
		if count < 2 || repeated != "" && name > repeated {
			continue
		}
		for _, version := range versions[len(before):] {
			before = append(before, version.Declared())
		}
		most := 0
		for _, counts := range before {
			most = max(most, counts[name])
		}
		if count > most {
			repeated = name
		}
	}
	return repeated
}
