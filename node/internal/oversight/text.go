package oversight

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
)

// CheckText refuses text that is too long to replicate, or must not be.
func CheckText(what, text string) error {
	if len(text) > maxText {
		return fault.New(fault.Invalid, "the %s is %d bytes long, and the limit is %d: shorten it", what, len(text), maxText)
	}
	return ScreenText(what, text)
}

func requireText(what, text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", fault.New(fault.Invalid, "the %s is empty: say it in a few words", what)
	}
	return text, CheckText(what, text)
}

// cut makes any bytes fit a record's string.
func cut(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "… (cut)"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// patch shows changes as a unified diff, up to a size in bytes.
func patch(content gitobj.Tree, changes []gitobj.Change, limit int) (string, error) {
	const largest = 4 << 20
	var out strings.Builder
	for _, c := range changes {
		if out.Len() > limit {
			break
		}
		before, beforeErr := blobOf(content, c.Before)
		after, afterErr := blobOf(content, c.After)
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return "", err
		}
		name := policy.Spell(c.Path)
		if c.Before.Mode != c.After.Mode {
			fmt.Fprintf(&out, "%s: %s -> %s\n", name, modeNames[c.Before.Mode], modeNames[c.After.Mode])
		}
		switch {
		case c.Before == c.After:
		case len(before)+len(after) > largest || bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0:
			fmt.Fprintf(&out, "%s: not shown, %d -> %d bytes\n", name, len(before), len(after))
		default:
			out.Write(diff.Diff("a/"+name, before, "b/"+name, after))
		}
	}
	return cut(out.String(), limit), nil
}

var modeNames = map[gitobj.Mode]string{
	0:                     "none",
	gitobj.ModeFile:       "file",
	gitobj.ModeExecutable: "executable",
	gitobj.ModeSymlink:    "symlink",
	gitobj.ModeSubmodule:  "submodule",
}

// blobOf is nil where an entry has no content.
func blobOf(content gitobj.Tree, e gitobj.Entry) ([]byte, error) {
	if !e.HasBlob() {
		return nil, nil
	}
	return content.Blob(e.Hash)
}
