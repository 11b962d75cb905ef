package findings

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var (
	gradleFailure = regexp.MustCompile(`^([^\s>].*? > .+) FAILED$`)
	gradlePlace   = regexp.MustCompile(` at ([\w$-]+\.\w+):(\d+)$`) // all that Gradle prints of a trace by default
	jvmFrame      = regexp.MustCompile(`^\s+at (?:\S+/)?((?:[\w$]+\.)*)[\w$]+\.[^.(]+\(([\w$-]+\.\w+):(\d+)\)`)
)

func (s Source) gradleTests(lines []string) []Finding {
	var found []Finding
	for _, part := range sections(lines, gradleFailure) {
		trace := part.body
		if end := slices.IndexFunc(trace, func(line string) bool { return line != "" && indentOf(line) == 0 }); end >= 0 {
			trace = trace[:end]
		}
		f := Finding{Symbol: part.heading[1]}
		f.Message = cmp.Or(joinWhile(trace, func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), "at ") }), "the test failed")
		if !s.placeInJVMTrace(&f, trace) {
			s.placeAtFirst(&f, trace, gradlePlace)
		}
		found = append(found, f)
	}
	return found
}

// placeInJVMTrace goes by each frame's package, since a library may have a file of the same name as the tree.
func (s Source) placeInJVMTrace(f *Finding, trace []string) bool {
	for _, line := range trace {
		if frame := jvmFrame.FindStringSubmatch(line); frame != nil && s.place(f, strings.ReplaceAll(frame[1], ".", "/")+frame[2], frame[3], "") {
			return true
		}
	}
	return false
}
