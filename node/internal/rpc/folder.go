package rpc

import (
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/workspace"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	// A streamed message is sent once it holds this much.
	streamedBytes = 1 << 20
	// maxReplacedBytes bounds what one ReplaceEdits holds in memory.
	maxReplacedBytes = 1 << 30
)

type folderService struct {
	agentmeshv1.UnimplementedFolderServiceServer
	*Server
}

func (s folderService) ReplaceEdits(stream grpc.ClientStreamingServer[agentmeshv1.ReplaceEditsRequest, agentmeshv1.ReplaceEditsResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	// Only a session's holder may make the node keep what follows.
	if _, err := s.Sessions.Status(first.SessionId); err != nil {
		return err
	}
	folder := session.Folder{Version: first.Version, Origin: first.Origin}
	for _, id := range first.KeptConflicts {
		folder.Kept = append(folder.Kept, string(id))
	}
	size := 0
	for message := first; !errors.Is(err, io.EOF); message, err = stream.Recv() {
		if err != nil {
			return err
		}
		for _, based := range message.Edits {
			write, err := writeOf(based.Edit)
			if err != nil {
				return err
			}
			const overhead = 1 << 10
			if size += len(write.Content) + len(write.Path) + overhead; size > maxReplacedBytes {
				return fault.New(fault.Limit, "the edits are over 1 GiB together: land them in parts, or add build output to .gitignore")
			}
			base := gitobj.Entry{Mode: gitobj.Mode(based.Base.GetMode()), Hash: gitobj.HashFrom(based.Base.GetHash())}
			folder.Writes = append(folder.Writes, workspace.BasedWrite{Write: write, Base: base})
		}
	}
	if err := s.Sessions.Replace(stream.Context(), first.SessionId, folder); err != nil {
		return err
	}
	return stream.SendAndClose(&agentmeshv1.ReplaceEditsResponse{})
}

func (s folderService) ListTree(req *agentmeshv1.ListTreeRequest, stream grpc.ServerStreamingServer[agentmeshv1.ListTreeResponse]) error {
	version, paths, err := s.Sessions.Tree(req.SessionId)
	if err != nil {
		return err
	}
	message, size := &agentmeshv1.ListTreeResponse{Version: state.VersionName(version)}, 0
	for _, p := range paths {
		listed := &agentmeshv1.TreePath{Path: []byte(p.Path), Base: treeEntry(p.Base), Current: treeEntry(p.Current)}
		if len(p.Reasons) > 0 {
			listed.Conflict = &agentmeshv1.PathConflict{Reasons: cleanAll(p.Reasons), Markers: p.Markers, AcrossFiles: p.AcrossFiles}
			for _, id := range p.IDs {
				listed.Conflict.Ids = append(listed.Conflict.Ids, []byte(id))
			}
		}
		message.Paths = append(message.Paths, listed)
		const entries = 64
		if size += len(p.Path) + len(p.Markers) + entries; size >= streamedBytes {
			if err := stream.Send(message); err != nil {
				return err
			}
			message, size = &agentmeshv1.ListTreeResponse{Version: message.Version}, 0
		}
	}
	return stream.Send(message)
}

func treeEntry(e gitobj.Entry) *agentmeshv1.TreeEntry {
	if !e.Exists() {
		return nil
	}
	return &agentmeshv1.TreeEntry{Mode: uint32(e.Mode), Hash: e.Hash[:]}
}

func (s folderService) ReadBlobs(req *agentmeshv1.ReadBlobsRequest, stream grpc.ServerStreamingServer[agentmeshv1.ReadBlobsResponse]) error {
	if _, err := s.Sessions.Status(req.SessionId); err != nil {
		return err
	}
	var contents [][]byte
	size := 0
	for i, hash := range req.Hashes {
		content, err := s.Sessions.Blob(req.SessionId, gitobj.HashFrom(hash))
		if err != nil {
			return err
		}
		contents = append(contents, content)
		if size += len(content); size >= streamedBytes || i == len(req.Hashes)-1 {
			if err := stream.Send(&agentmeshv1.ReadBlobsResponse{Contents: contents}); err != nil {
				return err
			}
			contents, size = nil, 0
		}
	}
	return nil
}
