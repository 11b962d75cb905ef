package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Sync brings in the head and keeps the folder's edits. Conflicts that it finds
// are in the report; earlier ones that are still open are an *Unsettled.
func (f *Folder) Sync(ctx context.Context, c *client.Client) (Report, error) {
	s, err := f.begin(ctx, c)
	if err != nil {
		return Report{}, err
	}
	snap, err := f.settledSnapshot(ctx, s)
	if err != nil {
		return Report{}, err
	}
	overlaps, err := f.sendAndSync(ctx, s, snap)
	if err != nil {
		return Report{}, err
	}
	report, err := f.update(ctx, s, snap)
	report.Overlaps = overlaps
	return report, err
}

// Landing is a call of Land. Every field is optional.
type Landing struct {
	// Message is kept until the edits have landed.
	Message string
	// Sending hears of the files, just before they go. Waiting hears where in the queue they are.
	Sending func(Edits)
	Waiting func(string)
}

// Landed is the outcome of Land.
type Landed struct {
	// Result is nil if there was nothing to land, or if the node gave no answer.
	Result *agentmeshv1.LandResult
	// Earlier is what an interrupted Land turns out to have landed.
	Earlier *agentmeshv1.LandedTree
	// Withdrawn is a held change whose edits the folder no longer has.
	Withdrawn *agentmeshv1.HeldChange
	// LeftOut lists the new files that stay out, with why.
	LeftOut []Note
	Report
}

// Land lands the folder's edits through the gates, and brings it to the new head. What is edited meanwhile stays
// for the next time. If the answer is no, the error is an *Unsettled, a *Refused or a *client.NotLanded, and the edits stay.
func (f *Folder) Land(ctx context.Context, c *client.Client, l Landing) (landed Landed, err error) {
	s, err := f.begin(ctx, c)
	if err != nil {
		return landed, err
	}
	// Each further round follows a landing that an earlier call had left in the queue.
	for range 5 {
		again, err := f.landOnce(ctx, s, l, &landed)
		if client.CodeOf(err) == client.HistoryRewritten {
			landed.Report, err = f.Sync(ctx, c)
			again = landed.Result.GetLanded() == nil
		}
		if err == nil && len(landed.Conflicts) > 0 {
			return landed, &Unsettled{landed.Conflicts}
		}
		if err != nil || !again {
			return landed, err
		}
	}
	return landed, errors.New("the folder's session keeps changing: is another program using it? Your edits are kept")
}

func (f *Folder) landOnce(ctx context.Context, s *client.Session, l Landing, landed *Landed) (again bool, err error) {
	if l.Message != "" && l.Message != f.state.Message {
		f.state.Message = l.Message
		if err := f.save(); err != nil {
			return false, err
		}
	}
	snap, err := f.settledSnapshot(ctx, s)
	if err != nil {
		return false, err
	}
	landed.LeftOut = snap.leftOut
	if _, err := f.sendAndSync(ctx, s, snap); err != nil {
		return false, err
	}
	at, err := f.readStanding(ctx, s, plain)
	if err != nil {
		return false, err
	}
	// An agent that has taken its edits back no longer asks for them.
	if at.held != nil && at.landed == nil && len(at.edited) == 0 {
		if landed.Withdrawn, err = s.Withdraw(ctx); err != nil {
			return false, err
		}
	}
	// The folder takes in one landing before it asks for the next, since the node remembers only a changeset's last.
	if at.landed != nil || at.hasConflicts() || len(at.edited) == 0 {
		landed.Report, err = f.update(ctx, s, snap)
		landed.Earlier = cmp.Or(landed.Landed, landed.Earlier)
		return at.landed != nil && len(at.edited) > 0, err
	}
	request, err := f.prepareLanding(ctx, snap, at)
	if err != nil {
		return false, err
	}
	if l.Sending != nil {
		l.Sending(describe(snap))
	}
	result, refusal := s.LandWith(ctx, request, l.Waiting)
	if client.CodeOf(refusal) == client.OtherTree {
		return true, nil
	}
	landed.Result = result
	if result == nil || result.GetNotSubmitted().GetStatus() == dkodv1.SubmitStatus_REJECTED {
		return false, refusal
	}
	if landed.Report, err = f.update(ctx, s, snap); err != nil {
		return false, errors.Join(refusal, fmt.Errorf("the folder was not brought to the head: run `agentmesh sync`: %w", err))
	}
	if len(landed.Conflicts) > 0 {
		return false, nil
	}
	return false, refusal
}

// prepareLanding notes what is about to be sent, so that any later command can ask what has become of it.
func (f *Folder) prepareLanding(ctx context.Context, snap *snapshot, at *standing) (*agentmeshv1.LandRequest, error) {
	commits, err := f.commitMessages(ctx, snap, at)
	if err != nil {
		return nil, err
	}
	// Of one changeset, only the latest submission can land: the earlier one, until this call replaces it or if it goes on with it.
	f.state.Sent = slices.DeleteFunc(f.state.Sent, func(old sent) bool {
		return old.Changeset == at.changeset && (old.Tree != at.submitted || at.sameAsSubmitted)
	})
	if at.sameAsSubmitted && at.submitted != at.tree {
		f.state.Sent = append(f.state.Sent, sent{Changeset: at.changeset, Tree: at.submitted, Head: snap.head})
	}
	f.state.Sent = append(f.state.Sent, sent{Changeset: at.changeset, Tree: at.tree, Head: snap.head})
	message := composeMessage(f.state.Message, f.state.Intent, slices.Concat(f.state.Folded, commits))
	return &agentmeshv1.LandRequest{Message: f.state.Withheld.mask(message), Tree: at.tree}, f.save()
}
