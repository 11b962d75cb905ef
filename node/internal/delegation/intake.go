package delegation

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/plan"
	"github.com/agentmesh/agentmesh/node/internal/state"

	records "github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	// planCapability is how a sender finds the peers that take work for the plan.
	planCapability = "agentmesh.plan"
	intakeEvery    = 500 * time.Millisecond
	// maxOpenPerSender bounds what one peer can have waiting, through one node.
	maxOpenPerSender = 200
)

// Intake turns directs into work items, and reports on those. A codebase has a peer for that on every
// node, but only while its policy names somebody under work_from.
type Intake struct {
	NodeID  string
	Store   *state.Store
	Log     state.Log
	Plan    *plan.Service
	Network *agh.Node
	Logger  *slog.Logger
}

// desk is one codebase's peer. It stores nothing: an item is found again from its interaction.
type desk struct {
	Intake
	codebase string
	peer     *agh.Peer
	// open has the work that is owed a last report, by interaction.
	open map[string]*order
	// trouble is the last failure that was logged.
	trouble string
}

type order struct {
	agh.Interaction
	item string
	// told names the last report that this process has sent.
	told string
}

// Run serves every codebase until ctx ends.
func (in Intake) Run(ctx context.Context) {
	ticker := time.NewTicker(intakeEvery)
	defer ticker.Stop()
	desks := map[string]*desk{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		codebases, _ := in.Store.Codebases() // whoever keeps the store reports its failures
		for _, codebase := range codebases {
			if desks[codebase.Name] == nil {
				desks[codebase.Name] = &desk{Intake: in, codebase: codebase.Name}
			}
			d := desks[codebase.Name]
			if err := d.serve(ctx); err != nil && ctx.Err() == nil && err.Error() != d.trouble {
				d.trouble = err.Error()
				in.Logger.Warn("work from peers is put off", "codebase", d.codebase, "error", err)
			}
		}
	}
}

func (d *desk) overseer() oversight.Overseer { return oversight.Overseer{Store: d.Store, Log: d.Log} }

func (d *desk) serve(ctx context.Context) error {
	rules, _, err := d.overseer().HeadRules(d.codebase)
	// Under a policy that cannot be read, directs wait in the inbox.
	if err != nil || rules.Broken != nil {
		return err
	}
	allowed := rules.Policy.WorkFrom
	if len(allowed) == 0 && len(d.open) == 0 {
		if d.peer != nil {
			d.peer.Leave()
			d.peer = nil
		}
		return nil
	}
	if d.peer == nil {
		if err := d.join(); err != nil {
			return err
		}
	}
	err = d.readInbox(ctx, allowed)
	for _, o := range d.open {
		err = errors.Join(err, d.follow(ctx, o))
	}
	return err
}

func (d *desk) join() error {
	name := agh.PeerID("plan", strings.ToLower(d.NodeID[max(0, len(d.NodeID)-6):]))
	peer, err := d.Network.Join(agh.ChannelFor(d.codebase), envelope.PeerCard{PeerID: name, Capabilities: []string{planCapability}})
	if err != nil {
		return err
	}
	earlier, err := peer.Interactions()
	d.peer, d.open = peer, map[string]*order{}
	for _, asked := range earlier {
		work, findErr := d.Store.WorkFrom(d.codebase, sourceOf(asked))
		if err = errors.Join(err, findErr); work != nil {
			d.open[asked.ID] = &order{Interaction: asked, item: work.Id}
		}
	}
	return err
}

func sourceOf(asked agh.Interaction) []byte {
	return oversight.Source("direct", asked.Initiator, asked.ID)
}

// readInbox acknowledges a direct only once it is answered, so that one which meets an election or a crash comes again.
func (d *desk) readInbox(ctx context.Context, allowed []string) error {
	page, err := d.peer.Read(agh.Cursor{}, 0)
	if err != nil || len(page.Deliveries) == 0 {
		return err
	}
	for _, delivery := range page.Deliveries {
		e, err := envelope.Parse(delivery.Data)
		if err != nil || delivery.Undelivered != nil || e.Kind != envelope.KindDirect {
			continue
		}
		asked, err := d.peer.Interaction(e.InteractionID)
		if err != nil || asked.OpeningID != e.ID || asked.State.Terminal() {
			continue
		}
		direct, _ := e.Body.(envelope.Direct)
		if err := d.answer(ctx, asked, direct.Text, allowed); err != nil {
			return err
		}
	}
	return d.peer.Acknowledge(page.Next)
}

func (d *desk) answer(ctx context.Context, asked agh.Interaction, text string, allowed []string) error {
	receipt := envelope.Receipt{Status: envelope.StatusAccepted}
	work, err := d.add(ctx, asked, text, allowed)
	_, stopped := errors.AsType[*oversight.Stopped](err)
	switch kind := fault.KindOf(err); {
	case err == nil:
		d.open[asked.ID] = &order{Interaction: asked, item: work.Id}
	case kind == fault.Denied && !stopped:
		receipt = envelope.Receipt{Status: envelope.StatusRejected, Reason: envelope.VerificationFailed, Detail: err.Error()}
	case kind == fault.Limit:
		receipt = envelope.Receipt{Status: envelope.StatusRejected, Reason: envelope.Busy, Detail: err.Error()}
	case kind == fault.Internal || kind == fault.Unavailable:
		return err
	default:
		receipt = envelope.Receipt{Status: envelope.StatusRejected, Reason: envelope.Malformed, Detail: err.Error()}
	}
	return d.send(ctx, asked, "receipt", receipt)
}

func (d *desk) add(ctx context.Context, asked agh.Interaction, text string, allowed []string) (*records.Work, error) {
	if made, err := d.Store.WorkFrom(d.codebase, sourceOf(asked)); made != nil || err != nil {
		return made, err
	}
	if asked.Trust != envelope.Verified || !slices.Contains(allowed, asked.Initiator) {
		return nil, fault.New(fault.Denied, "the policy takes no work from %s: an operator lists a signing peer's handle under work_from", asked.Initiator)
	}
	open := 0
	for _, o := range d.open {
		if o.Initiator == asked.Initiator {
			open++
		}
	}
	if open >= maxOpenPerSender {
		return nil, fault.New(fault.Limit, "%d of your items are open, the limit: send this again once some have landed", open)
	}
	item, err := readItem(d.Store, d.codebase, asked)
	if err != nil {
		return nil, err
	}
	if item.ID != "" {
		return nil, fault.New(fault.Invalid, "the plan takes new work only: leave out the item's id")
	}
	spec := item.spec(text)
	spec.Needs, spec.Source = item.Needs, sourceOf(asked)
	if strings.TrimSpace(text) != spec.Title {
		spec.Body = text
	}
	return d.overseer().CreateWork(ctx, d.codebase, oversight.Actor{Identity: asked.Initiator}, spec)
}

// follow tells the sender what has become of its item, or cancels that if the sender has called it off.
func (d *desk) follow(ctx context.Context, o *order) error {
	work, err := d.Store.Work(d.codebase, o.item)
	if err != nil {
		return err
	}
	standing, err := d.Store.Items(d.codebase).Standing(work)
	if err != nil {
		return err
	}
	now, err := d.peer.Interaction(o.ID)
	switch over := standing.Stage == state.StageLanded || standing.Stage == state.StageCancelled; {
	case err != nil && envelope.ReasonOf(err) != envelope.NotFound:
		return err
	case now.State == envelope.Canceled && !over && len(work.Landings) == 0:
		return d.Plan.Cancel(ctx, d.codebase, oversight.Actor{Identity: o.Initiator}, o.item)
	case err != nil || now.State.Terminal():
		delete(d.open, o.ID)
		return nil
	}
	step := fmt.Sprint(standing.Stage, work.Attempts)
	if step == o.told {
		return nil
	}
	rep, changeset, err := d.reportOnItem(work, standing.Stage)
	if err != nil {
		return err
	}
	rep.result.Item = work.Id
	if err := d.send(ctx, o.Interaction, step, rep.trace(d.codebase, changeset)); err != nil {
		return err
	}
	o.told = step
	return nil
}

// reportOnItem leaves out why an item waits: that may quote a gate or the source.
func (d *desk) reportOnItem(work *records.Work, stage state.Stage) (rep report, changeset string, err error) {
	switch stage {
	case state.StageWorking:
		return taken("an agent"), "", nil
	case state.StageWaiting:
		return report{envelope.NeedsInput, "", "the item waits for a person of the mesh", progress{Step: "stop"}}, "", nil
	case state.StageCancelled:
		return closed("the item was cancelled"), "", nil
	case state.StageLanded:
		number, err := d.lastLanding(work)
		if err != nil {
			return report{}, "", err
		}
		version, err := d.Store.Version(d.codebase, number)
		return landed(number, gitobj.HashFrom(version.GetCommit()).String(), version.Verified()), version.GetChangesetId(), err
	default:
		return report{envelope.Working, "", "it is in the plan as " + work.Id, progress{Step: "add"}}, "", nil
	}
}

// lastLanding is the first version that has all of an item and its parts.
func (d *desk) lastLanding(work *records.Work) (last uint64, err error) {
	for _, number := range work.Landings {
		last = max(last, number)
	}
	for _, id := range work.Parts {
		part, err := d.Store.Work(d.codebase, id)
		if err != nil {
			return 0, err
		}
		number, err := d.lastLanding(part)
		if err != nil {
			return 0, err
		}
		last = max(last, number)
	}
	return last, nil
}

// send gives each step the same ID every time, so that none is sent twice, even across a restart.
func (d *desk) send(ctx context.Context, asked agh.Interaction, step string, body envelope.Body) error {
	ctx, cancel := context.WithTimeout(ctx, sendPatience)
	defer cancel()
	id := fmt.Sprintf("plan-%.16x", sha256.Sum256([]byte(d.peer.ID()+" "+asked.OpeningID+" "+step)))
	err := d.peer.Send(ctx, &envelope.Envelope{ID: id, InteractionID: asked.ID, Body: body})
	if reason := envelope.ReasonOf(err); reason == envelope.InteractionClosed || reason == envelope.NotFound {
		return nil
	}
	return err
}
