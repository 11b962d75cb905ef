package rpc

import (
	"cmp"
	"context"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/workspace"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type sessionService struct {
	agentmeshv1.UnimplementedSessionServiceServer
	*Server
}

var fileModes = map[agentmeshv1.FileMode]gitobj.Mode{
	agentmeshv1.FileMode_FILE_MODE_UNSPECIFIED: 0,
	agentmeshv1.FileMode_FILE_MODE_REGULAR:     gitobj.ModeFile,
	agentmeshv1.FileMode_FILE_MODE_EXECUTABLE:  gitobj.ModeExecutable,
	agentmeshv1.FileMode_FILE_MODE_SYMLINK:     gitobj.ModeSymlink,
}

func (s sessionService) Edit(_ context.Context, req *agentmeshv1.EditRequest) (*agentmeshv1.EditResponse, error) {
	results, err := s.write(req.SessionId, req.Edits)
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.EditResponse{Warnings: warningsOf(results), Changes: symbolChangesOf(results)}, nil
}

func (s sessionService) write(id string, edits []*agentmeshv1.FileEdit) (results []session.Written, err error) {
	writes := make([]workspace.Write, len(edits))
	for i, edit := range edits {
		if writes[i], err = writeOf(edit); err != nil {
			return nil, err
		}
	}
	return s.Sessions.Write(id, writes)
}

func (s sessionService) Sync(ctx context.Context, req *agentmeshv1.SyncRequest) (*agentmeshv1.SyncResponse, error) {
	synced, err := s.Sessions.Sync(ctx, req.SessionId)
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.SyncResponse{Version: state.VersionName(synced.Version), Conflicts: symbolConflicts(synced.Conflicts)}, nil
}

func (s sessionService) Offer(_ context.Context, req *agentmeshv1.OfferRequest) (*agentmeshv1.OfferResponse, error) {
	const most = 100
	left, err := s.Sessions.Offer(req.SessionId)
	reply := &agentmeshv1.OfferResponse{}
	for _, work := range left[:min(len(left), most)] {
		files := cleanAll(work.Files[:min(len(work.Files), most)])
		reply.Left = append(reply.Left, &agentmeshv1.LeftWork{ChangesetId: work.Changeset, Agent: work.Agent, Intent: work.Intent, Files: files})
	}
	holds, holdsErr := s.Sessions.EarlierHolds(req.SessionId)
	for _, held := range holds {
		reply.Held = append(reply.Held, heldOf(held))
	}
	return reply, cmp.Or(err, holdsErr)
}

func (s sessionService) Withdraw(ctx context.Context, req *agentmeshv1.WithdrawRequest) (*agentmeshv1.WithdrawResponse, error) {
	held, err := s.Sessions.Withdraw(ctx, req.SessionId)
	return &agentmeshv1.WithdrawResponse{Held: heldOf(held)}, err
}

func writeOf(edit *agentmeshv1.FileEdit) (workspace.Write, error) {
	mode, known := fileModes[edit.GetMode()]
	if !known {
		return workspace.Write{}, fault.New(fault.Invalid, "%d is not a file mode: use one of agentmesh.v1.FileMode", edit.GetMode())
	}
	write := workspace.Write{Path: string(edit.GetPath()), Content: edit.GetContent(), Mode: mode, Delete: edit.GetDelete(), RequireRead: edit.GetRequireRead()}
	switch part := edit.GetPart().(type) {
	case *agentmeshv1.FileEdit_Replace:
		write.Replace = &workspace.Replacement{Old: part.Replace.GetOldText(), New: part.Replace.GetNewText(), All: part.Replace.GetAll()}
	case *agentmeshv1.FileEdit_Symbol:
		change, err := changeOf(part.Symbol)
		write.Symbol = &change
		return write, err
	case *agentmeshv1.FileEdit_RenameFrom:
		if write.From = string(part.RenameFrom); write.From == "" {
			return write, fault.New(fault.Invalid, "rename_from is empty: name the file to move")
		}
	}
	return write, nil
}
