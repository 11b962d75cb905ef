package findings

import (
	"regexp"
	"slices"
	"strings"
)

var (
	goFailure = regexp.MustCompile(`^\s*--- FAIL: (\S+)|^panic: (test timed out.*)$`)
	goLog     = regexp.MustCompile(`^\s+(\S.*?\.go):(\d+): ?(.*)$`)
	goPanic   = regexp.MustCompile(`^panic: (.*)$`)
	goFrame   = regexp.MustCompile(`^\t(.+\.go):(\d+)`)
	goRunning = regexp.MustCompile(`^\t\t(\S+) \(`)
	goPackage = regexp.MustCompile(`^(?:FAIL|ok  )\t(\S+)`)
	goVerbose = regexp.MustCompile(`^=== (?:RUN|CONT|NAME) +(\S+)|^\s*--- [A-Z]+: `)
)

// goTests reads package by package: a log names its file without the folder, and the package's name comes last.
func (s Source) goTests(lines []string) []Finding {
	var found []Finding
	start := 0
	for i, line := range lines {
		if match := goPackage.FindStringSubmatch(line); match != nil && len(found) < MaxPerFormat {
			found = append(found, s.goPackageTests(lines[start:i], match[1])...)
			start = i
		}
	}
	return append(found, s.goPackageTests(lines[start:], "")...)
}

// goVerboseLogs returns what each test logged under -v, which prints that before the verdict.
func goVerboseLogs(lines []string) map[string][]string {
	logs, test := map[string][]string{}, ""
	for _, line := range lines {
		if match := goVerbose.FindStringSubmatch(line); match != nil {
			test = match[1]
		} else if test != "" {
			logs[test] = append(logs[test], line)
		}
	}
	return logs
}

func (s Source) goPackageTests(lines []string, pkg string) []Finding {
	var found []Finding
	parts, verbose := sections(lines, goFailure), goVerboseLogs(lines)
	for i, part := range parts {
		f := Finding{Symbol: part.heading[1], Message: part.heading[2]}
		body := part.body
		if next := slices.IndexFunc(body, func(line string) bool { return strings.HasPrefix(line, "=== RUN") }); next >= 0 {
			body = body[:next]
		}
		if crash := firstMatch(body, goPanic); crash != nil {
			f.Message = "panic: " + crash[1]
		}
		if running := firstMatch(body, goRunning); running != nil && f.Symbol == "" {
			f.Symbol = running[1]
		}
		if f.Message != "" {
			s.placeAtFirst(&f, body, goFrame)
			found = append(found, f)
			continue
		}
		if len(verbose) > 0 {
			body = verbose[f.Symbol]
		}
		logs := s.goLogs(f.Symbol, body, pkg)
		hasSubtest := i+1 < len(parts) && strings.HasPrefix(parts[i+1].heading[1], f.Symbol+"/")
		if len(logs) == 0 && !hasSubtest {
			f.Message = "the test failed"
			logs = append(logs, f)
		}
		found = append(found, logs...)
	}
	return found
}

func (s Source) goLogs(test string, body []string, pkg string) []Finding {
	const maxPerTest = 5
	var found []Finding
	for _, entry := range sections(body, goLog) {
		rest := joinWhile(entry.body, func(line string) bool { return indentOf(line) > indentOf(entry.heading[0]) })
		f := Finding{Symbol: test, Message: strings.TrimSpace(entry.heading[3] + "\n" + rest)}
		s.place(&f, entry.heading[1], entry.heading[2], pkg)
		if found = append(found, f); len(found) == maxPerTest {
			break
		}
	}
	return found
}
