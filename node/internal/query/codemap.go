package query

import (
	"cmp"
	"context"
	"math"
	"path"
	"slices"
	"strings"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const (
	smallestMap = 50 // tokens
	// sampledSymbols bounds how many symbols have their references resolved for one map.
	sampledSymbols = 6000
)

// CodeMap describes a folder within a token budget: the folders directly in it,
// then the symbols that the rest of its code uses most, under their files.
func CodeMap(ctx context.Context, v View, req *agentmeshv1.CodeMapRequest) (*agentmeshv1.CodeMapResponse, error) {
	budget, err := setting("the token budget", req.GetMaxTokens(), 2000, 100_000)
	if err != nil {
		return nil, err
	}
	if budget < smallestMap {
		return nil, fault.New(fault.Invalid, "a map needs at least %d tokens, not %d", smallestMap, budget)
	}
	prefix, err := v.folderPrefix(req.GetFolder())
	if err != nil {
		return nil, err
	}
	var files []graph.File
	for file := range v.Graph.Files() {
		if strings.HasPrefix(file.Path, prefix) {
			files = append(files, file)
		}
	}
	landmarks, err := v.landmarks(ctx, files)
	if err != nil {
		return nil, err
	}

	page := newMapPage(prefix, files, 4*budget)
	page.addTopFolders(page.room / 4)
	for _, l := range landmarks {
		page.addSymbol(l)
	}
	page.addTopFolders(page.room)
	for _, file := range files {
		page.addFile(file.Path)
	}
	text := page.String()
	return &agentmeshv1.CodeMapResponse{Text: text, EstimatedTokens: uint32(tokens(len(text)))}, nil
}

// folderPrefix returns "" for the root, and otherwise the folder with its slash.
func (v View) folderPrefix(given string) (string, error) {
	if given = path.Clean(given); given == "." {
		return "", nil
	}
	folder, err := gitobj.CleanPath(given)
	if err != nil {
		return "", err
	}
	entry, err := v.Tree.Entry(folder)
	switch {
	case err != nil:
	case entry.HasBlob():
		err = fault.New(fault.Invalid, "%.200q is a file: name a folder, or ask for the file's outline", folder)
	case entry.Mode != gitobj.ModeDir:
		err = fault.New(fault.NotFound, "there is no folder %.200q: paths start at the codebase's root", folder)
	}
	return folder + "/", err
}

// landmark is a symbol that a map may name.
type landmark struct {
	path   string
	symbol *syntax.Symbol
	weight float64
}

// landmarks returns the files' symbols of code, the most telling first. Tests
// and vendored or generated code count only in a folder that has nothing else.
func (v View) landmarks(ctx context.Context, files []graph.File) ([]landmark, error) {
	var primary, secondary []landmark
	for _, file := range files {
		if file.Facts == nil {
			continue
		}
		list := &primary
		if v.Index.IsSecondary(file.Path) {
			if list = &secondary; len(primary) > 0 {
				continue
			}
		}
		for i := range file.Facts.Symbols {
			if weight := prominence(&file.Facts.Symbols[i]); weight > 0 {
				*list = append(*list, landmark{file.Path, &file.Facts.Symbols[i], weight})
			}
		}
	}
	found := primary
	if len(found) == 0 {
		found = secondary
	}
	if err := v.weighByUse(ctx, found); err != nil {
		return nil, err
	}
	heaviestFirst := func(a, b landmark) int { return cmp.Compare(b.weight, a.weight) }
	slices.SortStableFunc(found, heaviestFirst)
	// Each further symbol of one file, or of one folder, tells less.
	taken := make(map[string]float64)
	for i, l := range found {
		folder := folderOf(l.path)
		found[i].weight /= math.Sqrt(1 + taken[l.path]/2 + taken[folder]/4)
		taken[l.path]++
		taken[folder]++
	}
	slices.SortStableFunc(found, heaviestFirst)
	return found, nil
}

// prominence is a symbol's weight before its uses are counted; 0 keeps it off the map.
func prominence(s *syntax.Symbol) float64 {
	var weight float64
	switch s.Kind {
	case syntax.Class, syntax.Struct, syntax.Interface, syntax.Trait, syntax.Enum:
		weight = 2
	case syntax.Function, syntax.Type, syntax.Macro, syntax.Module:
		weight = 1
	case syntax.Const, syntax.Static, syntax.Variable:
		weight = 0.3
	}
	if s.QualifiedName != s.Name {
		weight /= 2
	}
	if s.Visibility == syntax.Private {
		weight /= 2
	}
	return weight * math.Log(float64(8+s.EndLine-s.Line))
}

// weighByUse raises each landmark by the number of other files that use it, and
// most by those of other folders. A large tree is judged by an even sample.
func (v View) weighByUse(ctx context.Context, landmarks []landmark) error {
	type name struct{ path, qualified string }
	type use struct {
		of   name
		from string
	}
	counted := make(map[use]bool)
	uses := make(map[name]float64)
	for i := 0; i < len(landmarks); i += 1 + len(landmarks)/sampledSymbols {
		if err := ctx.Err(); err != nil {
			return err
		}
		from := landmarks[i].path
		for _, edge := range v.Graph.Outgoing(symbolIn(from, *landmarks[i].symbol)) {
			u := use{name{edge.To.Path, edge.To.QualifiedName}, from}
			if !edge.Certain || edge.To.Path == from || counted[u] {
				continue
			}
			counted[u] = true
			uses[u.of]++
			if folderOf(from) != folderOf(edge.To.Path) {
				uses[u.of]++
			}
		}
	}
	for i, l := range landmarks {
		landmarks[i].weight *= math.Sqrt(0.5 + uses[name{l.path, l.symbol.QualifiedName}])
	}
	return nil
}

// folderOf is "" at the root, and otherwise ends in a slash.
func folderOf(file string) string {
	folder, _ := path.Split(file)
	return folder
}
