package rpc

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/workspace"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var operations = map[dkodv1.ChangeType]workspace.Operation{
	dkodv1.ChangeType_MODIFY_FUNCTION: workspace.Modify,
	dkodv1.ChangeType_MODIFY_TYPE:     workspace.Modify,
	dkodv1.ChangeType_ADD_FUNCTION:    workspace.Add,
	dkodv1.ChangeType_ADD_TYPE:        workspace.Add,
	dkodv1.ChangeType_DELETE_FUNCTION: workspace.Delete,
	dkodv1.ChangeType_ADD_DEPENDENCY:  workspace.AddDependency,
}

func changeOf(c *dkodv1.Change) (workspace.Change, error) {
	operation, known := operations[c.GetType()]
	if !known {
		return workspace.Change{}, fault.New(fault.Invalid, "%d is not a change type: use one of dkod.v1.ChangeType", c.GetType())
	}
	return workspace.Change{
		Operation: operation,
		Path:      c.GetFilePath(),
		Symbol:    c.GetSymbolName(),
		SymbolID:  c.GetOldSymbolId(),
		Source:    c.GetNewSource(),
		Rationale: c.GetRationale(),
	}, nil
}

func changesOf(given []*dkodv1.Change) (changes []workspace.Change, err error) {
	changes = make([]workspace.Change, len(given))
	for i, c := range given {
		if changes[i], err = changeOf(c); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func (s agentService) Submit(ctx context.Context, req *dkodv1.SubmitRequest) (*dkodv1.SubmitResponse, error) {
	changes, err := changesOf(req.Changes)
	if err != nil {
		return nil, err
	}
	result, err := s.Sessions.Submit(ctx, req.SessionId, session.Submission{Changeset: req.ChangesetId, Intent: req.Intent, Changes: changes})
	if err != nil {
		return nil, err
	}
	return submitResponse(result), nil
}

func submitResponse(result session.Submitted) *dkodv1.SubmitResponse {
	reply := &dkodv1.SubmitResponse{ChangesetId: result.Changeset}
	switch {
	case len(result.Rejections) > 0:
		reply.Status = dkodv1.SubmitStatus_REJECTED
		for _, r := range result.Rejections {
			reply.Errors = append(reply.Errors, &dkodv1.SubmitError{
				Message:  text(r.Message, maxMessageText),
				FilePath: optional(text(r.Path, maxMessageText)),
				SymbolId: optional(text(r.SymbolID, maxMessageText)),
			})
		}
	case len(result.Conflicts) > 0:
		reply.Status = dkodv1.SubmitStatus_CONFLICT
		reply.ConflictBlock = &dkodv1.SubmitConflictBlock{ConflictingSymbols: symbolConflicts(result.Conflicts), Message: summarise(result.Conflicts)}
		// Some clients hide the block, and take no errors for success.
		for _, c := range listed(result.Conflicts) {
			reply.Errors = append(reply.Errors, &dkodv1.SubmitError{Message: clean(c.Describe()), FilePath: new(clean(c.Path))})
		}
	default:
		reply.NewVersion = new(state.VersionName(result.HeadVersion))
		reply.ReviewSummary = reviewSummary(result.Review)
	}
	return reply
}

func (s agentService) PreSubmitCheck(ctx context.Context, req *dkodv1.PreSubmitCheckRequest) (*dkodv1.PreSubmitCheckResponse, error) {
	preview, err := s.Sessions.Preview(ctx, req.SessionId)
	if err != nil {
		return nil, err
	}
	reply := &dkodv1.PreSubmitCheckResponse{
		HasConflicts:   len(preview.Conflicts) > 0,
		FilesModified:  uint32(preview.Files),
		SymbolsChanged: uint32(preview.Symbols),
	}
	for _, c := range listed(preview.Conflicts) {
		reply.PotentialConflicts = append(reply.PotentialConflicts, &dkodv1.SemanticConflict{
			FilePath:    clean(c.Path),
			SymbolName:  clean(c.Symbol),
			OurChange:   string(c.Ours.Change),
			TheirChange: string(c.Theirs.Change),
		})
	}
	return reply, nil
}
