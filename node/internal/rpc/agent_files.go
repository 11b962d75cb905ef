package rpc

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/workspace"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// maxListedSymbols bounds the symbols that one write reports.
const maxListedSymbols = 10_000

func contentHash(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func (s agentService) FileRead(_ context.Context, req *dkodv1.FileReadRequest) (*dkodv1.FileReadResponse, error) {
	file, err := s.Sessions.Read(req.SessionId, req.Path)
	if err != nil {
		return nil, err
	}
	return &dkodv1.FileReadResponse{Content: file.Content, Hash: contentHash(file.Content), ModifiedInSession: file.Modified}, nil
}

func (s agentService) FileWrite(_ context.Context, req *dkodv1.FileWriteRequest) (*dkodv1.FileWriteResponse, error) {
	results, err := s.Sessions.Write(req.SessionId, []workspace.Write{{Path: req.Path, Content: req.Content}})
	if err != nil {
		return nil, err
	}
	return &dkodv1.FileWriteResponse{NewHash: contentHash(req.Content), DetectedChanges: symbolChangesOf(results), ConflictWarnings: warningsOf(results)}, nil
}

func symbolChangesOf(results []session.Written) []*dkodv1.SymbolChange {
	var changes []*dkodv1.SymbolChange
	for _, result := range results {
		for _, symbol := range result.Symbols {
			changes = append(changes, &dkodv1.SymbolChange{SymbolName: clean(symbol.Name), ChangeType: string(symbol.Change)})
		}
	}
	return changes[:min(len(changes), maxListedSymbols)]
}

func warningsOf(results []session.Written) []*dkodv1.ConflictWarning {
	const enough = 1000
	var warnings []*dkodv1.ConflictWarning
	for _, result := range results {
		for _, w := range result.Warnings {
			warnings = append(warnings, &dkodv1.ConflictWarning{
				FilePath:             clean(w.Path),
				SymbolName:           clean(w.Symbol),
				ConflictingAgent:     w.Agent,
				ConflictingSessionId: w.Alias,
				Message:              clean(w.Message),
			})
		}
	}
	return warnings[:min(len(warnings), enough)]
}

func (s agentService) FileList(_ context.Context, req *dkodv1.FileListRequest) (*dkodv1.FileListResponse, error) {
	files, err := s.Sessions.List(req.SessionId, req.GetPrefix(), req.OnlyModified)
	if err != nil {
		return nil, err
	}
	reply := &dkodv1.FileListResponse{Files: make([]*dkodv1.FileEntry, len(files))}
	for i, file := range files {
		reply.Files[i] = &dkodv1.FileEntry{Path: clean(file.Path), ModifiedInSession: file.Modified, ModifiedByOther: clean(file.ByOthers)}
	}
	return reply, nil
}
