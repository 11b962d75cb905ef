package merge

import (
	"bytes"
	"maps"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/members"
	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// outdatedUse describes a call that one side wrote for a signature which the other changed, and that would still run.
func (m *merger) outdatedUse(merged *members.File) string {
	old, resigned := signaturesIn(m.files[base]), false
	for _, side := range sides {
		own, other := signaturesIn(m.files[side]), m.files[side.other()]
		for _, function := range slices.Sorted(maps.Keys(old)) {
			was, now := old[function], own[function]
			if now.text == nil || bytes.Equal(was.text, now.text) {
				continue
			}
			m.proceed()
			resigned = true
			if was.isAsync() || !now.isAsync() {
				continue
			}
			if plain := plainCalls(other, was.calledAs); plain > plainCalls(m.files[base], was.calledAs) && plainCalls(merged.Outline, was.calledAs) > plainCalls(m.files[side], was.calledAs) {
				return "one side made " + function + " async, and the other added a call that does not await it"
			}
		}
	}
	if !resigned {
		return ""
	}
	return merged.ShiftedArgument(m.read[base], m.read[ours], m.read[theirs])
}

type signature struct {
	// text runs from the start of a function's declaration to the end of its parameters.
	text     []byte
	calledAs string
}

var asyncWord = regexp.MustCompile(`\basync[\s(]`)

func (s signature) isAsync() bool { return asyncWord.Match(s.text) }

// signaturesIn lists a file's functions by their qualified names.
func signaturesIn(file *outline.Outline) map[string]signature {
	found := map[string]signature{}
	file.Root.Walk(func(n, _ *outline.Node) {
		if n.Role != outline.Definition || n.Kind != "function" {
			return
		}
		end := max(n.Decl, n.NameAt)
		for depth := 0; end < n.CodeEnd; end++ {
			if file.Source[end] == '(' {
				depth++
			} else if file.Source[end] == ')' {
				if depth--; depth <= 0 {
					break
				}
			}
		}
		s := signature{file.Source[n.Decl:end], n.Name}
		if n.Qualified != n.Name {
			s.calledAs = file.Language.Self + n.Name
		}
		found[n.Qualified] = s
	})
	return found
}

// plainCalls counts a function's name before a parenthesis, on the lines that await nothing.
func plainCalls(file *outline.Outline, name string) (count int) {
	call := regexp.MustCompile(`(?:\A|[^\w.])` + regexp.QuoteMeta(name) + `\(`)
	for line := range bytes.Lines(file.Source) {
		if bytes.Contains(line, []byte(name)) && !hasWholeWord(line, "await") && call.Match(line) {
			count++
		}
	}
	return count
}
