package state

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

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
