package workdir

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/internal/patch"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// begin finds the folder's edits and its session.
func (f *Folder) begin(ctx context.Context, c *client.Client) (*client.Session, changes, error) {
	edits, err := f.scan(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := f.requireSettled(edits); err != nil {
		return nil, nil, err
	}
	s, err := f.Session(ctx, c)
	if err == nil && f.state.Submitted != "" {
		err = f.requireHeld(ctx, s)
	}
	return s, edits, err
}

// Sync brings in the head and keeps the folder's edits. Conflicts that it finds
// are in the report; earlier ones that are still open are an *Unsettled.
func (f *Folder) Sync(ctx context.Context, c *client.Client) (Report, error) {
	s, edits, err := f.begin(ctx, c)
	if err != nil {
		return Report{}, err
	}
	if f.state.Submitted == edits.id() {
		_, err = s.Sync(ctx)
	} else {
		_, err = f.sendAndSync(ctx, s, edits)
	}
	if err != nil {
		return Report{}, err
	}
	return f.update(ctx, s, edits)
}

// sendAndSync reports whether the session is then on the head with no conflict.
func (f *Folder) sendAndSync(ctx context.Context, s *client.Session, edits changes) (clean bool, err error) {
	if f.state.Submitted != "" {
		f.state.Submitted = ""
		if err := f.save(); err != nil {
			return false, err
		}
	}
	if err := f.send(ctx, s, edits); err != nil {
		return false, err
	}
	synced, err := s.Sync(ctx)
	return err == nil && len(synced.Conflicts) == 0, err
}

// Landed is the outcome of Land.
type Landed struct {
	// Result is nil if there was nothing to land, or if the node gave no answer.
	Result *agentmeshv1.LandResult
	Report
}

// Land lands what has changed, through the gates, and brings the folder to the new head.
// waiting, unless nil, hears where in the queue the change is. If the answer
// is no, the error is an *Unsettled or a *client.NotLanded, and the edits stay.
func (f *Folder) Land(ctx context.Context, c *client.Client, message string, waiting func(string)) (landed Landed, err error) {
	s, edits, err := f.begin(ctx, c)
	if err != nil {
		return landed, err
	}
	// Sending the same edits again would make a new submission, without the approval that the last one may have.
	if f.state.Submitted != edits.id() {
		if err := f.sendToLand(ctx, s, edits); err != nil {
			return landed, err
		}
	}
	if f.state.Submitted != "" {
		landed.Result, err = s.LandWith(ctx, &agentmeshv1.LandRequest{Message: message}, waiting)
	}
	if err != nil && (landed.Result == nil || landed.Result.GetNotSubmitted().GetStatus() == dkodv1.SubmitStatus_REJECTED) {
		return landed, err
	}
	var updateErr error
	if landed.Report, updateErr = f.update(ctx, s, edits); updateErr != nil {
		return landed, errors.Join(err, fmt.Errorf("the folder was not brought to the head: run `agentmesh sync`: %w", updateErr))
	}
	if len(landed.Conflicts) > 0 {
		return landed, &Unsettled{landed.Conflicts}
	}
	return landed, err
}

// sendToLand brings the edits into the session, on the head. If there is then something to land, it notes them as submitted.
func (f *Folder) sendToLand(ctx context.Context, s *client.Session, edits changes) error {
	if clean, err := f.sendAndSync(ctx, s, edits); !clean {
		return err
	}
	held, err := heldEdits(ctx, s)
	if err != nil || len(held) == 0 {
		return err
	}
	f.state.Submitted, f.state.Held = edits.id(), held.id()
	return f.save()
}

// Diff prints the folder's edits as a git patch.
func (f *Folder) Diff(ctx context.Context, c *client.Client, out io.Writer) error {
	edits, err := f.scan(ctx)
	if err != nil {
		return err
	}
	s, err := f.Session(ctx, c)
	if err != nil {
		return err
	}
	var before, after []patch.File
	var bases []entry
	for _, n := range edits.names() {
		edit := edits[n]
		if edit.base.exists() {
			before, bases = append(before, patch.File{Path: string(n), Mode: edit.base.Mode}), append(bases, edit.base)
		}
		if edit.disk.exists() {
			after = append(after, patch.File{Path: string(n), Mode: edit.disk.Mode, Content: edit.content})
		}
	}
	err = readBlobs(ctx, s, bases, func(i int, content []byte) error {
		before[i].Content = content
		return nil
	})
	if err != nil {
		return err
	}
	return patch.Write(ctx, out, before, after)
}
