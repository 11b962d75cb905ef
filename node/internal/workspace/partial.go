package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// Replacement swaps one text in a file for another.
type Replacement struct {
	Old, New []byte
	// All allows more than one occurrence.
	All bool
}

// replace needs no check of what the agent has seen: it has quoted all that it
// overwrites.
func (e *Edit) replace(path string, current rebase.File, r Replacement) (err error) {
	if err := requireSameEncoding(path, current, r.New); err != nil {
		return err
	}
	if !bytes.Contains(current.Content, []byte("\r\n")) {
		// The agent may quote what it wrote, with the line ends that this had then.
		r.Old, err = e.typed(path, r.Old)
	}
	switch {
	case err != nil:
		return err
	case !current.Mode.IsRegular():
		return errNoFile(path)
	case len(r.Old) == 0:
		return fault.New(fault.Invalid, "the text to replace is empty: quote what is in the file, or write the whole file")
	case e.draft(path).Conflict != nil && e.draft(path).Conflict.Read:
		// The agent quotes from what it has read, so this is a rewrite of that.
		edited, err := e.changed(path, current, r.apply)
		if err != nil {
			return err
		}
		return e.write(path, edited, "")
	}
	return e.editText(path, "", r.apply)
}

// requireSameEncoding keeps UTF-8 out of a file in another encoding. An agent is shown U+FFFD for
// such a file's letters, and would write that back in their place.
func requireSameEncoding(path string, file rebase.File, part []byte) error {
	if utf8.RuneCount(part) == len(part) || !utf8.Valid(part) || utf8.Valid(file.Content) {
		return nil
	}
	return fault.New(fault.Invalid, "%q is not UTF-8, and the new text has characters beyond ASCII, which would damage it: "+
		"replace only pieces that have none, or edit the file's bytes in a work folder", path)
}

func (r Replacement) apply(text []byte) ([]byte, error) {
	old, replacement := r.Old, r.New
	// Agents write LF whatever the file has.
	if lf, crlf := []byte("\n"), []byte("\r\n"); bytes.Count(text, crlf) > bytes.Count(text, lf)/2 && !bytes.Contains(old, crlf) {
		old = bytes.ReplaceAll(old, lf, crlf)
		replacement = bytes.ReplaceAll(bytes.ReplaceAll(replacement, crlf, lf), lf, crlf)
	}
	switch count := bytes.Count(text, old); {
	case count == 0:
		return nil, errors.New("the file does not hold that text: read it, and quote it exactly, with its indentation")
	case count > 1 && !r.All:
		return nil, fmt.Errorf("the file holds that text %d times: quote more around it, or ask for all", count)
	case len(text)+count*(len(replacement)-len(old)) > state.MaxFileSize:
		return nil, errors.New("the file would be over the limit of 50 MiB")
	}
	return bytes.ReplaceAll(text, old, replacement), nil
}

// rename moves a file, and with it what the agent knows of its content.
func (e *Edit) rename(from, to string, occupant rebase.File) error {
	from, err := gitobj.CleanPath(from)
	if err != nil {
		return err
	}
	seen, file, err := e.seenAndCurrent(from)
	switch {
	case err != nil:
		return err
	case !file.HasBlob():
		return errNoFile(from)
	case occupant.Exists():
		return fault.New(fault.Exists, "%q exists: delete it first, or choose another name", to)
	case e.draft(from).Conflict != nil || e.draft(to).Conflict != nil:
		return fault.New(fault.Precondition, "the file has a conflict: settle it before you rename")
	}
	e.noteWrite(true)
	e.setSeen(from, rebase.File{})
	e.setSeen(to, seen)
	if err := e.put(from, rebase.File{}); err != nil {
		return err
	}
	if err := e.put(to, file); err != nil {
		return err
	}
	e.update(to, func(d *Draft) { d.FromGit = false })
	_, err = e.normalize(editedFiles{e}, to, from)
	return err
}
