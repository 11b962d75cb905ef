package mcp

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// mostFileBytes leaves a result room for its note.
const mostFileBytes = maxResult - 1<<10

type readInput struct {
	inSession
	Path      string `json:"path"`
	FirstLine uint32 `json:"first_line,omitempty" jsonschema:"from 1"`
	LastLine  uint32 `json:"last_line,omitempty"`
}

// readFile has the node count a file as read only once the agent has had all of it.
func (b *bridge) readFile(ctx context.Context, s *session, in readInput) (string, error) {
	in.Path = b.folder.relative(in.Path)
	lines, err := s.Code().Lines(ctx, in.Path, in.FirstLine, in.LastLine)
	if status.Code(err) == codes.NotFound {
		_, _ = s.Read(ctx, in.Path) // learning that a file is gone counts as reading it
	}
	if err != nil {
		return "", err
	}
	content, first, last := lines.Content, lines.FirstLine, lines.LastLine
	if fits := fit(string(content[:min(len(content), maxResult)]), mostFileBytes); fits < len(content) {
		content = content[:bytes.LastIndexByte(content[:fits], '\n')+1]
		last = first + uint32(bytes.Count(content, []byte("\n"))) - 1
	}
	switch {
	case len(content) == 0 && len(lines.Content) > 0:
		return "", fmt.Errorf("line %d of %s is too long to show: go on from the next, or use mesh_search and mesh_edit", first, in.Path)
	case !utf8.Valid(content) || bytes.Contains(content, []byte{0}):
		return "", fmt.Errorf("%s is not UTF-8 text, so it cannot be shown; mesh_search and mesh_edit still work on it", in.Path)
	case first == 1 && last == lines.TotalLines:
		content, err = s.Read(ctx, in.Path)
		return string(content), err
	}
	note := "This is not the whole file: change it with mesh_edit"
	if given := s.turnPage(in.Path, first, last, content); last < lines.TotalLines {
		note += fmt.Sprintf(", or read on with first_line %d", last+1)
	} else if given != nil && s.readIfSame(ctx, in.Path, given) {
		note = "You have now read the whole file"
	}
	return fmt.Sprintf("%s\n[Lines %d-%d of %d. %s.]", content, first, last, lines.TotalLines, note), nil
}

// pages is the start of a file that the agent is reading in parts.
type pages struct {
	through uint32
	sum     hash.Hash
}

// turnPage returns the hash of all that was given of a file, or nil if the parts
// do not follow each other from its first line.
func (s *session) turnPage(path string, first, last uint32, content []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first == 1 {
		s.reading[path] = &pages{sum: sha256.New()}
	}
	p := s.reading[path]
	if p == nil || first != p.through+1 {
		return nil
	}
	p.through = last
	p.sum.Write(content)
	return p.sum.Sum(nil)
}

// readIfSame counts a file as read, unless it has changed between its parts.
func (s *session) readIfSame(ctx context.Context, path string, given []byte) bool {
	whole, err := s.Code().Lines(ctx, path, 0, 0)
	if sum := sha256.Sum256(whole.GetContent()); err != nil || !bytes.Equal(sum[:], given) {
		return false
	}
	_, err = s.Read(ctx, path)
	return err == nil
}
