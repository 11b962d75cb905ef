package findings

import (
	"regexp"
	"slices"
	"strings"
)

// Each has the file, the line and the message.
var diagnosticFormats = []*regexp.Regexp{
	regexp.MustCompile(`^(?:vet: )?([^\s:][^:]*\.\w+):(\d+)(?::\d+)?: (.+)$`),                     // go, gcc, clang, javac, mypy, flake8
	regexp.MustCompile(`^(\S.*?)\((\d+),\d+\): (error TS\d+: .+)$`),                               // tsc
	regexp.MustCompile(`^(\S.*?):(\d+):\d+ - (error TS\d+: .+)$`),                                 // tsc --pretty
	regexp.MustCompile(`^\[ERROR\] (.+\.\w+):\[(\d+),\d+\] (.+)$`),                                // Maven
	regexp.MustCompile(`^(?:[ew]:|\[ERROR\]) (.+?\.kts?):(?: \()?(\d+)(?::\d+:?|, \d+\):) (.+)$`), // Kotlin, in Gradle or Maven
	regexp.MustCompile(`^\S+: (\S+\.\w+):(\d+): (.+: Assertion .+ failed\.)$`),                    // C's assert
}

var (
	javacSymbol = regexp.MustCompile(`^\s+symbol:\s+(.+)$`)
	mypyCode    = regexp.MustCompile(`\[[a-z-]+\]$`)
)

func (s Source) diagnostics(lines []string) []Finding {
	var found []Finding
	for i, line := range lines {
		match := matchAny(line, diagnosticFormats)
		if match == nil || strings.HasPrefix(match[3], "note:") || strings.HasPrefix(match[3], "  ") {
			continue // it belongs to another
		}
		message := completed(match[1], match[3], lines[i+1:min(i+6, len(lines))])
		f := Finding{Message: strings.TrimPrefix(strings.TrimPrefix(message, "fatal "), "error: ")}
		if rest, ok := strings.CutPrefix(f.Message, "warning: "); ok || strings.HasPrefix(line, "w: ") {
			f.Severity, f.Message = Warning, rest
		}
		if !strings.HasPrefix(message, "in ") && s.place(&f, match[1], match[2], "") {
			if found = append(found, f); len(found) == MaxPerFormat {
				break
			}
		}
	}
	return found
}

func matchAny(line string, patterns []*regexp.Regexp) []string {
	for _, pattern := range patterns {
		if match := pattern.FindStringSubmatch(line); match != nil {
			return match
		}
	}
	return nil
}

// completed adds the part of a message that a tool put on the next lines.
func completed(file, message string, next []string) string {
	if strings.HasSuffix(message, "cannot find symbol") {
		if symbol := firstMatch(next[:min(3, len(next))], javacSymbol); symbol != nil {
			return message + ": " + symbol[1]
		}
	}
	// Where mypy --pretty wraps depends on the line's number.
	if strings.Contains(file, ".py") && strings.HasPrefix(message, "error:") && !mypyCode.MatchString(message) {
		for i, line := range next {
			if indentOf(line) > 0 || matchAny(line, diagnosticFormats) != nil {
				break
			}
			if mypyCode.MatchString(line) {
				return message + " " + strings.Join(next[:i+1], " ")
			}
		}
	}
	return message
}

var (
	arrow          = regexp.MustCompile(`^\s*--> (.+):(\d+):\d+$`)
	rustDiagnostic = regexp.MustCompile(`^(error|warning|note|help|info)(?:\[[\w*-]+\])*: (.+)$`)
	help           = regexp.MustCompile(`\bhelp: (.+)$`)
)

// annotated reads rustc and Ruff, which put an arrow to the place under each message.
func (s Source) annotated(lines []string) []Finding {
	const maxBody = 100
	var found []Finding
	for i := 1; i < len(lines) && len(found) < MaxPerFormat; i++ {
		at, heading := arrow.FindStringSubmatch(lines[i]), lines[i-1]
		if at == nil || heading == "" || indentOf(heading) > 0 {
			continue
		}
		f := Finding{Severity: Error, Message: heading}
		if match := rustDiagnostic.FindStringSubmatch(heading); match != nil {
			f.Severity, f.Message = match[1], match[2]
		}
		if f.Severity != Error && f.Severity != Warning || !s.place(&f, at[1], at[2], "") {
			continue
		}
		body := lines[i:min(i+maxBody, len(lines))]
		if end := slices.Index(body, ""); end >= 0 {
			body = body[:end]
		}
		if match := firstMatch(body, help); match != nil {
			f.Suggestion = match[1]
		}
		found = append(found, f)
	}
	return found
}
