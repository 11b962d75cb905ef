package mcp

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxResult bounds every result, in bytes of JSON. Codex cuts the middle out of one that is over 10,000 tokens,
// at four such bytes each, and a file would then count as read that was not.
const maxResult = 36 << 10

// fit returns how many bytes of text take at most limit in a JSON string. It ends on a character's boundary.
func fit(text string, limit int) int {
	for i, r := range text {
		switch {
		case strings.ContainsRune("\"\\\n\r\t", r):
			limit -= len(`\n`)
		case r < ' ':
			limit -= len(`\u0000`)
		default:
			limit -= utf8.RuneLen(r)
		}
		if limit < 0 {
			return i
		}
	}
	return len(text)
}

// clipResult keeps the last line, which says what to do next.
func clipResult(text string) string {
	const room = 500
	if fit(text, maxResult) == len(text) {
		return text
	}
	end := max(strings.LastIndexByte(strings.TrimSuffix(text, "\n"), '\n'), 0)
	if fit(text[end:], room) < len(text)-end {
		end = len(text)
	}
	return clip(text[:end], maxResult-2*room) + text[end:]
}

// clip cuts text to a size in JSON, and says so.
func clip(text string, limit int) string {
	end := fit(text, limit)
	if end == len(text) {
		return text
	}
	return text[:end] + fmt.Sprintf("\n[%d more bytes left out]", len(text)-end)
}

// report builds a result line by line.
type report struct{ strings.Builder }

func (r *report) add(format string, args ...any) { fmt.Fprintf(r, format+"\n", args...) }

// list adds a line for each of the first items, and counts the rest.
func list[T any](r *report, items []T, most int, line func(T) string) {
	for _, item := range items[:min(len(items), most)] {
		r.add("%s", line(item))
	}
	if len(items) > most {
		r.add("[%d more]", len(items)-most)
	}
}

// refusal is a report that the call did not do what was asked.
func (r *report) refusal() (string, error) { return "", errors.New(r.String()) }
