package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func newContextCommand() *cobra.Command {
	req := &agentmeshv1.FindContextRequest{}
	cmd := &cobra.Command{
		Use:   "context QUESTION",
		Short: "Find symbols by a question in English, a whole issue, a name, an id or a path",
		Example: `  agentmesh context where is the session cookie signed
  agentmesh context Server.Shutdown --depth call_graph --tests
  agentmesh context - < issue.md`,
		Args: needs("a question, a name or a path", 0),
	}
	depth := cmd.Flags().String("depth", "signatures", "signatures, full (with source) or call_graph (with callers and callees too)")
	completeFlag(cmd, "depth", "signatures", "full", "call_graph")
	cmd.Flags().BoolVar(&req.IncludeTests, "tests", false, "list the tests that reach each symbol")
	cmd.Flags().BoolVar(&req.IncludeDependencies, "dependencies", false, "list the packages that the symbols use")
	cmd.Flags().Uint32Var(&req.MaxTokens, "max-tokens", 0, "a budget for names, signatures and sources, at 4 bytes a token")
	cmd.Flags().Uint32Var(&req.Limit, "limit", 10, "the most symbols to show")

	ask := func(cmd *cobra.Command, args []string, code client.Code) (*agentmeshv1.FindContextResponse, error) {
		number, known := dkodv1.ContextDepth_value[strings.ToUpper(strings.ReplaceAll(*depth, "-", "_"))]
		if !known {
			return nil, fmt.Errorf("there is no depth %q: give signatures, full or call_graph", *depth)
		}
		query, err := queryText(cmd, args)
		if err != nil {
			return nil, err
		}
		req.Query, req.Depth = query, dkodv1.ContextDepth(number)
		return code.Context(cmd.Context(), req)
	}
	return codeCommand(cmd, ask, func(out, notes io.Writer, reply *agentmeshv1.FindContextResponse) error {
		if len(reply.Context.Symbols) == 0 {
			advice := "try other words, or `agentmesh grep`"
			if req.MaxTokens > 0 {
				advice += ", or a larger --max-tokens"
			}
			fmt.Fprintf(notes, "No symbol matches: %s.\n", advice)
			return errRefused
		}
		showContext(out, reply, req.Depth)
		return nil
	})
}

// queryText joins a command's words, or reads standard input for "-". A pasted log may be in any encoding.
func queryText(cmd *cobra.Command, words []string) (string, error) {
	const limit = 16 << 20
	text := strings.Join(words, " ")
	if text == "-" {
		data, err := io.ReadAll(io.LimitReader(transform.NewReader(cmd.InOrStdin(), unicode.BOMOverride(transform.Nop)), limit+1))
		if err != nil {
			return "", fmt.Errorf("read the question: %w", err)
		}
		if len(data) > limit {
			return "", fmt.Errorf("the question is over %d MiB: give its start and the end of its log", limit>>20)
		}
		text = string(data)
	}
	return strings.ToValidUTF8(text, " "), nil
}

func showContext(out io.Writer, reply *agentmeshv1.FindContextResponse, depth dkodv1.ContextDepth) {
	byID := make(map[string]*agentmeshv1.SymbolInfo)
	for _, s := range reply.Symbols {
		byID[s.Id] = s
	}
	list := func(role string, ids []string) {
		for _, id := range ids {
			if s := byID[id]; s != nil {
				fmt.Fprintf(out, "  %-7s %s\n", role, placeOf(s))
			}
		}
	}
	for i, found := range reply.Context.Symbols {
		if i > 0 {
			fmt.Fprintln(out)
		}
		s := found.Symbol
		fmt.Fprintf(out, "%s:%d  %s (%s)\n", s.FilePath, byID[s.Id].GetLine(), s.QualifiedName, s.Kind)
		showDeclaration(out, found, depth)
		list("caller", found.CallerIds)
		list("used by", otherUsers(reply.Context.CallGraph, found))
		list("callee", found.CalleeIds)
		list("test", found.TestSymbolIds)
		for _, d := range reply.Context.Dependencies {
			if slices.Contains(d.UsedBySymbolIds, s.Id) {
				fmt.Fprintf(out, "  %-7s %s\n", "needs", strings.TrimSpace(d.Package+" "+d.VersionReq))
			}
		}
	}
}

func showDeclaration(out io.Writer, found *dkodv1.SymbolResult, depth dkodv1.ContextDepth) {
	if found.Source != nil {
		fmt.Fprintln(out, indented(*found.Source))
		return
	}
	fmt.Fprintln(out, indented(found.Symbol.Signature))
	if summary, _, _ := strings.Cut(found.Symbol.GetDocComment(), "\n"); summary != "" {
		fmt.Fprintln(out, indented(summary))
	}
	if depth != dkodv1.ContextDepth_SIGNATURES {
		fmt.Fprintln(out, indented("(the source does not fit the budget)"))
	}
}

// otherUsers returns the ids of the symbols that use one without calling it.
func otherUsers(edges []*dkodv1.CallEdgeRef, of *dkodv1.SymbolResult) []string {
	var ids []string
	for _, edge := range edges {
		if edge.CalleeId == of.Symbol.Id && !slices.Contains(of.CallerIds, edge.CallerId) && !slices.Contains(ids, edge.CallerId) {
			ids = append(ids, edge.CallerId)
		}
	}
	return ids
}

func indented(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\n", "\n    ")
}
