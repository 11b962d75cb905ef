package members

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// maxHead is how many bytes a rule sees, of an entry's start and of what precedes its list.
const maxHead = 200

// rule describes one kind of member. The first rule that fits an entry gives it its identity.
type rule struct {
	// what names the kind, in messages. Members of one kind are one family.
	what string
	in   place
	// head must match the end of what precedes the list, and entry the start of the entry. Their groups are the
	// member's identity. Without any, it is known by its whole text.
	head, entry string
	// each finds several identities in the last group, as in `case 1, 2:`.
	each string
	// fields makes the member a record, known by the first of these fields that it has.
	fields string
	// spelling evens out the ways to write one identity.
	spelling func(string) string
	when     func(*reader, *entry) bool

	order order
	// family is for kinds whose members mix freely with those of another.
	family string
	reach  reach
	// also says that the rule only adds a claim, and that later rules are tried.
	also bool
	// container says how a member of a file without symbols is merged.
	container container
	lead      int

	headPattern, entryPattern, eachPattern *regexp.Regexp
}

type order uint8

const (
	positional order = iota // its position has a meaning
	free                    // it has none among members of the same family
	unordered               // it has none at all
	sorted                  // and tools keep such members sorted
)

// reach says where no two members may have one identity.
type reach uint8

const (
	ownList     reach = iota
	outerList         // that of the entry whose attribute or argument this is
	ownBlock          // the nearest block, however deep the member is in a statement
	ownFunction       // all the blocks of a function, as with the variables of Python
	anywhere
	nowhere
)

type container uint8

const (
	leaf     container = iota
	closed             // member by member, but two that both sides add cannot be joined
	joinable           // it is only the sum of its members
)

func (rule *rule) kind() string {
	if rule.what == "declaration" {
		return "function"
	}
	return "key"
}

// fragments are what patterns may use besides the syntax of package regexp.
var fragments = strings.NewReplacer(
	"STRING", "(?:\"[^\"\\n]*\"|'[^'\\n]*'|`[^`\\n]*`)",
	"QUOTE", "[\"'`]",
	"NAME", `[\pL_$][\pL\w$]*`,
)

func compile(prefix, pattern, suffix string) *regexp.Regexp {
	if pattern == "" {
		return nil
	}
	return regexp.MustCompile(prefix + "(?:" + fragments.Replace(pattern) + ")" + suffix)
}

func (rule *rule) compile() {
	rule.headPattern, rule.entryPattern, rule.eachPattern = compile("", rule.head, `\s*\z`), compile(`\A`, rule.entry, ""), compile("", rule.each, "")
}

// code is the start of an entry's own text.
func (r *reader) code(e *entry) []byte {
	start := r.tokens[e.tokens.start].Start
	return r.src[start:min(r.tokens[e.tokens.end-1].End, start+maxHead)]
}

// identify applies the language's rules to an entry, whose inner lists have been read.
func (r *reader) identify(e *entry) {
	code := r.code(e)
	for _, rule := range r.dialect.rules {
		if rule.in&e.in.place == 0 {
			continue
		}
		groups, ok := r.fit(rule, e, code)
		if !ok {
			continue
		}
		name := identity(groups)
		id := name
		if rule.fields != "" {
			id = r.field(e, rule.fields)
			if e.Fixed = id != ""; e.Fixed && name != "" && name != rule.what {
				id = name + " " + id
			}
		}
		if rule.spelling != nil {
			id = rule.spelling(id)
		}
		r.claim(rule, e, id, groups)
		if rule.also {
			continue
		}
		e.rule, e.Name, e.Lead = rule, cmp.Or(name, id), rule.lead
		if id != "" {
			e.Key = rule.what + " " + id
		}
		if e.Repeatable = id == ""; rule.order != positional {
			e.Role, e.Family = outline.Item, cmp.Or(rule.family, rule.what)
		}
		e.Ordered, e.Sorted = rule.order < unordered, rule.order == sorted
		return
	}
}

// fit returns the groups of a rule's patterns, if the rule holds for an entry.
func (r *reader) fit(rule *rule, e *entry, code []byte) (groups [][]byte, ok bool) {
	var own [][]byte
	if rule.entryPattern != nil {
		if own = rule.entryPattern.FindSubmatch(code); own == nil {
			return nil, false
		}
		own = own[1:]
	}
	if rule.headPattern != nil {
		head := r.head(rule, e.in)
		if head == nil {
			return nil, false
		}
		own = slices.Concat(head[1:], own)
	}
	return own, rule.when == nil || rule.when(r, e)
}

func (r *reader) head(of *rule, s *site) [][]byte {
	match, tried := s.heads[of]
	if !tried {
		if s.heads == nil {
			s.heads = map[*rule][][]byte{}
		}
		match = of.headPattern.FindSubmatch(slices.Concat(r.section, r.src[max(0, s.list.Open-maxHead):s.list.Open]))
		s.heads[of] = match
	}
	return match
}

// identity joins groups without their quotes, and with single spaces.
func identity(groups [][]byte) string {
	var words []string
	for _, group := range groups {
		words = append(words, strings.Fields(unquoted.Replace(string(group)))...)
	}
	return strings.Join(words, " ")
}

var unquoted = strings.NewReplacer(`"`, "", "'", "", "`", "")

// field is the value of the first of some fields that a record has, or "".
func (r *reader) field(record *entry, names string) string {
	if len(record.Inner) == 0 {
		return ""
	}
	for name := range strings.FieldsSeq(names) {
		for _, n := range record.Inner[0].Nodes {
			if e := r.entries[n]; e != nil && strings.EqualFold(n.Name, name) && len(n.Inner) == 0 {
				if at := bytes.IndexAny(r.code(e), ":="); at >= 0 {
					return identity([][]byte{bytes.TrimRight(r.code(e)[at+1:], ",;")})
				}
			}
		}
	}
	return ""
}
