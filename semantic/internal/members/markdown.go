package members

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// release matches the heading of a changelog's section, which is known by its version whatever its date.
var release = regexp.MustCompile(`(?i)\A(?:version |release )?\[?(unreleased|v?\d+\.\d+\.\d+[\w.+-]*)\]?(?:\z|\(| +[-–—(\d])`)

// readParagraphs prepares Markdown. Each paragraph, table and bullet is a region.
func (f *File) readParagraphs() {
	f.regions = nil
	f.edited(func(n, parent *outline.Node) {
		if n.Role != outline.Definition {
			if text := f.Code(n); !bytes.Contains(text, []byte("```")) && !bytes.Contains(text, []byte("~~~")) {
				f.regions = append(f.regions, outline.Span{Start: n.Start, End: n.End})
			}
			return
		}
		// What was written for one release must not end up in another, so none is ever taken for renamed.
		n.Fixed = parent.Fixed
		if version := release.FindStringSubmatch(n.Name); version != nil {
			n.Key, n.Fixed, n.Ordered = strings.TrimPrefix(strings.ToLower(version[1]), "v"), true, true
			f.claims = append(f.claims, claim{"the release " + n.Key, n.Start, parent.Start - 1})
		}
	})
}
