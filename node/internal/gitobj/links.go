package gitobj

import (
	"bytes"
	"fmt"
)

// Links returns the tree and the parents that a commit names. It reads nothing
// else, so an old commit with a malformed author is no obstacle.
func Links(commit []byte) (tree Hash, parents []Hash, err error) {
	for line := range bytes.Lines(commit) {
		name, value, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		if string(name) != "tree" && string(name) != "parent" {
			break
		}
		var h Hash
		if err := h.UnmarshalText(value); err != nil {
			return tree, nil, fmt.Errorf("a commit is damaged: %w", err)
		}
		if string(name) == "tree" {
			tree = h
		} else {
			parents = append(parents, h)
		}
	}
	return tree, parents, nil
}

// Relink gives a commit another tree and other parents. Signatures go, since they would no longer hold. All else stays as it is.
func Relink(commit []byte, tree Hash, parents []Hash) Object {
	data := fmt.Appendf(nil, "tree %s\n", tree)
	for _, parent := range parents {
		data = fmt.Appendf(data, "parent %s\n", parent)
	}
	inMessage, dropping := false, false
	for line := range bytes.Lines(commit) {
		inMessage = inMessage || line[0] == '\n'
		// A header goes on in the lines that start with a space.
		if name, _, _ := bytes.Cut(line, []byte(" ")); len(name) > 0 {
			dropping = droppedHeaders[string(name)]
		}
		if inMessage || !dropping {
			data = append(data, line...)
		}
	}
	return Object{CommitObject, data}
}

var droppedHeaders = map[string]bool{"tree": true, "parent": true, "gpgsig": true, "gpgsig-sha256": true, "mergetag": true}
