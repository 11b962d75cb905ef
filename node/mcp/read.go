package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const (
	defaultTokens = 4000
	// A budget past this would be clipped.
	mostTokens = maxResult / 6
)

func (b *bridge) addReadTools() {
	addInSession(b, "dk_context", reads, "Find symbols by a question, a whole issue with its traceback, a name or a path.", findContext)
	addInSession(b, "dk_file_read", reads, "Read a file, or some of its lines, with this session's edits.", b.readFile)
	addInSession(b, "dk_file_list", reads, "List files, and who else is changing them.", listFiles)
	addInSession(b, "mesh_search", reads, "Find the lines that hold a text or match a regular expression.", searchText)
	addInSession(b, "mesh_impact", reads, "Show the code and tests that a change can reach.", impact)
	addInSession(b, "mesh_map", reads, "Get an overview of the folders and their most used symbols.", codeMap)
}

type contextInput struct {
	inSession
	Query     string `json:"query"`
	Depth     string `json:"depth,omitempty" jsonschema:"signatures (the default), full for the source, or call_graph for callers and callees too"`
	MaxTokens uint32 `json:"max_tokens,omitempty" jsonschema:"4000 by default"`
}

func findContext(ctx context.Context, s *session, in contextInput) (string, error) {
	depth, known := dkodv1.ContextDepth_value[strings.ToUpper(cmp.Or(in.Depth, "signatures"))]
	if !known {
		return "", fmt.Errorf("%q is not a depth: use signatures, full or call_graph", in.Depth)
	}
	found, err := s.Code().Context(ctx, &agentmeshv1.FindContextRequest{
		Query: in.Query, Depth: dkodv1.ContextDepth(depth), IncludeDependencies: true, MaxTokens: min(cmp.Or(in.MaxTokens, defaultTokens), mostTokens),
	})
	if err != nil {
		return "", err
	}
	places := map[string]string{}
	for _, symbol := range found.Symbols {
		places[symbol.Id] = placeOf(symbol)
	}
	var r report
	for _, result := range found.Context.GetSymbols() {
		r.add("## %s (%s)\n%s", places[result.Symbol.Id], result.Symbol.Kind, cmp.Or(result.GetSource(), result.Symbol.Signature))
		list(&r, result.CallerIds, 8, func(id string) string { return "called by " + places[id] })
		list(&r, result.CalleeIds, 8, func(id string) string { return "calls " + places[id] })
	}
	list(&r, found.Context.GetDependencies(), 10, func(d *dkodv1.DependencyRef) string { return "depends on " + d.Package + " " + d.VersionReq })
	return cmp.Or(r.String(), "No symbol fits. Try other words, or mesh_search for exact text."), nil
}

func placeOf(s *agentmeshv1.SymbolInfo) string {
	return fmt.Sprintf("%s:%d %s", s.GetPath(), s.GetLine(), s.GetQualifiedName())
}

type listInput struct {
	inSession
	Prefix string `json:"prefix,omitempty" jsonschema:"the start of the paths, such as src/"`
}

func listFiles(ctx context.Context, s *session, in listInput) (string, error) {
	const most = 300
	files, err := s.List(ctx, in.Prefix)
	var r report
	list(&r, files, most, func(file *dkodv1.FileEntry) string {
		line := file.Path
		if file.ModifiedInSession {
			line += " (changed by you)"
		}
		if file.ModifiedByOther != "" {
			line += " (" + file.ModifiedByOther + ")"
		}
		return line
	})
	if len(files) > most {
		r.add("Give a longer prefix, or use mesh_map.")
	}
	return cmp.Or(r.String(), "No file has that prefix."), err
}

type searchInput struct {
	inSession
	Pattern    string   `json:"pattern"`
	Regex      bool     `json:"regex,omitempty" jsonschema:"the pattern is in RE2 syntax"`
	IgnoreCase bool     `json:"ignore_case,omitempty"`
	Paths      []string `json:"paths,omitempty" jsonschema:"files, folders or globs to search in"`
}

func searchText(ctx context.Context, s *session, in searchInput) (string, error) {
	const most = 100
	found, err := s.Code().SearchText(ctx, &agentmeshv1.SearchTextRequest{Pattern: in.Pattern, Regex: in.Regex, IgnoreCase: in.IgnoreCase, Paths: in.Paths, Limit: most})
	var r report
	list(&r, found.GetMatches(), most, func(m *agentmeshv1.TextMatch) string { return fmt.Sprintf("%s:%d: %.300s", m.Path, m.Line, m.Text) })
	if found.GetTruncated() {
		r.add("There are more: narrow the pattern or the paths.")
	}
	return cmp.Or(r.String(), "No match."), err
}

type impactInput struct {
	inSession
	Targets []string `json:"targets,omitempty" jsonschema:"symbols or files; by default, what this session has changed"`
}

func impact(ctx context.Context, s *session, in impactInput) (string, error) {
	found, err := s.Code().Impact(ctx, &agentmeshv1.ImpactRequest{Targets: in.Targets})
	var r report
	list(&r, found.GetChanged(), 20, func(symbol *agentmeshv1.SymbolInfo) string { return "changed: " + placeOf(symbol) })
	list(&r, found.GetAffected(), 50, func(a *agentmeshv1.AffectedSymbol) string {
		return fmt.Sprintf("%d away: %s", a.Distance, placeOf(a.Symbol))
	})
	list(&r, found.GetTests(), 30, func(test *agentmeshv1.SymbolInfo) string { return "test: " + placeOf(test) })
	return cmp.Or(r.String(), "No symbol has changed: name targets to ask about."), err
}

type mapInput struct {
	inSession
	Folder    string `json:"folder,omitempty"`
	MaxTokens uint32 `json:"max_tokens,omitempty" jsonschema:"4000 by default"`
}

func codeMap(ctx context.Context, s *session, in mapInput) (string, error) {
	overview, err := s.Code().Map(ctx, in.Folder, min(cmp.Or(in.MaxTokens, defaultTokens), mostTokens))
	return overview.GetText(), err
}
