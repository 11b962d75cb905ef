package rpc

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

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
	if folder.Sent, err = sentTrees(first.Sent); err != nil {
		return err
	}
	for _, id := range first.KeptConflicts {
		folder.Kept = append(folder.Kept, string(id))
	}
	for _, path := range first.Unsettled {
		cleaned, err := gitobj.CleanPath(string(path))
		if err != nil {
			return err
		}
		folder.Unsettled = append(folder.Unsettled, cleaned)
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
	overlaps, err := s.Sessions.Overlaps(first.SessionId)
	if err != nil {
		return err
	}
	return stream.SendAndClose(&agentmeshv1.ReplaceEditsResponse{Warnings: warningsOf(overlaps)})
}

// hashOf gives zero for no text.
func hashOf(text string) (hash gitobj.Hash, err error) {
	if text != "" && hash.UnmarshalText([]byte(text)) != nil {
		return hash, fault.New(fault.Invalid, "%.80q is not a git hash: give all 40 digits", text)
	}
	return hash, nil
}

func sentTrees(given []*agentmeshv1.SentTree) (sent []session.SentTree, err error) {
	const most = 1000
	for _, one := range given[max(0, len(given)-most):] {
		tree, err := hashOf(one.Tree)
		if err != nil {
			return nil, err
		}
		if uuid.Validate(one.ChangesetId) != nil {
			return nil, fault.New(fault.Invalid, "%.80q is not a changeset's id", one.ChangesetId)
		}
		sent = append(sent, session.SentTree{Changeset: one.ChangesetId, Tree: tree})
	}
	return sent, nil
}

func (s folderService) GetEdits(req *agentmeshv1.GetEditsRequest, stream grpc.ServerStreamingServer[agentmeshv1.GetEditsResponse]) error {
	sent, err := sentTrees(req.Sent)
	if err != nil {
		return err
	}
	edits, err := s.Sessions.Edits(req.SessionId, sent)
	if err != nil {
		return err
	}
	message := &agentmeshv1.GetEditsResponse{
		Version: state.VersionName(edits.Version.Number), Commit: gitobj.HashFrom(edits.Version.Commit).String(),
		ChangesetId: edits.Changeset, Tree: edits.Tree.String(), SubmittedTree: edits.Submitted.String(), Submitted: edits.SameAsSubmitted,
		Held: heldOf(edits.Held),
	}
	if v := edits.Landed; v != nil {
		message.Landed = &agentmeshv1.LandedTree{Tree: edits.LandedTree.String(), Version: state.VersionName(v.Number), Commit: gitobj.HashFrom(v.Commit).String()}
	}
	for _, path := range edits.Unsettled {
		message.Unsettled = append(message.Unsettled, []byte(path))
	}
	if req.WithWarnings {
		overlaps, err := s.Sessions.Overlaps(req.SessionId)
		if err != nil {
			return err
		}
		message.Warnings = warningsOf(overlaps)
	}
	size := 0
	for _, p := range edits.Paths {
		listed := editedPath(p)
		if req.WithContent && p.Current.HasBlob() && p.Current.Hash != p.Base.Hash {
			if listed.Content, err = s.Sessions.Blob(req.SessionId, p.Current.Hash); err != nil {
				return err
			}
		}
		message.Paths = append(message.Paths, listed)
		size += proto.Size(listed)
		if size >= streamedBytes {
			if err := stream.Send(message); err != nil {
				return err
			}
			message, size = &agentmeshv1.GetEditsResponse{}, 0
		}
	}
	return stream.Send(message)
}

func editedPath(p workspace.EditedPath) *agentmeshv1.EditedPath {
	listed := &agentmeshv1.EditedPath{Path: []byte(p.Path), Base: treeEntry(p.Base), Current: treeEntry(p.Current)}
	if len(p.Reasons) > 0 {
		listed.Conflict = &agentmeshv1.PathConflict{Reasons: cleanAll(p.Reasons), Markers: p.Markers, AcrossFiles: p.AcrossFiles}
		for _, id := range p.IDs {
			listed.Conflict.Ids = append(listed.Conflict.Ids, []byte(id))
		}
	}
	return listed
}

func treeEntry(e gitobj.Entry) *agentmeshv1.TreeEntry {
	if !e.Exists() {
		return nil
	}
	return &agentmeshv1.TreeEntry{Mode: uint32(e.Mode), Hash: e.Hash[:]}
}

func (s folderService) GetHistory(req *agentmeshv1.GetHistoryRequest, stream grpc.ServerStreamingServer[agentmeshv1.GetHistoryResponse]) error {
	codebase, err := s.Sessions.CodebaseOf(req.SessionId)
	if err != nil {
		return err
	}
	history, err := s.Upstream.History(stream.Context(), codebase, req.Have, req.Want)
	if err != nil {
		return err
	}
	if err := stream.Send(&agentmeshv1.GetHistoryResponse{Commit: history.Commit.String(), Cuts: hashTexts(history.Cuts)}); err != nil {
		return err
	}
	pack := bufio.NewWriterSize(packSender{stream}, streamedBytes/16)
	if err := history.WritePack(pack); err != nil {
		return err
	}
	return pack.Flush()
}

type packSender struct {
	stream grpc.ServerStreamingServer[agentmeshv1.GetHistoryResponse]
}

func (p packSender) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, streamedBytes) {
		if err := p.stream.Send(&agentmeshv1.GetHistoryResponse{Pack: bytes.Clone(part)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (s folderService) GetMirror(ctx context.Context, req *agentmeshv1.GetMirrorRequest) (*agentmeshv1.GetMirrorResponse, error) {
	codebase, err := s.Sessions.CodebaseOf(req.SessionId)
	if err != nil {
		return nil, err
	}
	mirror, err := s.Upstream.MirrorPacks(ctx, codebase)
	return &agentmeshv1.GetMirrorResponse{Packs: []byte(mirror.Dir), Commit: mirror.Commit.String(), Cuts: hashTexts(mirror.Cuts), Source: []byte(s.Upstream.Source(codebase))}, err
}

func (s folderService) GetSetup(_ context.Context, req *agentmeshv1.GetSetupRequest) (*agentmeshv1.GetSetupResponse, error) {
	codebase, err := s.Sessions.CodebaseOf(req.SessionId)
	if err != nil {
		return nil, err
	}
	lines, err := s.Preflight.SetupByHand(codebase, req.Version)
	return &agentmeshv1.GetSetupResponse{Lines: cleanAll(lines)}, err
}

func (s folderService) NoteDeleted(_ context.Context, req *agentmeshv1.NoteDeletedRequest) (*agentmeshv1.NoteDeletedResponse, error) {
	return &agentmeshv1.NoteDeletedResponse{}, s.Sessions.NoteDeleted(req.SessionId)
}

func hashTexts(hashes []gitobj.Hash) (texts []string) {
	for _, hash := range hashes {
		texts = append(texts, hash.String())
	}
	return texts
}
