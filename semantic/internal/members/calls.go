package members

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// optionalParameter is the family of parameters that a caller may name, pass by position, or leave out.
const optionalParameter = "optional parameter"

// parametersOf lists the names that a call's positions stand for. It is nil unless one function has that name.
func (r *reader) parametersOf(function string) []string {
	if len(r.signatures[function]) != 1 {
		return nil
	}
	var names []string
	for _, n := range r.signatures[function][0].Nodes {
		switch e := r.entries[n]; {
		case e == nil || r.is(e.tokens.start, "/") || len(names) == 0 && (n.Name == "self" || n.Name == "cls"):
		case r.is(e.tokens.start, "*"):
			return names
		default:
			names = append(names, n.Name)
		}
	}
	return names
}

// positional counts the arguments that a call passes without a name.
func (r *reader) positional(call *outline.List) int {
	count := 0
	for _, n := range call.Nodes {
		if r.entries[n] != nil && n.Key == "" {
			count++
		}
	}
	return count
}

// passedByPosition reports whether a call in the file reaches a parameter without naming it.
func (r *reader) passedByPosition(parameter *entry) bool {
	function := parameter.in.callee
	at := slices.Index(r.parametersOf(function), parameter.Name)
	return at >= 0 && slices.ContainsFunc(r.calls[function], func(call *outline.List) bool { return r.positional(call) > at })
}

// CallFault says what is wrong with the parameters and arguments of a merged file, and with neither side's.
// It returns "" if nothing is.
func (f *File) CallFault(base, ours, theirs *File) string {
	if late := f.latePositionals(); len(late) > 0 && len(late) > len(ours.latePositionals())+len(theirs.latePositionals()) {
		return "the two changes together put a positional member after a named or optional one, in " + slices.Max(late)
	}
	return cmp.Or(f.ShiftedArgument(base, ours, theirs), f.outdatedCall(base, ours, theirs), f.lostTuple(base, ours, theirs))
}

// lostTuple describes a tuple of Python from which both sides took elements, until one was left without a comma.
func (f *File) lostTuple(base, ours, theirs *File) string {
	if f.Language.Name != "python" {
		return ""
	}
	var tuples, groups int // beyond what the two changes add up to
	for file, sign := range map[*File]int{f: 1, base: 1, ours: -1, theirs: -1} {
		with, without := file.lists().parentheses()
		tuples, groups = tuples+sign*with, groups+sign*without
	}
	if tuples < 0 && groups > 0 {
		return "the two changes together leave one element of a tuple, without the comma that makes it one"
	}
	return ""
}

// parentheses counts the pairs that make a value of their own, by whether they hold a comma.
func (r *reader) parentheses() (with, without int) {
	for open, t := range r.tokens {
		isCall := !t.startsLine && (r.is(open-1, ")", "]") || r.isWord(open-1) && !r.is(open-1, "in", "return", "yield", "else", "or", "and"))
		if !r.is(open, "(") || isCall || t.closer <= open+1 {
			continue
		}
		at := open + 1
		for at < t.closer && !r.is(at, ",") {
			at = r.after(at)
		}
		if at < t.closer {
			with++
		} else {
			without++
		}
	}
	return with, without
}

// outdatedCall describes a call that one side gave a further argument wherever it stood, and that the other copied without it.
func (f *File) outdatedCall(base, ours, theirs *File) string {
	for _, function := range slices.Sorted(maps.Keys(f.lists().calls)) {
		old := base.callsOf(function)
		for _, side := range []*File{ours, theirs} {
			kept := side.callsOf(function)
			var extended []string
			for _, call := range f.lists().calls[function] {
				text := string(f.Source[call.Open:call.Close])
				if !old[text] || kept[text] || len(call.Nodes) == 0 {
					continue
				}
				if extended == nil {
					extended = slices.Sorted(maps.Keys(kept))
				}
				longer := strings.TrimSuffix(text, ")") + ","
				if at, _ := slices.BinarySearch(extended, longer); at < len(extended) && strings.HasPrefix(extended[at], longer) {
					return fmt.Sprintf("one side added an argument to %s%.60s, and the other copied that call without it", function, text)
				}
			}
		}
	}
	return ""
}

// latePositionals names the functions of Python with a parameter or an argument that must come earlier. Its grammar takes those.
func (f *File) latePositionals() []string {
	if f.Language.Name != "python" {
		return nil
	}
	r := f.lists()
	var functions []string
	for _, index := range []map[string][]*outline.List{r.signatures, r.calls} {
		for function, lists := range index {
			for _, list := range lists {
				if r.hasLatePositional(list) {
					functions = append(functions, function)
				}
			}
		}
	}
	return functions
}

func (r *reader) hasLatePositional(list *outline.List) bool {
	named := false
	for _, n := range list.Nodes {
		switch e := r.entries[n]; {
		case e == nil || r.is(e.tokens.start, "/"):
		case r.is(e.tokens.start, "*"):
			return false
		case named && n.Family == "":
			return true
		default:
			named = n.Family != ""
		}
	}
	return false
}

// ShiftedArgument describes a call that one side wrote, and that in the merged file passes an argument to another
// parameter than it did on that side.
func (f *File) ShiftedArgument(base, ours, theirs *File) string {
	merged := f.lists()
	for _, function := range slices.Sorted(maps.Keys(merged.signatures)) {
		now := merged.parametersOf(function)
		if now == nil || len(merged.calls[function]) == 0 {
			continue
		}
		for _, side := range []*File{ours, theirs} {
			meant := side.lists().parametersOf(function)
			if slices.Equal(meant, now) {
				continue
			}
			written, old := side.callsOf(function), base.callsOf(function)
			for _, call := range merged.calls[function] {
				if text := string(f.Source[call.Open:call.Close]); !written[text] || old[text] {
					continue
				}
				if merged.positional(call) > len(meant) && !side.isVariadic(function) { // it calls another function of that name
					continue
				}
				for i, name := range meant[:min(len(meant), merged.positional(call))] {
					if at := slices.Index(now, name); name != "" && at >= 0 && at != i {
						return fmt.Sprintf("one side passes %s to %s by position, and the other's parameters move it", name, function)
					}
				}
			}
		}
	}
	return ""
}

func (f *File) isVariadic(function string) bool {
	return slices.ContainsFunc(f.lists().signatures[function], func(list *outline.List) bool {
		text := string(f.Source[list.Open:list.Close])
		return strings.Contains(text, "*") || strings.Contains(text, "...") || strings.Contains(text, "vararg ") || strings.Contains(text, "params ")
	})
}

func (f *File) callsOf(function string) map[string]bool {
	texts := map[string]bool{}
	for _, call := range f.lists().calls[function] {
		texts[string(f.Source[call.Open:call.Close])] = true
	}
	return texts
}

// Parameters lists the parameters of the function in a span.
func (f *File) Parameters(span outline.Span) []string {
	var names []string
	for _, list := range f.Within(span) {
		for _, n := range list.Nodes {
			if e := f.lists().entries[n]; e != nil && e.in.place == parameters {
				names = append(names, n.Name)
			}
		}
	}
	return names
}
