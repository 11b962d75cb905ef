package query

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/semantic/search"
)

const (
	maxPatternBytes = 4096
	maxLineBytes    = 400
)

// SearchText finds the lines that match a pattern, reading only the files that
// the index cannot rule out.
func SearchText(ctx context.Context, v View, req *agentmeshv1.SearchTextRequest) (*agentmeshv1.SearchTextResponse, error) {
	limit, err := setting("the limit", req.GetLimit(), 100, 10_000)
	if err != nil {
		return nil, err
	}
	around, err := setting("the number of context lines", req.GetContextLines(), 0, 20)
	if err != nil {
		return nil, err
	}
	pattern, err := compilePattern(req)
	if err != nil {
		return nil, err
	}
	filter, err := v.pathFilter(req.GetPaths())
	if err != nil {
		return nil, err
	}

	response := &agentmeshv1.SearchTextResponse{}
	room := allowance(maxReplyBytes)
	for _, file := range v.Index.TextFiles(pattern.parsed) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if !filter.admits(file.Path) {
			continue
		}
		content, err := v.readText(file)
		if err != nil {
			return nil, err
		}
		for found := range pattern.lines(ctx, content) {
			match := found.describe(content, around)
			match.Path, match.Symbol = Clean(file.Path), v.symbolAround(file.Path, found.number)
			if len(response.Matches) == limit || !room.take(match) {
				response.Truncated = true
				return response, nil
			}
			response.Matches = append(response.Matches, match)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return response, nil
}

// readText gives no content for what is not a text file.
func (v View) readText(file search.TextFile) ([]byte, error) {
	content, err := v.Tree.Blob(file.Blob)
	if err != nil {
		if entry, entryErr := v.Tree.Entry(file.Path); entryErr == nil && !entry.HasBlob() {
			return nil, nil
		}
		return nil, fmt.Errorf("read %s: %w", file.Path, err)
	}
	return search.Text(content), nil
}

func (v View) symbolAround(path string, line int) string {
	for _, s := range slices.Backward(declarations(v.Graph, path)) {
		if s.Line <= line && line <= s.EndLine {
			return clip(s.QualifiedName, maxSignatureBytes)
		}
	}
	return ""
}

func (m matchedLine) describe(content []byte, around int) *agentmeshv1.TextMatch {
	match := &agentmeshv1.TextMatch{
		Line: uint32(m.number), Column: uint32(m.column + 1),
		Text: excerpt(content[m.start:m.end], m.column),
	}
	for start := m.start; start > 0 && len(match.Before) < around; {
		end := start - 1
		start = lineStart(content, end)
		match.Before = append(match.Before, excerpt(content[start:end], 0))
	}
	slices.Reverse(match.Before)
	for end := m.end; end+1 < len(content) && len(match.After) < around; {
		start := end + 1
		end = lineEnd(content, start)
		match.After = append(match.After, excerpt(content[start:end], 0))
	}
	return match
}

// excerpt is a line, or of a long one the part around an offset.
func excerpt(line []byte, offset int) string {
	line = bytes.TrimSuffix(line, []byte("\r"))
	lead := ""
	if from := offset - maxLineBytes/4; len(line) > maxLineBytes && from > 0 {
		for from < offset && !utf8.RuneStart(line[from]) {
			from++
		}
		lead, line = "…", line[from:]
	}
	return lead + clip(string(line[:min(len(line), 2*maxLineBytes)]), maxLineBytes)
}
