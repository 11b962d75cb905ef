package attributes

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"
)

// lfsPointer follows Git LFS's specification. The other two addresses are from its early releases.
var lfsPointer = regexp.MustCompile(`\Aversion (https://git-lfs\.github\.com/spec/v1|https://hawser\.github\.com/spec/v1|http://git-media\.io/v/2)\r?\n` +
	`(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize [0-9]+\s*\z`)

// isOutputOf recognises what a filter stores, if it is a known one. An empty file has nothing to filter.
func isOutputOf(filter string, content []byte) (filtered, known bool) {
	const maxPointer = 1024
	switch {
	case len(content) == 0:
		return true, true
	case filter == "lfs":
		return len(content) < maxPointer && lfsPointer.Match(content), true
	case filter == "git-crypt", strings.HasPrefix(filter, "git-crypt-"): // a named key has a filter of its own
		return bytes.HasPrefix(content, []byte("\x00GITCRYPT\x00")), true
	}
	return false, false
}

var expandedID = regexp.MustCompile(`\$Id:[^$\n]*\$`)

// refuseCheckedOut refuses text in a form that only a checkout has.
func refuseCheckedOut(path string, values Values, content []byte) error {
	if encoding := values.text("working-tree-encoding"); encoding != "" && (!utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0) {
		return refuse(path, "has working-tree-encoding=%.100s in .gitattributes, so git stores it as UTF-8: write it as that", encoding)
	}
	if values["ident"] == Set && expandedID.Match(content) {
		return refuse(path, "has ident in .gitattributes, so git stores its $Id: … $ as $Id$: write that instead")
	}
	return nil
}
