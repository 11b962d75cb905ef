package mcp

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

type writeInput struct {
	inSession
	Path    string `json:"path"`
	Content string `json:"content" jsonschema:"the whole file"`
}

type editInput struct {
	inSession
	Path string `json:"path"`
	Old  string `json:"old_text" jsonschema:"text that the file holds exactly once"`
	New  string `json:"new_text"`
	All  bool   `json:"all,omitempty" jsonschema:"replace every occurrence"`
}

type symbolInput struct {
	inSession
	Path      string `json:"path"`
	Symbol    string `json:"symbol" jsonschema:"its name, such as Parse or Server.Close"`
	Action    string `json:"action,omitempty" jsonschema:"replace (the default), add or delete"`
	Source    string `json:"source,omitempty" jsonschema:"the symbol's whole declaration"`
	Rationale string `json:"rationale,omitempty" jsonschema:"why; kept in the symbol's history"`
}

type deleteInput struct {
	inSession
	Path string `json:"path"`
}

type renameInput struct {
	inSession
	From string `json:"from"`
	To   string `json:"to"`
}

var symbolActions = map[string]dkodv1.ChangeType{
	"replace": dkodv1.ChangeType_MODIFY_FUNCTION,
	"add":     dkodv1.ChangeType_ADD_FUNCTION,
	"delete":  dkodv1.ChangeType_DELETE_FUNCTION,
}

func (b *bridge) addWriteTools() {
	addInSession(b, "dk_file_write", writes, "Write a new file, or all of one that you have read in this session. It never undoes what others have landed since.",
		func(ctx context.Context, s *session, in writeInput) (string, error) {
			_, missing := s.Code().Lines(ctx, b.folder.relative(in.Path), 1, 1)
			done, err := b.edit(ctx, s, &agentmeshv1.FileEdit{Path: []byte(in.Path), Content: []byte(in.Content)})
			if status.Code(missing) == codes.NotFound {
				// The agent may remember a file that has been deleted or moved.
				done = "There was no such file, so this is a new one.\n" + done
			}
			return done, err
		})
	addInSession(b, "mesh_edit", writes, "Replace one piece of text in a file.",
		func(ctx context.Context, s *session, in editInput) (string, error) {
			replacement := &agentmeshv1.TextReplacement{OldText: []byte(in.Old), NewText: []byte(in.New), All: in.All}
			return b.edit(ctx, s, &agentmeshv1.FileEdit{Path: []byte(in.Path), Part: &agentmeshv1.FileEdit_Replace{Replace: replacement}})
		})
	addInSession(b, "mesh_edit_symbol", writes, "Add or delete one function, method or type, or replace one that you have read in this session.",
		b.editSymbol)
	addInSession(b, "mesh_delete", writes, "Delete a file.",
		func(ctx context.Context, s *session, in deleteInput) (string, error) {
			return b.edit(ctx, s, &agentmeshv1.FileEdit{Path: []byte(in.Path), Delete: true})
		})
	addInSession(b, "mesh_rename", writes, "Move a file. Other agents' edits to it follow.",
		func(ctx context.Context, s *session, in renameInput) (string, error) {
			return b.edit(ctx, s, &agentmeshv1.FileEdit{Path: []byte(in.To), Part: &agentmeshv1.FileEdit_RenameFrom{RenameFrom: []byte(b.folder.relative(in.From))}})
		})
}

func (b *bridge) editSymbol(ctx context.Context, s *session, in symbolInput) (string, error) {
	in.Path = b.folder.relative(in.Path)
	action, known := symbolActions[cmp.Or(in.Action, "replace")]
	if !known || in.Symbol == "" {
		return "", fmt.Errorf("name a symbol, and an action of replace, add or delete (got %q and %q)", in.Symbol, in.Action)
	}
	// With no grammar, the node would take the source for the whole file.
	if outline, err := s.Code().Outline(ctx, in.Path); err == nil && outline.Language == "" {
		return "", fmt.Errorf("%s has no symbols: change it with mesh_edit", in.Path)
	}
	before, _ := s.Code().Lines(ctx, in.Path, 0, 0) // the edit says what is wrong with the path
	change := &dkodv1.Change{Type: action, SymbolName: in.Symbol, NewSource: in.Source, Rationale: in.Rationale}
	done, err := b.edit(ctx, s, &agentmeshv1.FileEdit{Path: []byte(in.Path), Part: &agentmeshv1.FileEdit_Symbol{Symbol: change}})
	if err != nil || action == dkodv1.ChangeType_DELETE_FUNCTION {
		return done, err
	}
	var r report
	if after, err := s.Code().Lines(ctx, in.Path, 0, 0); err == nil {
		list(&r, lostAnnotations(string(before.GetContent()), string(after.Content)), 10, func(line string) string {
			return fmt.Sprintf("Warning: the new source lacks `%.200s`, so that is gone. If it should stay, put it back.", line)
		})
	}
	return r.String() + done, nil
}

// annotation matches the start of a line that bears on the declaration below it: a decorator, an attribute or a Go directive.
var annotation = regexp.MustCompile(`(?m)^[ \t]*(@[\w.]+|#\[[\w:]+|//go:\w+).*`)

// lostAnnotations returns the lines of those that a file now has fewer of. One with other arguments is still there.
func lostAnnotations(before, after string) (lost []string) {
	const line, name = 0, 1
	names, lines := map[string]int{}, map[string]int{}
	for _, found := range annotation.FindAllStringSubmatch(after, -1) {
		names[found[name]]++
		lines[found[line]]++
	}
	var changed [][]string
	for _, found := range annotation.FindAllStringSubmatch(before, -1) {
		names[found[name]]--
		if lines[found[line]]--; lines[found[line]] < 0 {
			changed = append(changed, found)
		}
	}
	for _, found := range changed {
		if names[found[name]] < 0 {
			lost = append(lost, strings.TrimSpace(found[line]))
		}
	}
	return lost
}

func (b *bridge) edit(ctx context.Context, s *session, edit *agentmeshv1.FileEdit) (_ string, err error) {
	edit.Path, edit.RequireRead = []byte(b.folder.relative(string(edit.Path))), true
	var reply *agentmeshv1.EditResponse
	var note string
	if b.folder != nil {
		reply, note, err = b.folder.edit(ctx, edit)
	} else {
		reply, err = s.Edit(ctx, edit)
	}
	if err != nil {
		return "", err
	}
	s.dropLanding()
	var r report
	r.add("Done: %s", edit.Path)
	list(&r, reply.Changes, 20, func(c *dkodv1.SymbolChange) string { return c.ChangeType + " " + c.SymbolName })
	list(&r, reply.Warnings, 10, func(w *dkodv1.ConflictWarning) string {
		return "Warning: " + inToolWords(conflictInToolWords(w.Message))
	})
	r.add("%sNext: more edits, then mesh_land.", note)
	return r.String(), nil
}
