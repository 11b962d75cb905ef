package query

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const (
	// versionsPerPage bounds the work of one call on a long history.
	versionsPerPage = 5000
	maxNoteBytes    = 4000
)

// Versions is a codebase's main line up to the version that a View rests on.
type Versions struct {
	Store    *state.Store
	Codebase string
	Latest   uint64
}

// place is where a walk through history stands: the next version to read, and
// where the symbol is in it.
type place struct {
	version    uint64
	path, name string
}

// SymbolHistory lists the versions that changed a symbol's text, newest first.
// It compares trees, since a version's own list of symbols may be cut.
func SymbolHistory(ctx context.Context, v View, versions Versions, req *agentmeshv1.SymbolHistoryRequest) (*agentmeshv1.SymbolHistoryResponse, error) {
	limit, err := setting("the limit", req.GetLimit(), 20, 200)
	if err != nil {
		return nil, err
	}
	at, unknown := v.startOfHistory(req, versions.Latest)
	if at.version == 0 {
		return nil, unknown
	}
	current, err := versions.read(at)
	if err != nil {
		return nil, err
	}
	response := &agentmeshv1.SymbolHistoryResponse{}
	for read := 0; at.version > 0; read++ {
		if read == versionsPerPage || len(response.Revisions) == limit {
			response.NextPageToken = at.token()
			return response, nil
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		previous, change, err := versions.stepBack(current)
		if err != nil {
			return nil, err
		}
		if change != "" {
			response.Revisions = append(response.Revisions, current.revision(change))
		}
		current, at = previous, previous.place
	}
	if len(response.Revisions) == 0 && unknown != nil {
		return nil, unknown
	}
	return response, nil
}

// startOfHistory may give both a place and an error: path::name can be a symbol
// that was deleted, and the error stands only if history never had it.
func (v View) startOfHistory(req *agentmeshv1.SymbolHistoryRequest, latest uint64) (place, error) {
	if req.GetPageToken() != "" {
		return parseToken(req.GetPageToken(), latest)
	}
	s, err := v.symbolNamed(req.GetSymbol())
	if err == nil {
		return place{latest, s.Path, s.QualifiedName}, nil
	}
	if given, name, ok := strings.Cut(req.GetSymbol(), "::"); ok && fault.KindOf(err) == fault.NotFound {
		if path, pathErr := gitobj.CleanPath(given); pathErr == nil {
			return place{latest, path, name}, err
		}
	}
	return place{}, err
}

func (p place) token() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d\x00%s\x00%s", p.version, p.path, p.name))
}

func parseToken(token string, latest uint64) (place, error) {
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if parts := strings.SplitN(string(raw), "\x00", 3); err == nil && len(parts) == 3 {
		if version, err := strconv.ParseUint(parts[0], 10, 64); err == nil && version > 0 && version <= latest {
			return place{version, parts[1], parts[2]}, nil
		}
	}
	return place{}, fault.New(fault.Invalid, "the page token is not one that this history gave: ask again without it")
}

// snapshot is a symbol's file in one version. Before version 1 there is nothing.
type snapshot struct {
	place
	record *record.Version
	tree   gitobj.Tree
	entry  gitobj.Entry
}

func (h Versions) read(at place) (snapshot, error) {
	s := snapshot{place: at}
	if at.version == 0 {
		return s, nil
	}
	var err error
	if s.record, err = h.Store.Version(h.Codebase, at.version); err != nil {
		return s, err
	}
	s.tree = h.Store.Tree(h.Codebase, gitobj.HashFrom(s.record.GetTree()))
	s.entry, err = s.tree.Entry(at.path)
	return s, err
}

// text returns nil where the symbol does not exist.
func (s snapshot) text() ([]byte, error) {
	if !s.entry.Mode.IsRegular() {
		return nil, nil
	}
	facts, err := state.Facts(s.tree, s.path, s.entry)
	if err != nil || facts == nil {
		return nil, err
	}
	i := slices.IndexFunc(facts.Symbols, func(symbol syntax.Symbol) bool { return symbol.QualifiedName == s.name })
	if i < 0 {
		return nil, nil
	}
	content, err := s.tree.Blob(s.entry.Hash)
	if err != nil {
		return nil, err
	}
	return content[facts.Symbols[i].Start:facts.Symbols[i].End], nil
}

// stepBack reads the version before, and says what current did to the symbol, if anything.
func (h Versions) stepBack(current snapshot) (previous snapshot, change string, err error) {
	previous, err = h.read(place{current.version - 1, current.path, current.name})
	if err != nil || previous.entry == current.entry {
		return previous, "", err
	}
	before, err := previous.text()
	if err != nil {
		return previous, "", err
	}
	after, err := current.text()
	switch {
	case err != nil || bytes.Equal(before, after):
		return previous, "", err
	case previous.version == 0:
		return previous, "imported", nil
	case after == nil:
		return previous, string(syntax.Deleted), nil
	case before != nil:
		return previous, string(syntax.Modified), nil
	}
	if origin := current.origin(); origin != "" {
		previous, err = h.read(place{previous.version, origin, current.name})
		return previous, "moved", err
	}
	return previous, string(syntax.Added), nil
}

// origin is the one other file that lost a symbol of this name in this version, or "".
func (s snapshot) origin() string {
	var paths []string
	for _, c := range s.record.GetSymbols() {
		if c.GetName() == s.name && c.GetChange() == string(syntax.Deleted) {
			paths = append(paths, string(c.GetPath()))
		}
	}
	if len(paths) != 1 {
		return ""
	}
	return paths[0]
}

func (s snapshot) revision(change string) *agentmeshv1.SymbolRevision {
	// A change to a member is a change to its class, and the reverse may be.
	var rationales []string
	for _, c := range s.record.GetSymbols() {
		related := strings.HasPrefix(c.GetName()+".", s.name+".") || strings.HasPrefix(s.name, c.GetName()+".")
		if related && string(c.GetPath()) == s.path && c.GetRationale() != "" && !slices.Contains(rationales, c.GetRationale()) {
			rationales = append(rationales, c.GetRationale())
		}
	}
	return &agentmeshv1.SymbolRevision{
		Version:       state.VersionName(s.version),
		Commit:        gitobj.HashFrom(s.record.GetCommit()).String(),
		Time:          time.UnixMilli(s.record.GetTime()).UTC().Format(time.RFC3339),
		Path:          Clean(s.path),
		QualifiedName: clip(s.name, maxSignatureBytes),
		Change:        change,
		Agent:         clip(s.record.GetAgent(), maxSignatureBytes),
		Intent:        clip(s.record.GetIntent(), maxNoteBytes),
		Rationale:     clip(strings.Join(rationales, "; "), maxNoteBytes),
		ChangesetId:   s.record.GetChangesetId(),
	}
}
