package findings

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// placeAtLast is for Python, which prints the innermost frame last.
func (s Source) placeAtLast(f *Finding, lines []string, frame *regexp.Regexp) {
	for i := len(lines) - 1; i >= 0; i-- {
		if s.placeAtFirst(f, lines[i:i+1], frame) {
			return
		}
	}
}

var (
	pytestHeading = regexp.MustCompile(`^_+ (?:ERROR (?:at \w+ of|collecting) )?(\S*[^_\s].*?) _+$`)
	pytestFrame   = regexp.MustCompile(`^(\S.*?\.py):(\d+): `)
	pytestBar     = regexp.MustCompile(`^=+ (.+) =+$`)
	pytestSummary = regexp.MustCompile(`^(?:FAILED|ERROR) (\S+?\.\w+)::(.+?)(?: - (.+))?$`)
	pytestEnd     = regexp.MustCompile(`^\d+ (?:failed|errors?|passed)\b`)
	pythonHeading = regexp.MustCompile(`^(?:FAIL|ERROR): (\S+) \(|^\*\*\* Error compiling`)
	pythonFrame   = regexp.MustCompile(`^\s*File "(.+)", line (\d+)`)
	pythonError   = regexp.MustCompile(`^(?:Sorry: )?([\w.]*(?:Error|Exception)\b.*)$`)
)

func (s Source) pytest(lines []string) []Finding {
	var found []Finding
	explained := map[string]bool{}
	for _, part := range sections(lines, pytestHeading) {
		if end := slices.IndexFunc(part.body, endsTraceback); end >= 0 {
			part.body = part.body[:end]
		}
		var explanation []string
		for _, line := range part.body {
			if text, ok := strings.CutPrefix(line, "E  "); ok {
				explanation = append(explanation, strings.TrimSpace(text))
			}
		}
		if len(explanation) > 0 {
			f := Finding{Symbol: part.heading[1], Message: strings.Join(explanation, "\n")}
			s.placeAtLast(&f, part.body, pytestFrame)
			found, explained[f.Symbol] = append(found, f), true
		}
	}
	// The summary names every failure, whatever style the tracebacks have.
	for _, part := range sections(lines, pytestSummary) {
		name, parameters, _ := strings.Cut(part.heading[2], "[")
		f := Finding{Symbol: strings.ReplaceAll(name, "::", "."), Message: cmp.Or(part.heading[3], "the test failed")}
		if parameters != "" {
			f.Symbol += "[" + parameters
		}
		if !explained[f.Symbol] {
			s.place(&f, part.heading[1], "", "")
			found = append(found, f)
		}
	}
	return found
}

func endsTraceback(line string) bool {
	return strings.HasPrefix(line, "---") && strings.Contains(line, "- Captured ") || pytestBar.MatchString(line)
}

// withoutPytestReports leaves out tracebacks and what tests printed, whose lines look like a compiler's.
func withoutPytestReports(lines []string) []string {
	inReport := false
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		if bar := pytestBar.FindStringSubmatch(line); bar != nil {
			inReport = bar[1] == "FAILURES" || bar[1] == "ERRORS"
		} else if pytestEnd.MatchString(line) {
			inReport = false
		}
		return inReport
	})
}

// pythonTracebacks reads unittest and compileall.
func (s Source) pythonTracebacks(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, pythonHeading) {
		f := Finding{Symbol: part.heading[1]}
		for _, line := range part.body {
			if match := pythonError.FindStringSubmatch(line); match != nil {
				f.Message = match[1]
			}
		}
		if f.Message != "" {
			s.placeAtLast(&f, part.body, pythonFrame)
			found = append(found, f)
		}
	}
	return found
}
