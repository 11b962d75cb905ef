package gitobj

import (
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// Limits on paths: what file systems take.
const (
	maxPathLength    = 4096
	maxSegmentLength = 255
)

// CleanPath gives the one spelling of a path inside a codebase, and refuses a
// path that leaves the tree or that git would not check out.
func CleanPath(path string) (string, error) {
	refuse := func(why string) (string, error) {
		return "", fault.New(fault.Invalid, "the path %.200q %s: give a path from the codebase's root, such as src/main.go", path, why)
	}
	switch {
	case len(path) > maxPathLength:
		return refuse("is longer than 4096 bytes")
	case strings.HasPrefix(path, "/") || strings.HasPrefix(path, `\`):
		return refuse("is absolute")
	case strings.Contains(path, "\x00"):
		return refuse("holds a NUL byte")
	}
	// On Windows a backslash separates too, and a checkout may be made there.
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if segment == ".." {
			return refuse(`has a ".." segment`)
		}
		if namesGitDir(segment) {
			return refuse("enters .git")
		}
	}
	var segments []string
	for segment := range strings.SplitSeq(path, "/") {
		if len(segment) > maxSegmentLength {
			return refuse("has a name longer than 255 bytes")
		}
		if segment != "" && segment != "." {
			segments = append(segments, segment)
		}
	}
	if len(segments) == 0 {
		return refuse("is empty")
	}
	return strings.Join(segments, "/"), nil
}

// namesGitDir covers each spelling that NTFS or HFS+ would fold into ".git".
func namesGitDir(segment string) bool {
	segment = strings.Map(func(r rune) rune {
		if r >= 0x200c && r <= 0x200f || r >= 0x202a && r <= 0x202e || r >= 0x206a && r <= 0x206f || r == 0xfeff {
			return -1
		}
		return r
	}, segment)
	segment, _, _ = strings.Cut(segment, ":")
	segment = strings.TrimRight(segment, ". ")
	return strings.EqualFold(segment, ".git") || strings.EqualFold(segment, "git~1")
}
