package oversight

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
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

const cutMark = "… (cut)"

// cut makes any bytes fit a record's string.
func cut(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + cutMark
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Patch is a unified diff for a person.
type Patch struct {
	Text string
	// Unshown lists the spelled paths whose change it does not show in full.
	Unshown []string
	// incomplete says that some file could not be read.
	incomplete bool
}

const notShown = ": not shown, "

func showable(text []byte) bool {
	const largest = 4 << 20
	return len(text) <= largest && bytes.IndexByte(text, 0) < 0
}

// render shows changes, whose paths are spelled, up to a size in bytes. A grant of the first release
// is recognised by this text, so its form must stay.
func render(content gitobj.Tree, changes []gitobj.Change, limit int) (p Patch) {
	var out strings.Builder
	for _, c := range changes {
		if out.Len() > limit {
			p.Unshown = append(p.Unshown, c.Path)
			continue
		}
		if c.Before.Mode != c.After.Mode {
			fmt.Fprintf(&out, "%s: %s -> %s\n", c.Path, modeNames[c.Before.Mode], modeNames[c.After.Mode])
		}
		before, beforeErr := blobOf(content, c.Before)
		after, afterErr := blobOf(content, c.After)
		shown := false
		switch {
		case c.Before.Hash == c.After.Hash:
			shown = true
		case beforeErr != nil || afterErr != nil:
			p.incomplete = true
			fmt.Fprintf(&out, "%s%ssince it is not stored\n", c.Path, notShown)
		case c.Before.Mode == gitobj.ModeSubmodule || c.After.Mode == gitobj.ModeSubmodule:
			fmt.Fprintf(&out, "%s%s%s -> %s\n", c.Path, notShown, c.Before.Hash, c.After.Hash)
		case !showable(before) || !showable(after):
			fmt.Fprintf(&out, "%s%s%d -> %d bytes\n", c.Path, notShown, len(before), len(after))
		default:
			out.Write(diff.Diff("a/"+c.Path, before, "b/"+c.Path, after))
			shown = true
		}
		if !shown || out.Len() > limit {
			p.Unshown = append(p.Unshown, c.Path)
		}
	}
	p.Text = cut(out.String(), limit)
	return p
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
