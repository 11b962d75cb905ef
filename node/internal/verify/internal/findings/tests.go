package findings

import (
	"cmp"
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
	goPackage = regexp.MustCompile(`^FAIL\t(\S+)`)
)

func (s Source) goTests(lines []string) []Finding {
	var found []Finding
	parts := sections(lines, goFailure)
	for i, part := range parts {
		f := Finding{Symbol: part.heading[1], Message: part.heading[2]}
		body := part.body
		for n, line := range body {
			if goPackage.MatchString(line) {
				body = body[:n]
				break
			}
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
		pkg := ""
		if match := firstMatch(lines[part.end-len(part.body):], goPackage); match != nil {
			pkg = match[1]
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

// placeAtFirst puts the finding at the first frame that lies in the tree.
func (s Source) placeAtFirst(f *Finding, lines []string, frame *regexp.Regexp) bool {
	for _, line := range lines {
		if match := frame.FindStringSubmatch(line); match != nil && s.place(f, match[1], match[2], "") {
			return true
		}
	}
	return false
}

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
	pythonHeading = regexp.MustCompile(`^(?:FAIL|ERROR): (\S+) \(|^\*\*\* Error compiling`)
	pythonFrame   = regexp.MustCompile(`^\s*File "(.+)", line (\d+)`)
	pythonError   = regexp.MustCompile(`^(?:Sorry: )?([\w.]*(?:Error|Exception)\b.*)$`)
)

func (s Source) pytest(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, pytestHeading) {
		var explanation []string
		for _, line := range part.body {
			if text, ok := strings.CutPrefix(line, "E  "); ok {
				explanation = append(explanation, strings.TrimSpace(text))
			}
		}
		if len(explanation) > 0 {
			f := Finding{Symbol: part.heading[1], Message: strings.Join(explanation, "\n")}
			s.placeAtLast(&f, part.body, pytestFrame)
			found = append(found, f)
		}
	}
	return found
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

var (
	// TAP and the spec reporter of node --test, then Jest and Vitest.
	nodeHeading = regexp.MustCompile(`^\s*not ok \d+ - (.+)$|^✖ (.+) \([\d.]+ms\)$|^  ● (.+)$|^ FAIL  \S+ > (.+)$`)
	nodeFrame   = regexp.MustCompile(`([^\s('"][^\s("]*\.[cm]?[jt]sx?):(\d+):\d+`)
	tapError    = regexp.MustCompile(`^\s+error: (.*)$`)
)

func (s Source) nodeTests(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, nodeHeading) {
		f := Finding{Symbol: cmp.Or(part.heading[1:]...)}
		body := part.body
		if part.heading[1] != "" {
			f.Message, body = tapMessage(body)
		} else {
			f.Message = joinWhile(body, func(line string) bool {
				return !nodeFrame.MatchString(line) && !strings.Contains(line, " | ") && !strings.HasPrefix(line, "ℹ")
			})
		}
		placed := s.placeAtFirst(&f, body, nodeFrame) || s.placeAtFirst(&f, part.body, nodeFrame)
		if f.Message != "" && placed {
			found = append(found, f)
		}
	}
	return found
}

// tapMessage returns a TAP failure's error and the lines after it, or "" for a suite that failed only through its tests.
func tapMessage(body []string) (string, []string) {
	for i, line := range body {
		if strings.Contains(line, "'subtestsFailed'") || strings.TrimSpace(line) == "..." {
			break
		}
		if match := tapError.FindStringSubmatch(line); match != nil {
			if !strings.HasPrefix(match[1], "|") {
				return strings.Trim(match[1], `'"`), body[i+1:]
			}
			inBlock := func(next string) bool { return next == "" || indentOf(next) > indentOf(line) }
			return joinWhile(body[i+1:], inBlock), body[i+1:]
		}
	}
	return "", nil
}

var mochaHeading = regexp.MustCompile(`^  \d+\) (.+)$`)

// mocha prints a test's suites and title on lines of their own, the last of which ends in a colon.
func (s Source) mocha(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, mochaHeading) {
		block := append([]string{part.heading[1]}, part.body...)
		end := slices.IndexFunc(block, func(line string) bool { return line == "" || strings.HasSuffix(line, ":") })
		if end < 0 || block[end] == "" {
			continue
		}
		f := Finding{Symbol: strings.TrimSuffix(strings.Join(strings.Fields(strings.Join(block[:end+1], " ")), " "), ":")}
		f.Message = joinWhile(block[end+1:], func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), "at ") })
		if s.placeAtFirst(&f, block[end+1:], nodeFrame) {
			found = append(found, f)
		}
	}
	return found
}
