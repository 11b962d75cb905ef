package attributes

import (
	"bytes"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

var crlf = []byte("\r\n")

// LineEnds names the attributes that Normalize looks up.
var LineEnds = []string{"text", "crlf", "eol"}

// conversion reads them as git does with none of a user's settings. text means that a
// file is stored with LF, and auto that this holds only if it looks like text.
func (v Values) conversion() (text, auto bool) {
	value := v["text"]
	if !slices.Contains([]string{Set, Unset, "input", "auto"}, value) {
		value = v["crlf"] // its older name
	}
	auto = value == "auto"
	return auto || value == Set || value == "input" || value != Unset && (v["eol"] == "lf" || v["eol"] == "crlf"), auto
}

// Normalize gives content the line ends that git add would store at a path. stored is the file as it has landed, if it has.
func (r *Reader) Normalize(files gitobj.Files, path string, content []byte, stored gitobj.Entry) ([]byte, error) {
	if !bytes.Contains(content, crlf) {
		return content, nil
	}
	found, err := r.Lookup(files, LineEnds, path)
	text, auto := found[path].conversion()
	if !text || auto && looksBinary(content) {
		return content, err
	}
	if auto && stored.Mode.IsRegular() {
		// Under text=auto, a file that was committed with CRLF keeps it.
		old, err := files.Blob(stored.Hash)
		if err != nil || bytes.Contains(old, crlf) && !looksBinary(old) {
			return content, err
		}
	}
	return bytes.ReplaceAll(content, crlf, []byte("\n")), nil
}

// looksBinary is git's test for text=auto: a NUL, a lone CR, or too many control characters.
func looksBinary(content []byte) bool {
	printable, control := 0, 0
	for i, c := range content {
		switch {
		case c == 0, c == '\r' && !bytes.HasPrefix(content[i:], crlf):
			return true
		case c == '\r', c == '\n':
		case c == 0x1a && i == len(content)-1: // DOS ends a file so
		case c == 0x7f, c < ' ' && c != '\b' && c != '\t' && c != '\f' && c != 0x1b:
			control++
		default:
			printable++
		}
	}
	return printable/128 < control
}
