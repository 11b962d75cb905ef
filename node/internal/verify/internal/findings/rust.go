package findings

import (
	"regexp"
	"strings"
)

var rustPanic = regexp.MustCompile(`^thread '(.+?)' (?:\(\d+\) )?panicked at (.+):(\d+):\d+:$`)

func (s Source) rustTests(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, rustPanic) {
		f := Finding{Symbol: part.heading[1]}
		f.Message = joinWhile(part.body, func(line string) bool {
			return line != "" && !strings.HasPrefix(line, "note: ") && line != "stack backtrace:"
		})
		s.place(&f, part.heading[2], part.heading[3], "")
		found = append(found, f)
	}
	return found
}
