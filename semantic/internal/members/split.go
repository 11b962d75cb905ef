package members

import "bytes"

// extent is a half-open range of tokens.
type extent struct{ start, end int }

// split cuts a range wherever begins says that a token starts another entry, given the entry so far. It looks
// neither into brackets nor at comments.
func (r *reader) split(all extent, begins func(current extent, next int) bool) []extent {
	var parts []extent
	for i := all.start; i < all.end; i = r.after(i) {
		switch last := len(parts) - 1; {
		case r.tokens[i].kind == comment:
		case last < 0 || begins(parts[last], i):
			parts = append(parts, extent{i, r.after(i)})
		default:
			parts[last].end = r.after(i)
		}
	}
	return parts
}

// separated gives what stands between the separators of a range.
func (r *reader) separated(all extent, separator string) []extent {
	parts := r.split(all, func(current extent, next int) bool { return r.is(next, separator) || r.is(current.end-1, separator) })
	kept := parts[:0]
	for _, p := range parts {
		if !r.is(p.start, separator) {
			kept = append(kept, p)
		}
	}
	return kept
}

// spaced gives the entries of a range that only spaces separate, such as props.
func (r *reader) spaced(all extent) []extent {
	return r.split(all, func(current extent, next int) bool {
		return !r.joined(next) && !r.is(next, "=") && !r.is(current.end-1, "=")
	})
}

// statements cuts a block. A statement goes on while its lines are deeper than its first, which holds for
// nearly all code, whatever its language. With arms, a comma ends one.
func (r *reader) statements(all extent, arms bool) []extent {
	oneLine := all.start < all.end && !r.tokens[all.start].startsLine
	code := -1 // where the current statement goes on after its attributes
	return r.split(all, func(current extent, next int) bool {
		last, t := current.end-1, r.tokens[next]
		if code < current.start {
			code = r.skipAttributes(extent{current.start, all.end})
		}
		switch {
		case r.is(last, ";") && (oneLine || r.dialect.ending == atSemicolon), arms && oneLine && r.is(last, ","):
			return true
		case !t.startsLine || r.dialect.ending == atSemicolon || r.is(last, `\`) || next <= code:
			return false
		case r.dialect.ending == atLine:
			return true
		case t.indent > r.tokens[current.start].indent, r.dialect.endsWithTag && bytes.HasPrefix(r.text(next), []byte("</")):
			return false
		case r.is(last, ","):
			code = r.skipAttributes(extent{next, all.end})
			return arms
		}
		return !r.dialect.code || !r.is(last, "=", ".", ":", "&&", "||", "=>", "->", "+") && !r.continues(next)
	})
}

func (r *reader) continues(i int) bool {
	if r.is(i, "else") && r.is(i+1, "->") { // a branch of Kotlin's when
		return false
	}
	return r.is(i, "{", ".", "?", ":", "&&", "||", "|", "else", "elif", "elsif", "except", "catch", "finally", "rescue", "ensure", "where") ||
		r.dialect.endsWithEnd && r.is(i, "end") || r.dialect.markup && r.is(i, ">", "/")
}

// attributeEnd is the token after the decorator or annotation at an index, or that index.
func (r *reader) attributeEnd(i, end int) int {
	switch marker := r.dialect.attribute; {
	case i+1 >= end || marker == "" || !r.is(i, marker):
		return i
	case marker == "[":
		return r.after(i)
	case marker == "#" && r.is(i+1, "["):
		return r.after(i + 1)
	case marker == "#":
		return i
	}
	i++
	for i < end && r.joined(i) && (r.isWord(i) || r.is(i, ".", "(")) {
		i = r.after(i)
	}
	return i
}

func (r *reader) attributes(all extent) []extent {
	var found []extent
	for i := all.start; i < all.end; {
		if r.tokens[i].kind == comment {
			i++
			continue
		}
		end := r.attributeEnd(i, all.end)
		if end == i {
			break
		}
		found, i = append(found, extent{i, end}), end
	}
	return found
}

// skipAttributes is the first token of an entry's own code.
func (r *reader) skipAttributes(all extent) int {
	found := r.attributes(all)
	if len(found) == 0 {
		return all.start
	}
	i := found[len(found)-1].end
	for i < all.end && r.tokens[i].kind == comment {
		i++
	}
	return i
}

// sections cuts TOML or INI into its first keys and its tables. What belongs to an element of an array of
// tables, such as [server.tls] after [[server]], stays with that element.
func (r *reader) sections(all extent) []extent {
	var parts []extent
	var within []byte // the name of the current element and a dot
	inTable := false
	for _, s := range r.headersAndKeys(all) {
		name, isHeader := r.sectionName(s.start)
		if isHeader && (within == nil || !bytes.HasPrefix(name, within)) {
			if inTable, within = true, nil; bytes.HasPrefix(r.src[r.tokens[s.start].Start:], []byte("[[")) {
				within = append(bytes.Clone(name), '.')
			}
		} else if inTable {
			parts[len(parts)-1].end = s.end
			continue
		}
		parts = append(parts, s)
	}
	return parts
}

// headersAndKeys is statements, in which a header ends with its line even if the keys are indented.
func (r *reader) headersAndKeys(all extent) []extent {
	return r.split(all, func(current extent, next int) bool {
		_, isHeader := r.sectionName(current.start)
		t := r.tokens[next]
		return t.startsLine && (isHeader || r.dialect.ending == atLine || t.indent <= r.tokens[current.start].indent)
	})
}

func (r *reader) sectionName(i int) (name []byte, ok bool) {
	rest := r.src[r.tokens[i].Start:]
	if rest[0] != '[' {
		return nil, false
	}
	name, _, ok = bytes.Cut(rest[:min(len(rest), maxHead)], []byte("]"))
	return bytes.Trim(name, "[ \t"), ok
}
