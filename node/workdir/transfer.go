package workdir

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var fileModes = map[uint32]agentmeshv1.FileMode{
	modeFile:       agentmeshv1.FileMode_FILE_MODE_REGULAR,
	modeExecutable: agentmeshv1.FileMode_FILE_MODE_EXECUTABLE,
	modeSymlink:    agentmeshv1.FileMode_FILE_MODE_SYMLINK,
}

func folderService(s *client.Session) agentmeshv1.FolderServiceClient {
	return agentmeshv1.NewFolderServiceClient(s.Client().Conn())
}

func (f *Folder) sentTrees() (trees []*agentmeshv1.SentTree) {
	for _, one := range f.state.Sent {
		trees = append(trees, &agentmeshv1.SentTree{ChangesetId: one.Changeset, Tree: one.Tree})
	}
	return trees
}

// send makes the session hold exactly the snapshot's version and edits, less any that have landed. It returns where others work on the same.
func (f *Folder) send(ctx context.Context, s *client.Session, snap *snapshot, unsettled [][]byte) ([]*dkodv1.ConflictWarning, error) {
	if len(snap.leaks) > 0 {
		return nil, &Leak{snap.leaking()}
	}
	if err := f.requireFilters(ctx, snap); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := folderService(s).ReplaceEdits(ctx)
	if err != nil {
		return nil, err
	}
	sendEdit := func(n name, content []byte) error {
		edit := snap.edits[n]
		return stream.Send(&agentmeshv1.ReplaceEditsRequest{Edits: []*agentmeshv1.BasedEdit{{
			Edit: &agentmeshv1.FileEdit{Path: []byte(n), Content: content, Mode: fileModes[edit.to.Mode], Delete: !edit.to.exists()},
			Base: edit.from.message(),
		}}})
	}
	err = stream.Send(&agentmeshv1.ReplaceEditsRequest{
		SessionId: s.ID, Version: snap.base, Origin: f.state.Origin, KeptConflicts: f.state.Kept, Sent: f.sentTrees(), Unsettled: unsettled,
	})
	for _, n := range snap.edits.names() {
		if err == nil && !snap.edits[n].to.exists() {
			err = sendEdit(n, nil)
		}
	}
	if err == nil {
		err = f.git.eachBlob(ctx, after(snap.edits), sendEdit)
	}
	// A Send that fails with io.EOF only says that the call is over. CloseAndRecv says why.
	if err != nil && err != io.EOF { //nolint:errorlint // one that is wrapped is git's
		return nil, err
	}
	reply, err := stream.CloseAndRecv()
	return reply.GetWarnings(), err
}

// share is send, unless the session holds the snapshot already. Sending it again would outdate a submission.
func (f *Folder) share(ctx context.Context, s *client.Session, snap *snapshot) (*standing, error) {
	unsettled, err := f.unsettled(ctx, snap)
	if err != nil {
		return nil, err
	}
	at, err := f.readStanding(ctx, s, withOverlaps)
	if err != nil || at.commit == snap.base && at.tree == snap.tree && !at.hasConflicts() && slices.EqualFunc(at.unsettled, unsettled, bytes.Equal) {
		return at, err
	}
	if _, err := f.send(ctx, s, snap, unsettled); err != nil {
		return nil, err
	}
	return f.readStanding(ctx, s, withOverlaps)
}

// sendAndSync then brings the session to the head.
func (f *Folder) sendAndSync(ctx context.Context, s *client.Session, snap *snapshot) ([]*dkodv1.ConflictWarning, error) {
	warnings, err := f.send(ctx, s, snap, nil)
	if err == nil {
		_, err = s.Sync(ctx)
	}
	return warnings, err
}

// standing is what a session holds: a version, with edits and conflicts on top.
type standing struct {
	version, commit string
	changeset       string
	// tree is the version's with the edits, and submitted that of the latest submission.
	tree, submitted string
	sameAsSubmitted bool
	edited          []*agentmeshv1.EditedPath
	// landed is set if one of the folder's sent trees has become a version, up to this one.
	landed   *agentmeshv1.LandedTree
	overlaps []*dkodv1.ConflictWarning
	// held is nil unless the latest submission was stopped, and has neither landed nor been taken back.
	held *agentmeshv1.HeldChange
	// unsettled is what the folder has told the session of its own conflicts.
	unsettled [][]byte
}

func (at *standing) hasConflicts() bool {
	return slices.ContainsFunc(at.edited, func(p *agentmeshv1.EditedPath) bool { return p.Conflict != nil })
}

// detail is what a standing has beyond the usual.
type detail int

const (
	plain detail = iota
	withContent
	withOverlaps
)

func (f *Folder) readStanding(ctx context.Context, s *client.Session, with detail) (*standing, error) {
	stream, err := folderService(s).GetEdits(ctx, &agentmeshv1.GetEditsRequest{
		SessionId: s.ID, WithContent: with == withContent, WithWarnings: with == withOverlaps, Sent: f.sentTrees(),
	})
	if err != nil {
		return nil, err
	}
	message, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	at := &standing{
		version: message.Version, commit: message.Commit, changeset: message.ChangesetId, tree: message.Tree, submitted: message.SubmittedTree,
		sameAsSubmitted: message.Submitted, landed: message.Landed, overlaps: message.Warnings, unsettled: message.Unsettled,
	}
	if state := message.Held.GetState(); state != client.HeldLanded && state != client.HeldWithdrawn {
		at.held = message.Held
	}
	for ; err == nil; message, err = stream.Recv() {
		at.edited = append(at.edited, message.Paths...)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return at, nil
}
