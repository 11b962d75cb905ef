package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	methodHolds = "admin.holds"
	// maxForgotten keeps one command well inside a Raft entry.
	maxForgotten = 4096
)

// Janitor expires what the replicated state would otherwise keep open for ever: old invites, and
// submissions whose session is on no member. It acts only while its node leads.
type Janitor struct {
	cluster           *Cluster
	retention, notice time.Duration
	// noticed holds when each orphan was first found overdue, by this process's own clock. So neither
	// a long stop nor a jump of the date closes one without a warning before.
	noticed map[string]time.Time
}

// Orphan is an unmerged submission whose session is on no member. Whoever has the session's id can resume it.
type Orphan struct {
	Codebase string
	*record.Changeset
}

// NewJanitor must be called on every member, since holds answers the leader: it says whether this node
// has the session whose id has that hash. An orphan is closed after the retention, and the notice beyond it.
func (c *Cluster) NewJanitor(retention, notice time.Duration, holds func(owner []byte) bool) *Janitor {
	c.node.Handle(methodHolds, func(_ context.Context, _ string, body []byte) ([]byte, error) {
		var owners [][]byte
		if err := json.Unmarshal(body, &owners); err != nil {
			return nil, err
		}
		return json.Marshal(slices.DeleteFunc(owners, func(owner []byte) bool { return !holds(owner) }))
	})
	return &Janitor{cluster: c, retention: retention, notice: notice}
}

// Run sweeps until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	c := j.cluster
	for notify.Sleep(ctx, min(j.retention/4, time.Hour)) {
		if c.node.LeaderID() != c.config.ID {
			continue
		}
		if err := errors.Join(j.forgetInvites(ctx), j.expireOrphans(ctx)); err != nil && ctx.Err() == nil {
			c.log.Info("expiry is put off", "reason", err)
		}
	}
}

// forgetInvites keeps an expired invite for the retention, so that its holder is told why it fails.
func (j *Janitor) forgetInvites(ctx context.Context) error {
	invites, err := j.cluster.store.Invites()
	forget := &record.ForgetInvites{}
	for _, invite := range invites {
		if len(forget.Hashes) < maxForgotten && time.Since(time.UnixMilli(invite.GetExpiresAt())) > j.retention {
			forget.Hashes = append(forget.Hashes, invite.GetHash())
		}
	}
	if err != nil || len(forget.Hashes) == 0 {
		return err
	}
	return j.cluster.commit(ctx, &record.Command{Action: &record.Command_ForgetInvites{ForgetInvites: forget}})
}

func (j *Janitor) expireOrphans(ctx context.Context) error {
	orphans, err := j.Orphans(ctx, time.Now().Add(-j.retention))
	if err != nil {
		return err
	}
	log, earlier := j.cluster.log, j.noticed
	j.noticed = map[string]time.Time{}
	for _, o := range orphans {
		since, known := earlier[string(o.Owner)]
		if !known {
			since = time.Now()
			log.Warn("a submission whose session is gone will be closed, unless it is resumed", "codebase", o.Codebase, "changeset", o.Id, "in", j.notice.String())
		}
		j.noticed[string(o.Owner)] = since
		if time.Since(since) < j.notice {
			continue
		}
		expire := &record.ExpireChangeset{ChangesetId: o.Id, Submission: o.Submission, Owner: o.Owner}
		failure := j.cluster.commit(ctx, &record.Command{Codebase: o.Codebase, Action: &record.Command_ExpireChangeset{ExpireChangeset: expire}})
		err = errors.Join(err, failure)
		if failure == nil {
			log.Warn("closed a submission whose session is gone", "codebase", o.Codebase, "changeset", o.Id)
		}
	}
	return err
}

// Orphans lists those that were submitted before a time. It fails unless every member answers: one that is
// away may hold the session, with edits on top that exist nowhere else.
func (j *Janitor) Orphans(ctx context.Context, before time.Time) (orphans []Orphan, err error) {
	c := j.cluster
	codebases, err := c.store.Codebases()
	if err != nil {
		return nil, err
	}
	var owners [][]byte
	for _, codebase := range codebases {
		unmerged, err := c.store.Unmerged(codebase.Name, before)
		if err != nil {
			return nil, err
		}
		for _, changeset := range unmerged {
			orphans, owners = append(orphans, Orphan{codebase.Name, changeset}), append(owners, changeset.Owner)
		}
	}
	if len(orphans) == 0 {
		return nil, nil
	}
	answers, err := askMembers[[][]byte](ctx, c, methodHolds, owners)
	if err != nil {
		return nil, err
	}
	held := map[string]bool{}
	for _, a := range answers {
		if a.Err != nil {
			return nil, fmt.Errorf("node %s does not say which sessions it has: %w", a.NodeID, a.Err)
		}
		for _, owner := range a.Value {
			held[string(owner)] = true
		}
	}
	// One that was merged or closed while the members were asked has no session either.
	if err := c.node.CatchUp(ctx); err != nil {
		return nil, err
	}
	orphans = slices.DeleteFunc(orphans, func(o Orphan) bool {
		now, readErr := c.store.Changeset(o.Codebase, o.Id)
		err = errors.Join(err, readErr)
		return held[string(o.Owner)] || now.GetState() != o.State || now.GetSubmission() != o.Submission || !bytes.Equal(now.GetOwner(), o.Owner)
	})
	return orphans, err
}
