package findings

import (
	"regexp"
	"strings"
)

var (
	eslintFile    = regexp.MustCompile(`^[^\s:>].*\.\w+$`)
	eslintProblem = regexp.MustCompile(`^\s+(\d+):\d+\s+(error|warning)\s+(.+?)(?:\s{2,}(\S+))?\s*$`)
)

// eslint prints a file's name, and then its problems in columns.
func (s Source) eslint(lines []string) []Finding {
	var found []Finding
	file := ""
	for _, line := range lines {
		match := eslintProblem.FindStringSubmatch(line)
		if match == nil && eslintFile.MatchString(line) {
			file = line
		}
		if match == nil || file == "" {
			continue
		}
		f := Finding{Severity: match[2], Message: match[3]}
		if rule := match[4]; rule != "" {
			f.Message += " (" + rule + ")"
		}
		if s.place(&f, file, match[1], "") {
			if found = append(found, f); len(found) == MaxPerFormat {
				break
			}
		}
	}
	return found
}

var (
	biomeHeading = regexp.MustCompile(`^(\S.*?\.\w+)(?::(\d+):\d+)? (\S+)(?: +FIXABLE)? +━+$`)
	biomeMessage = regexp.MustCompile(`^  ([×✖!⚠iℹ]) (.+)$`)
)

func (s Source) biome(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, biomeHeading) {
		said := firstMatch(part.body, biomeMessage)
		if said == nil {
			continue
		}
		f := Finding{Message: said[2] + " (" + part.heading[3] + ")"}
		switch said[1] {
		case "!", "⚠":
			f.Severity = Warning
		case "i", "ℹ":
			f.Severity = Info
		}
		if part.heading[3] == "format" {
			f.Message = unformatted
		}
		if s.place(&f, part.heading[1], part.heading[2], "") {
			found = append(found, f)
		}
	}
	return found
}

const unformatted = "the file is not formatted"

var (
	wouldReformat = regexp.MustCompile(`^(?:\[warn\]|[Ww]ould reformat:?) (.+\.\w+)$`) // Prettier; Black and Ruff
	prettierError = regexp.MustCompile(`^\[error\] (.+?\.\w+): (.+) \((\d+):\d+\)$`)
)

func (s Source) formatters(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, wouldReformat) {
		if f := (Finding{Message: unformatted}); s.place(&f, part.heading[1], "", "") {
			found = append(found, f)
		}
	}
	for _, part := range sections(lines, prettierError) {
		if f := (Finding{Message: part.heading[2]}); s.place(&f, part.heading[1], part.heading[3], "") {
			found = append(found, f)
		}
	}
	return found
}

var (
	lineInWords = regexp.MustCompile(`,? (?:on|at|from|in) lines? \d+(?:,? col(?:umn)? \d+)?`)
	lineOfFile  = regexp.MustCompile(`(\w\.[a-zA-Z]+):\d+(?::\d+)?`)
)

// steady takes out of a message what changes when code above it does, so that a finding can be known again.
func steady(message string) string {
	message = lineOfFile.ReplaceAllString(lineInWords.ReplaceAllString(message, ""), "$1")
	return strings.Join(strings.Fields(strings.Replace(message, "[*] ", "", 1)), " ") // Ruff's mark of a fix
}
