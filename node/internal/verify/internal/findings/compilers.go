package findings

import (
	"regexp"
	"strings"
)

// Each has the file, the line and the message.
var diagnosticFormats = []*regexp.Regexp{
	regexp.MustCompile(`^(?:vet: )?([^\s:][^:]*\.\w+):(\d+)(?::\d+)?: (.+)$`), // go, gcc, javac, mypy, ruff
	regexp.MustCompile(`^(\S.*?)\((\d+),\d+\): (error TS\d+: .+)$`),           // tsc
	regexp.MustCompile(`^(\S.*?):(\d+):\d+ - (error TS\d+: .+)$`),             // tsc --pretty
	regexp.MustCompile(`^\[ERROR\] (.+\.\w+):\[(\d+),\d+\] (.+)$`),            // Maven
}

func (s Source) diagnostics(lines []string) []Finding {
	var found []Finding
	for _, line := range lines {
		for _, format := range diagnosticFormats {
			match := format.FindStringSubmatch(line)
			if match == nil || strings.HasPrefix(match[3], "note: ") || strings.HasPrefix(match[3], "in ") {
				continue
			}
			f := Finding{Message: strings.TrimPrefix(match[3], "error: ")}
			if rest, ok := strings.CutPrefix(f.Message, "warning: "); ok {
				f.Severity, f.Message = Warning, rest
			}
			if s.place(&f, match[1], match[2], "") {
				found = append(found, f)
			}
			break
		}
		if len(found) == MaxPerFormat {
			break
		}
	}
	return found
}

var (
	rustDiagnostic = regexp.MustCompile(`^(error|warning)(?:\[\w+\])?: (.+)$`)
	rustPlace      = regexp.MustCompile(`^\s*--> (.+):(\d+):\d+$`)
	rustHelp       = regexp.MustCompile(`\bhelp: (.+)$`)
	rustPanic      = regexp.MustCompile(`^thread '(.+?)' (?:\(\d+\) )?panicked at (.+):(\d+):\d+:$`)
)

func (s Source) cargo(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, rustDiagnostic) {
		f := Finding{Severity: part.heading[1], Message: part.heading[2]}
		at := firstMatch(part.body[:min(1, len(part.body))], rustPlace)
		if at == nil || !s.place(&f, at[1], at[2], "") {
			continue
		}
		if help := firstMatch(part.body, rustHelp); help != nil {
			f.Suggestion = help[1]
		}
		found = append(found, f)
	}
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

func firstMatch(lines []string, pattern *regexp.Regexp) []string {
	for _, line := range lines {
		if match := pattern.FindStringSubmatch(line); match != nil {
			return match
		}
	}
	return nil
}

// joinWhile joins the leading lines that belong, without their indentation.
func joinWhile(lines []string, belongs func(string) bool) string {
	var kept []string
	for _, line := range lines {
		if !belongs(line) {
			break
		}
		kept = append(kept, strings.TrimSpace(line))
	}
	return strings.TrimSpace(strings.Join(kept, "\n"))
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
