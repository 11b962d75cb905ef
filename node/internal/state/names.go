package state

import (
	"regexp"
	"strconv"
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

var codebaseName = regexp.MustCompile(`^([A-Za-z0-9_][A-Za-z0-9._-]{0,99}/)?[A-Za-z0-9_][A-Za-z0-9._-]{0,99}$`)

// CheckCodebaseName refuses a name that would not be safe in a URL or as a
// folder's name.
func CheckCodebaseName(name string) error {
	if !codebaseName.MatchString(name) || strings.HasSuffix(name, ".git") {
		return fault.New(fault.Invalid,
			"%.200q cannot name a codebase: use repo or owner/repo, made of letters, digits, '.', '_' and '-', without .git at the end", name)
	}
	return nil
}

// VersionName is how a version is shown: v1, v2, and so on.
func VersionName(number uint64) string { return "v" + strconv.FormatUint(number, 10) }
