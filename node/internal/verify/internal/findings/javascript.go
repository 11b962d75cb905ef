package findings

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var (
	// TAP and the spec reporter of node --test, then Jest and Vitest.
	nodeHeading = regexp.MustCompile(`^\s*not ok \d+ - (.+)$|^✖ (.+) \([\d.]+ms\)$|^  ● (.+)$|^ FAIL  .*?(\S+) (?:> (.+)|\[ .+ \])$`)
	jestAside   = regexp.MustCompile(`^(?:Console|\w+ Warning:?)$`)
	nodeFrame   = regexp.MustCompile(`([^\s('"][^\s("]*\.[cm]?[jt]sx?):(\d+):\d+`)
	tapError    = regexp.MustCompile(`^\s+error: (.*)$`)
)

func (s Source) nodeTests(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, nodeHeading) {
		tap, spec, jest, vitestFile, vitest := part.heading[1], part.heading[2], part.heading[3], part.heading[4], part.heading[5]
		if jestAside.MatchString(jest) || strings.Contains(tap, " # TODO") {
			continue
		}
		f := Finding{Symbol: cmp.Or(tap, spec, jest, vitest, vitestFile)}
		body := part.body
		if tap != "" {
			f.Message, body = tapMessage(body)
		} else {
			f.Message = joinWhile(body, func(line string) bool {
				return !nodeFrame.MatchString(line) && !strings.Contains(line, " | ") && !strings.HasPrefix(line, "ℹ") && !strings.HasPrefix(line, "⎯")
			})
		}
		placed := s.placeAtFirst(&f, body, nodeFrame) || s.placeAtFirst(&f, part.body, nodeFrame)
		if vitestFile != "" {
			f.Message = cmp.Or(f.Message, "the test failed") // of several with one error, only the last shows it
			placed = placed || s.place(&f, vitestFile, "", "")
		}
		// The spec reporter lists each failure twice, first with no more than its name.
		if f.Message != "" && (placed || spec == "") {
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

var (
	mochaCount   = regexp.MustCompile(`^  \d+ failing$`)
	mochaHeading = regexp.MustCompile(`^  \d+\) (.+)$`)
)

// mocha prints a test's suites and title on lines of their own, the last of which ends in a colon.
func (s Source) mocha(lines []string) []Finding {
	start := slices.IndexFunc(lines, mochaCount.MatchString)
	if start < 0 {
		return nil
	}
	var found []Finding
	for _, part := range sections(lines[start:], mochaHeading) {
		block := append([]string{part.heading[1]}, part.body...)
		end := slices.IndexFunc(block, func(line string) bool { return line == "" || strings.HasSuffix(line, ":") })
		if end < 0 || block[end] == "" {
			continue
		}
		f := Finding{Symbol: strings.TrimSuffix(strings.Join(strings.Fields(strings.Join(block[:end+1], " ")), " "), ":")}
		f.Message = joinWhile(block[end+1:], func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), "at ") })
		s.placeAtFirst(&f, block[end+1:], nodeFrame) // a timeout has no frame in the tree
		found = append(found, f)
	}
	return found
}
