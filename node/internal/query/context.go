package query

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
)

const (
	tokensPerResult   = 100
	linkedResultCost  = 5 // in plain results
	fewestResults     = 10
	unbudgetedSources = 20
	mostResults       = 200

	// For each result. Impact lists more.
	mostCallers = 25
	mostCallees = 50
	mostTests   = 10

	// extrasBytes is room past maxReplyBytes, which sources may fill, for what is added after them.
	extrasBytes = 768 << 10
)

// Context answers the Agent Protocol's Context call. A source that does not fit
// the budget is left out whole, since callers edit it and submit it back.
func Context(ctx context.Context, v View, req *dkodv1.ContextRequest) (*dkodv1.ContextResponse, error) {
	reply, err := answer(ctx, v, req, 0)
	if err != nil {
		return nil, err
	}
	return reply.response, nil
}

// FindContext is Context with a description of every symbol that it mentions.
func FindContext(ctx context.Context, v View, req *agentmeshv1.FindContextRequest) (*agentmeshv1.FindContextResponse, error) {
	limit, err := setting("the limit", req.GetLimit(), 0, mostResults)
	if err != nil {
		return nil, err
	}
	reply, err := answer(ctx, v, &dkodv1.ContextRequest{
		Query: req.GetQuery(), Depth: req.GetDepth(), MaxTokens: req.GetMaxTokens(),
		IncludeTests: req.GetIncludeTests(), IncludeDependencies: req.GetIncludeDependencies(),
	}, limit)
	if err != nil {
		return nil, err
	}
	response := &agentmeshv1.FindContextResponse{Context: reply.response}
	room := allowance(maxReplyBytes + extrasBytes - proto.Size(response))
	described := make(map[string]bool)
	for _, s := range slices.Concat(reply.symbols, reply.mentioned) {
		if described[s.ID] {
			continue
		}
		described[s.ID] = true
		if info := v.symbolInfo(s); room.take(info) {
			response.Symbols = append(response.Symbols, info)
		}
	}
	return response, nil
}

// answer takes a limit of 0 to mean as many results as suit the budget.
func answer(ctx context.Context, v View, req *dkodv1.ContextRequest, limit int) (*contextReply, error) {
	budget := int(min(cmp.Or(req.GetMaxTokens(), math.MaxInt32), math.MaxInt32))
	reply := &contextReply{
		view: v, request: req, sources: v.sources(),
		response:   &dkodv1.ContextResponse{},
		tokensLeft: budget, bytesLeft: maxReplyBytes,
		edges: make(map[edgeKey]bool),
	}
	var unread error
	content := func(blob [20]byte) ([]byte, error) {
		var text []byte
		if unread = cmp.Or(unread, ctx.Err()); unread == nil {
			text, unread = v.Tree.Blob(blob)
		}
		return text, unread
	}
	found := v.Index.Search(v.Graph, search.Query{Text: req.GetQuery(), Limit: cmp.Or(limit, resultsFor(req)), Content: content})
	if unread != nil {
		return nil, unread
	}
	for _, s := range found {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		fitted, err := reply.add(s)
		if err != nil {
			return nil, err
		}
		if !fitted {
			break
		}
	}
	if req.GetIncludeDependencies() {
		reply.addDependencies()
	}
	reply.response.EstimatedTokens = uint32(budget - reply.tokensLeft)
	reply.fitDocs()
	return reply, nil
}

// resultsFor is how many results suit a request. One with its edges or tests
// takes several times the work to find, and to read.
func resultsFor(req *dkodv1.ContextRequest) int {
	results := search.DefaultLimit
	switch {
	case req.GetMaxTokens() > 0:
		results = int(req.GetMaxTokens() / tokensPerResult)
	case req.GetDepth() != dkodv1.ContextDepth_SIGNATURES:
		results = unbudgetedSources
	}
	if req.GetDepth() == dkodv1.ContextDepth_CALL_GRAPH || req.GetIncludeTests() {
		results /= linkedResultCost
	}
	return min(max(results, fewestResults), mostResults)
}

type edgeKey struct{ from, to, kind string }

// contextReply is a response that is being filled, best result first.
type contextReply struct {
	view     View
	request  *dkodv1.ContextRequest
	sources  sources
	response *dkodv1.ContextResponse

	tokensLeft, bytesLeft int
	symbols, mentioned    []graph.Symbol
	edges                 map[edgeKey]bool
}

// add reports whether there was room for the symbol, with or without its source.
func (r *contextReply) add(s graph.Symbol) (bool, error) {
	result := &dkodv1.SymbolResult{Symbol: r.view.symbolRef(s)}
	counted := len(result.Symbol.Name) + len(result.Symbol.Signature)
	fits := func(source int) bool {
		return tokens(counted+source) <= r.tokensLeft && proto.Size(result)+source <= r.bytesLeft
	}
	if !fits(0) {
		return false, nil
	}
	if r.request.GetDepth() != dkodv1.ContextDepth_SIGNATURES && fits(s.End-s.Start) {
		text, err := r.sources.of(s)
		if err != nil {
			return false, err
		}
		if source := Clean(string(text)); fits(len(source)) {
			result.Source = &source
		}
	}
	if r.request.GetDepth() == dkodv1.ContextDepth_CALL_GRAPH {
		r.addEdges(s, result)
	}
	if r.request.GetIncludeTests() {
		for _, test := range r.view.Graph.Tests(s, mostTests) {
			result.TestSymbolIds = append(result.TestSymbolIds, test.ID)
			r.mentioned = append(r.mentioned, test)
		}
	}
	r.tokensLeft -= tokens(counted + len(result.GetSource()))
	r.bytesLeft -= proto.Size(result)
	r.symbols = append(r.symbols, s)
	r.response.Symbols = append(r.response.Symbols, result)
	return true, nil
}

// fitDocs gives the doc comments what is left of the budget. The protocol does
// not count them, but whoever reads the reply pays for them. Each gets its first
// line before any gets the rest.
func (r *contextReply) fitDocs() {
	room := 4 * int64(r.tokensLeft)
	docs := make([]string, len(r.response.Symbols))
	for i, result := range r.response.Symbols {
		docs[i], result.Symbol.DocComment = result.Symbol.GetDocComment(), nil
		if first, _, _ := strings.Cut(docs[i], "\n"); first != "" && int64(len(first)) <= room {
			result.Symbol.DocComment = &first
			room -= int64(len(first))
		}
	}
	for i, result := range r.response.Symbols {
		if rest := int64(len(docs[i]) - len(result.Symbol.GetDocComment())); rest > 0 && rest <= room {
			result.Symbol.DocComment = &docs[i]
			room -= rest
		}
	}
}

func (r *contextReply) addEdges(s graph.Symbol, result *dkodv1.SymbolResult) {
	for _, edge := range r.view.Graph.Incoming(s, mostCallers) {
		r.addEdge(edge)
		r.mentioned = append(r.mentioned, edge.From)
		if edge.Kind.IsCall() && !slices.Contains(result.CallerIds, edge.From.ID) {
			result.CallerIds = append(result.CallerIds, edge.From.ID)
		}
	}
	outgoing := r.view.Graph.Outgoing(s)
	for _, edge := range outgoing[:min(len(outgoing), mostCallees)] {
		r.addEdge(edge)
		r.mentioned = append(r.mentioned, edge.To)
		if edge.Kind.IsCall() && !slices.Contains(result.CalleeIds, edge.To.ID) {
			result.CalleeIds = append(result.CalleeIds, edge.To.ID)
		}
	}
}

func (r *contextReply) addEdge(edge graph.Edge) {
	key := edgeKey{edge.From.ID, edge.To.ID, string(edge.Kind)}
	if r.edges[key] {
		return
	}
	r.edges[key] = true
	ref := &dkodv1.CallEdgeRef{CallerId: key.from, CalleeId: key.to, Kind: key.kind}
	r.bytesLeft -= proto.Size(ref)
	r.response.CallGraph = append(r.response.CallGraph, ref)
}

func (r *contextReply) addDependencies() {
	room := allowance(r.bytesLeft + extrasBytes)
	for _, d := range r.view.Graph.Dependencies(r.symbols) {
		ref := &dkodv1.DependencyRef{Package: Clean(d.Package), VersionReq: Clean(d.Version), UsedBySymbolIds: d.UsedBy}
		if room.take(ref) {
			r.response.Dependencies = append(r.response.Dependencies, ref)
		}
	}
}
