package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// landPatience bounds a landing, which the agent's own git settings could hold up for ever.
const landPatience = 2 * time.Hour

func (a *attempt) item(ctx context.Context) (item *agentmeshv1.Work, err error) {
	err = a.runner.persist(ctx, func() error {
		item, err = a.runner.node.Plan().GetWork(ctx, &agentmeshv1.GetWorkRequest{Codebase: a.Work.Codebase, Id: a.Work.Id})
		return err
	})
	return item, cmp.Or(context.Cause(ctx), err)
}

// versionIn returns what this attempt has landed as, by the node's record of the item.
func (a *attempt) versionIn(item *agentmeshv1.Work) string {
	for _, recorded := range item.GetAttempts() {
		if recorded.Number == a.Attempt {
			return recorded.Version
		}
	}
	return ""
}

func (a *attempt) land(ctx context.Context) (landing, error) {
	a.undecided = false
	m := a.runner.machine
	// The agent may have called mesh_land itself, or a grant may have landed what was held.
	if item, err := a.item(ctx); err != nil {
		return landing{}, err
	} else if a.versionIn(item) != "" {
		// The folder takes the landing in, so that only what has not landed is kept. If that fails, more is.
		c := m.stepCommand(a.dir, stepSync)
		c.Timeout = releasePatience
		_, _, _ = a.step(ctx, m.box, c)
		return landing{verdict: landed}, nil
	}
	a.report(Activity, "lands")
	a.rules.Finished = a.landFirst
	if err := a.dir.setRules(a.rules); err != nil {
		return landing{}, fatal("the agent's folder cannot be written: %s", err)
	}
	c := m.stepCommand(a.dir, stepLand)
	c.Timeout = landPatience
	reply, _, err := a.step(ctx, m.box, c)
	if err != nil {
		return landing{}, err
	}
	item, err := a.item(ctx)
	if err != nil {
		return landing{}, err
	}
	if a.versionIn(item) != "" {
		a.emptied = reply.Verdict == landed && len(reply.LeftOut) == 0
		if reply.Verdict == landed && reply.Detail != "" {
			a.log.section("runner", reply.Detail)
		}
		return landing{verdict: landed}, nil
	}
	if reply.Verdict == incomplete {
		a.rules.Told = reply.LeftOut
	}
	l := landing{verdict: reply.Verdict, detail: reply.Detail, edits: reply.Edits, split: len(item.Parts) > 0}
	if !slices.Contains([]verdict{unchanged, conflict, gatesFail, denied, leaks, incomplete}, l.verdict) {
		l.verdict = obstacle
	}
	if l.verdict == denied || l.verdict == obstacle {
		// The cause may be a pause or the lease's end, which is not for the agent to mend.
		if renewal, _ := a.renew(ctx); ctx.Err() != nil {
			return l, context.Cause(ctx)
		} else if renewal.GetPaused() {
			notify.Sleep(ctx, time.Second)
			return l, errPaused
		}
		a.addEscalations(ctx, &l)
	}
	first, _, _ := strings.Cut(strings.TrimSpace(l.detail), "\n")
	a.report(Progress, strings.TrimRight(fmt.Sprintf("has not landed: %s: %s", l.verdict, clip(first, 300)), ": "))
	return l, nil
}

func (a *attempt) escalations(ctx context.Context) ([]*agentmeshv1.Escalation, error) {
	o, err := a.client.Attach(a.session).Orient(ctx, "")
	return o.GetEscalations(), err
}

func (a *attempt) addEscalations(ctx context.Context, l *landing) {
	escalations, _ := a.escalations(ctx) // the stop's own text says enough
	l.onlyApproval = true
	for _, e := range escalations {
		if e.State == "open" && e.Grantable && strings.Contains(l.detail, e.Code) {
			l.open, l.onlyApproval = append(l.open, e.Id), l.onlyApproval && e.Code == "approval_required"
		} else if e.State == "denied" && !strings.Contains(l.detail, e.Note) {
			l.detail += fmt.Sprintf("\n%s was denied by %s: %s", e.Id, e.DecidedBy, e.Note)
		}
	}
}

func (a *attempt) awaitDecision(ctx context.Context, open []string) error {
	a.undecided = true
	asked := fmt.Sprintf("a person's decision: see `agentmesh escalations show %s`", strings.Join(open, "`, `"))
	if a.runner.Limits.Decision > 0 {
		a.report(Progress, "waits for "+asked)
	}
	for deadline := time.Now().Add(a.runner.Limits.Decision); time.Now().Before(deadline) && ctx.Err() == nil && a.runner.budget.spent.Err() == nil; {
		escalations, err := a.escalations(ctx)
		// After the node's restart, the landing finds the session again.
		if !isPassing(err) && !slices.ContainsFunc(escalations, func(e *agentmeshv1.Escalation) bool { return e.State == "open" && slices.Contains(open, e.Id) }) {
			return nil
		}
		notify.Sleep(ctx, 500*time.Millisecond)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if o, _ := a.client.Attach(a.session).Orient(ctx, ""); slices.Contains([]string{client.HeldWaiting, client.HeldLanding}, o.GetHeld().GetState()) {
		return needsPerson("the change needs %s. It lands by itself once that is granted", asked)
	}
	return needsPerson("the change needs %s. After that, run `agentmesh items retry %s`", asked, a.Work.Id)
}

func (a *attempt) mail(ctx context.Context) string {
	peer := a.client.Attach(a.session).Peer()
	inbox, _ := peer.Inbox(ctx, "", 0) // what is not read now stays there
	text, through := describeMail(inbox.GetEntries())
	if text != "" {
		_ = peer.Acknowledge(ctx, through) // at worst it is told twice
		a.report(Progress, "has mail from peers")
	}
	return text
}
