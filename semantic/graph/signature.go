package graph

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

func (d decl) params() string { return d.file.text(d.get().Params) }

func sameArity(a, b decl) bool {
	count := func(d decl) int {
		// Java lists no result for void, and may narrow it in an override.
		if d.file.family == java {
			return len(refs.ParseSignature(d.params()).Params)
		}
		return strings.Count(d.params(), "\n")
	}
	return count(a) == count(b)
}

var packageQualifier = regexp.MustCompile(`\w+\.`)

// bareType drops the packages from a type, which files may import under different names.
func bareType(text string) string {
	if strings.Contains(text, ".") {
		text = packageQualifier.ReplaceAllString(text, "")
	}
	return strings.ReplaceAll(text, "interface{}", "any")
}

func sameTypes(a, b decl) bool {
	return a.params() == b.params() || sameArity(a, b) && bareType(a.params()) == bareType(b.params())
}

// signatureFor returns the signature as a call sees it, without an implied first parameter.
func (d decl) signatureFor(onValue bool) refs.Signature {
	s := refs.ParseSignature(d.params())
	if implied := d.has(refs.Bound) || d.has(refs.Receiver) && onValue; implied && len(s.Params) > 0 && s.Params[0].Mode != refs.Variadic {
		s.Params = s.Params[1:]
	}
	return s
}

// misfit says why a call's arguments cannot be passed to a function. It is
// empty if they can, or if that is not known.
func misfit(d decl, u refs.Use, onValue bool, keywords ...string) string {
	if d.kind() != refs.Func || d.has(refs.AnyArgs) || u.Kind != refs.Call || u.Flags&(refs.Spread|refs.Guarded) != 0 {
		return ""
	}
	if u.Keywords != 0 && len(keywords) == 0 {
		return ""
	}
	args := int(u.Args)
	if d.file.family == golang && d.owner() != "" && !onValue { // T.Method takes its receiver first
		args--
	}
	var positions, required int
	var variadic, anyKeyword bool
	var unfilled string
	params := d.signatureFor(onValue).Params
	for _, p := range params {
		positional := p.Mode == refs.Required || p.Mode == refs.Optional
		filled := positional && positions < args || slices.Contains(keywords, p.Name)
		if !filled && unfilled == "" && (p.Mode == refs.Required || p.Mode == refs.KeywordRequired) {
			unfilled = cmp.Or(p.Name, p.Type)
		}
		if positional {
			positions++
		}
		if p.Mode == refs.Required {
			required++
		}
		variadic = variadic || p.Mode == refs.Variadic
		anyKeyword = anyKeyword || p.Mode == refs.KeywordVariadic
	}
	for _, keyword := range keywords {
		if !anyKeyword && !slices.ContainsFunc(params, func(p refs.Param) bool { return p.Name == keyword }) {
			return fmt.Sprintf("it has no parameter %s", keyword)
		}
	}
	switch {
	case args > positions && !variadic:
		return fmt.Sprintf("it takes %s and is given %d", arguments(positions), args)
	case unfilled != "" && len(keywords) == 0 && args < required:
		return fmt.Sprintf("it takes %s and is given %d", arguments(required), args)
	case unfilled != "":
		return fmt.Sprintf("it needs %s, which is not given", unfilled)
	}
	return ""
}

func arguments(n int) string {
	if n == 1 {
		return "1 argument"
	}
	return fmt.Sprintf("%d arguments", n)
}

// call is a resolved use, with the functions that it may run.
type call struct {
	*resolver
	file   *file
	use    refs.Use
	target value
	called value
}

func (r *resolver) call(f *file, u refs.Use) call {
	c := call{resolver: r, file: f, use: u, target: r.resolve(f, u)}
	if c.target.state == declared && u.Kind == refs.Call {
		c.called = r.constructors(c.target)
	}
	return c
}

// sure reports whether the use surely refers to something that exists.
func (c call) sure() bool { return c.target.found() && !c.target.uncertain }

func (c call) name() string { return c.file.text(c.file.Exprs[c.use.Expr].Name) }

func (c call) dangling() bool {
	return c.use.Flags&refs.Guarded == 0 && c.surelyMissing(c.target, c.name())
}

// fitting returns the functions that accept the arguments, or else why the first does not.
func (c call) fitting() (fit []decl, why string) {
	var keywords []string
	if c.use.Keywords != 0 {
		keywords = strings.Split(c.file.text(c.use.Keywords), ",")
	}
	if c.called.state != declared || c.file.Unreliable() {
		return nil, ""
	}
	for _, d := range c.called.decls {
		if reason := misfit(d, c.use, c.called.onValue, keywords...); reason == "" {
			fit = append(fit, d)
		} else if why == "" {
			why = reason
		}
	}
	if first := c.called.decls[0]; len(fit) > 0 || c.called.open || first.file.MayHide(first.name()) {
		why = ""
	}
	return fit, why
}

// unfit says why a use that was sound before cannot be made after, although its target still exists.
func unfit(before, after call) string {
	if !before.sure() || !after.sure() || before.target.state != declared || after.target.state != declared {
		return ""
	}
	if !before.hidden() && after.hidden() {
		return "it is now private"
	}
	if _, alreadyWrong := before.fitting(); alreadyWrong != "" {
		return ""
	}
	_, why := after.fitting()
	return why
}

// resigned is unfit, and also counts a change of the types that the call relies on.
func resigned(before, after call) string {
	if !before.sure() || !after.sure() {
		return ""
	}
	if why := unfit(before, after); why != "" {
		return why
	}
	was, _ := before.fitting()
	now, _ := after.fitting()
	plain := func(fit []decl) bool { return len(fit) == 1 && fit[0].kind() == refs.Func && !fit[0].has(refs.AnyArgs) }
	if len(was) == 1 && len(now) == 1 && was[0].isAsync() != now[0].isAsync() {
		if now[0].isAsync() {
			return "it is now async"
		}
		return "it is no longer async"
	}
	if !plain(was) || !plain(now) || after.called.open || was[0].params() == now[0].params() {
		return ""
	}
	return retyped(before, after, was[0], now[0])
}

var asyncWord = regexp.MustCompile(`\A[^{#]*\basync[\s(]`)

func (d decl) isAsync() bool {
	return d.kind() == refs.Func && d.place().index >= 0 && asyncWord.MatchString(d.place().outline().Signature)
}

// asyncChanged lists the functions of a file that another version has made async, or the reverse.
func asyncChanged(was, now *file) (changed []decl) {
	if now == nil || was.Table == now.Table {
		return nil
	}
	for i := range was.Decls {
		if d := (decl{was, i}); d.kind() == refs.Func {
			if same := now.named(d.owner(), d.name()); len(same) > 0 && !slices.ContainsFunc(same, func(other decl) bool { return other.isAsync() == d.isAsync() }) {
				changed = append(changed, d)
			}
		}
	}
	return changed
}

// hidden reports whether the target is private to code that the use is not part of.
func (c call) hidden() bool {
	return !slices.ContainsFunc(c.target.decls, func(d decl) bool {
		if d.place().index < 0 || d.file.Path == c.file.Path || !d.has(refs.Private) {
			return true
		}
		return d.file.family == rust && within(c.file.Path, c.rustChildDir(d.file)) &&
			c.nearestManifest(c.file.dir, "Cargo.toml") == c.nearestManifest(d.file.dir, "Cargo.toml")
	})
}

// retyped compares the parameters that a call fills, and the results that it uses.
func retyped(before, after call, was, now decl) string {
	old, current := was.signatureFor(before.called.onValue), now.signatureFor(after.called.onValue)
	family := now.file.family
	for i := range min(int(after.use.Args), len(old.Params), len(current.Params)) {
		from, to := old.Params[i], current.Params[i]
		moved := from.Name != to.Name && slices.ContainsFunc(current.Params, func(p refs.Param) bool { return p.Name == from.Name })
		if moved && from.Name != "" {
			return fmt.Sprintf("its parameter %d is now %s, not %s", i+1, to.Name, from.Name)
		}
		if family != python && after.incompatible(now.file, from.Type, to.Type, after.use.Flags&refs.Literals != 0) {
			return fmt.Sprintf("its parameter %d is now of type %s, not %s", i+1, to.Type, from.Type)
		}
	}
	if after.use.Flags&refs.Discarded != 0 || family == python || family == javascript && min(len(old.Results), len(current.Results)) == 0 {
		return ""
	}
	changed := len(old.Results) != len(current.Results) && len(old.Results) > 0
	for i := range min(len(old.Results), len(current.Results)) {
		changed = changed || after.incompatible(now.file, old.Results[i], current.Results[i], false)
	}
	if changed {
		return fmt.Sprintf("it now returns (%s), not (%s)", strings.Join(current.Results, ", "), strings.Join(old.Results, ", "))
	}
	return ""
}

var (
	numberTypes = setOf("int int8 int16 int32 int64 uint uint8 uint16 uint32 uint64 float32 float64 byte rune " +
		"i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64 short long float double Integer Long Double number")
	textTypes  = setOf("string String &str &String")
	truthTypes = setOf("bool boolean Boolean")
)

// incompatible reports whether no value of one type is a value of the other.
// A type that may be wider, such as an interface or a type parameter, never is.
func (r *resolver) incompatible(f *file, from, to string, literal bool) bool {
	if from = bareType(from); from == bareType(to) {
		return false
	}
	a, b := r.typeClass(f, from), r.typeClass(f, bareType(to))
	if a == "number" && b == "number" {
		return !literal && (f.family == golang || f.family == rust)
	}
	if a == "text" && b == "text" {
		return from == "String" || to == "String" // Rust's owned and borrowed strings
	}
	return a != b && a != "" && b != ""
}

// typeClass groups the types that may be assignable to each other. It is empty if that is not known.
func (r *resolver) typeClass(f *file, text string) string {
	switch {
	case numberTypes[text]:
		return "number"
	case textTypes[text]:
		return "text"
	case truthTypes[text]:
		return "truth"
	case strings.Contains(text, "|"):
		return ""
	case strings.HasPrefix(text, "[]") || strings.HasSuffix(text, "[]") || strings.HasPrefix(text, "List<") ||
		strings.HasPrefix(text, "Vec<") || strings.HasPrefix(text, "&[") || strings.HasPrefix(text, "&Vec<"):
		return "list"
	case strings.HasPrefix(text, "map["):
		return "map"
	case f.family == rust && (strings.HasPrefix(text, "Option<") || strings.HasPrefix(text, "Result<")):
		return text[:len("Option")]
	}
	name := strings.TrimLeft(text, "*&")
	if name == "" {
		return ""
	}
	v := f.family.rules().name(r, f, "", name, wantValue)
	switch {
	case v.state != declared || v.decls[0].kind() != refs.Type || v.decls[0].get().Type != 0:
		return ""
	case f.family == golang || f.family == rust && name == text:
		return "struct " + text
	case f.family == rust:
		return ""
	}
	return "class" // which may be a base of the other
}
