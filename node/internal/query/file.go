package query

import (
	"bytes"
	"cmp"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// File finds the file that a request names, and gives its path as the tree spells it.
func (v View) File(given string) (string, gitobj.Entry, error) {
	path, err := gitobj.CleanPath(given)
	if err != nil {
		return "", gitobj.Entry{}, err
	}
	entry, err := v.Tree.Entry(path)
	switch {
	case err != nil:
	case entry.Mode == gitobj.ModeDir:
		err = fault.New(fault.Invalid, "%.200q is a folder: name a file, or ask for the folder's map", path)
	case entry.Mode == gitobj.ModeSubmodule:
		err = fault.New(fault.Invalid, "%.200q is a submodule, whose files are not in this codebase", path)
	case !entry.HasBlob():
		err = fault.New(fault.NotFound, "there is no file %.200q: paths start at the codebase's root", path)
	}
	return path, entry, err
}

// Outline lists a file's symbols.
func Outline(v View, req *agentmeshv1.OutlineRequest) (*agentmeshv1.OutlineResponse, error) {
	path, _, err := v.File(req.GetPath())
	if err != nil {
		return nil, err
	}
	response := &agentmeshv1.OutlineResponse{Language: string(syntax.LanguageOf(path))}
	room := allowance(maxReplyBytes)
	for _, s := range declarations(v.Graph, path) {
		info := v.symbolInfo(symbolIn(path, s))
		if response.Truncated = !room.take(info); response.Truncated {
			break
		}
		response.Symbols = append(response.Symbols, info)
	}
	return response, nil
}

// ReadLines returns whole lines of a file. A range may run past its end.
func ReadLines(v View, req *agentmeshv1.ReadLinesRequest) (*agentmeshv1.ReadLinesResponse, error) {
	first, last := max(req.GetFirstLine(), 1), req.GetLastLine()
	if last != 0 && last < first {
		return nil, fault.New(fault.Invalid, "the range ends at line %d, before it starts at line %d", last, first)
	}
	path, entry, err := v.File(req.GetPath())
	if err != nil {
		return nil, err
	}
	content, err := v.Tree.Blob(entry.Hash)
	if err != nil {
		return nil, err
	}
	response := &agentmeshv1.ReadLinesResponse{FirstLine: first}
	for line := range bytes.Lines(content) {
		response.TotalLines++
		number := response.TotalLines
		if number < first || number > cmp.Or(last, number) || response.Truncated {
			continue
		}
		if response.Truncated = len(response.Content)+len(line) > maxReplyBytes; !response.Truncated {
			response.Content, response.LastLine = append(response.Content, line...), number
		}
	}
	if first > max(response.TotalLines, 1) {
		return nil, fault.New(fault.Invalid, "%.200q ends at line %d, before line %d", path, response.TotalLines, first)
	}
	if response.Truncated && response.LastLine == 0 {
		return nil, fault.New(fault.Limit, "line %d of %.200q is longer than the %d MiB of one reply: read the whole file", first, path, maxReplyBytes>>20)
	}
	return response, nil
}
