package rpc

import (
	"cmp"
	"slices"

	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// exportChunk is about how much one message of an export carries.
const exportChunk = 1 << 20

type codebaseService struct {
	agentmeshv1.UnimplementedCodebaseServiceServer
	*Server
}

func (s codebaseService) Import(req *agentmeshv1.ImportRequest, stream grpc.ServerStreamingServer[agentmeshv1.ImportResponse]) error {
	ctx := stream.Context()
	codebase, err := s.Upstream.Import(ctx, upstream.ImportRequest{
		Source:      string(req.Source),
		Name:        req.Name,
		Identity:    principalOf(ctx).Identity,
		FullHistory: req.FullHistory,
		// A send fails only once the caller has gone, which also ends the context.
		Progress: func(p upstream.Progress) { _ = stream.Send(importEvent(p)) },
	})
	if err != nil {
		return err
	}
	s.Preflight.Begin(codebase)
	return stream.Send(&agentmeshv1.ImportResponse{Event: &agentmeshv1.ImportResponse_Codebase{Codebase: codebaseStatus(codebase)}})
}

func importEvent(p upstream.Progress) *agentmeshv1.ImportResponse {
	if p.Warning != "" {
		return &agentmeshv1.ImportResponse{Event: &agentmeshv1.ImportResponse_Warning{Warning: text(p.Warning, maxMessageText)}}
	}
	return &agentmeshv1.ImportResponse{Event: &agentmeshv1.ImportResponse_Progress{Progress: &agentmeshv1.ImportProgress{
		Stage: p.Stage, Files: uint64(p.Files), TotalFiles: uint64(p.TotalFiles), Bytes: uint64(p.Bytes), TotalBytes: uint64(p.TotalBytes),
	}}}
}

func (s codebaseService) Export(req *agentmeshv1.ExportRequest, stream grpc.ServerStreamingServer[agentmeshv1.ExportResponse]) error {
	codebase, err := s.Upstream.Current(stream.Context(), req.Codebase)
	if err != nil {
		return err
	}
	version, err := s.Store.FindVersion(codebase.Name, cmp.Or(req.Version, state.VersionName(codebase.Version)))
	if err != nil {
		return err
	}
	out := exporter{stream: stream, message: &agentmeshv1.ExportResponse{
		Codebase: codebase.Name, Version: state.VersionName(version.Number), Commit: gitobj.HashFrom(version.Commit).String(),
	}}
	tree := s.Store.Tree(codebase.Name, gitobj.HashFrom(version.Tree))
	if err := tree.Walk("", func(path string, e gitobj.Entry) error { return out.file(tree, path, e) }); err != nil {
		return err
	}
	return stream.Send(out.message)
}

// exporter packs small files into one message, and spreads a large one over several.
type exporter struct {
	stream  grpc.ServerStreamingServer[agentmeshv1.ExportResponse]
	message *agentmeshv1.ExportResponse
	size    int
}

func (x *exporter) file(tree gitobj.Tree, path string, e gitobj.Entry) (err error) {
	var content []byte
	if e.HasBlob() {
		if content, err = tree.Blob(e.Hash); err != nil {
			return err
		}
	}
	first := min(len(content), exportChunk)
	if err := x.add(&agentmeshv1.ExportChunk{Path: []byte(path), Mode: uint32(e.Mode), Data: content[:first]}); err != nil {
		return err
	}
	for data := range slices.Chunk(content[first:], exportChunk) {
		if err := x.add(&agentmeshv1.ExportChunk{Data: data}); err != nil {
			return err
		}
	}
	return nil
}

func (x *exporter) add(chunk *agentmeshv1.ExportChunk) error {
	const overhead = 16
	x.message.Chunks = append(x.message.Chunks, chunk)
	if x.size += len(chunk.Path) + len(chunk.Data) + overhead; x.size < exportChunk {
		return nil
	}
	full := x.message
	x.message, x.size = &agentmeshv1.ExportResponse{}, 0
	return x.stream.Send(full)
}
