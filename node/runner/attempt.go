package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/runner/internal/acp"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// attempt is one worker's try at an item, from the claim to the release.
type attempt struct {
	*lease
	runner *runner
	worker string
	// client calls with the attempt's token.
	client *client.Client
	spent  context.Context

	// dirMu guards dir's address against the lease's goroutine.
	dirMu    sync.Mutex
	dir      *attemptDir
	session  string
	briefing briefing
	rules    stepRules
	// excused counts the turns that only bring an agent back after a pause.
	excused uint32
	// worked is the time that agents have had. Pauses do not count.
	worked time.Duration
	// landFirst is for a folder whose edits only waited for a decision. emptied says that a landing took all the edits.
	landFirst, emptied bool
	undecided          bool
}

func (r *runner) attempt(run context.Context, worker string, claimed *client.Lease) {
	ctx, lose := context.WithCancelCause(context.WithoutCancel(run))
	defer lose(nil)
	defer context.AfterFunc(run, func() { lose(interrupted("the run was interrupted")) })()
	spent, spend := context.WithCancelCause(r.budget.spent)
	defer spend(nil)
	log := &transcript{secrets: append(r.Agent.secrets(), claimed.Token)}
	l := &lease{Lease: claimed, log: log, lose: lose, spend: spend, doubt: make(chan struct{}, 1)}
	a := &attempt{lease: l, runner: r, worker: worker, spent: spent}
	a.client = client.Follow(a.findNode)
	defer a.client.Close()

	r.mu.Lock()
	r.leases[l.Work.Id] = l
	r.mu.Unlock()
	keeping, stopKeeping := context.WithCancel(context.Background())
	var keeper sync.WaitGroup
	keeper.Go(func() { l.keep(keeping, func() { _ = a.followNode() }) }) // the next step reports a failure

	a.report(Progress, fmt.Sprintf("begins attempt %d at %q", l.Attempt, l.Work.Title))
	end := endingOf(a.run(ctx))
	kept := a.putAway(end)

	stopKeeping()
	keeper.Wait()
	r.mu.Lock()
	if r.leases[l.Work.Id] == l {
		delete(r.leases, l.Work.Id)
	}
	r.mu.Unlock()
	a.release(run, end, kept)
}

func (a *attempt) findNode() (client.Config, error) {
	cfg, err := a.runner.Find()
	cfg.Token = a.Token
	return cfg, err
}

// followNode tells the sandbox where the node is now.
func (a *attempt) followNode() error {
	a.dirMu.Lock()
	defer a.dirMu.Unlock()
	if cfg, err := a.findNode(); err == nil && a.dir != nil {
		return a.dir.connect(cfg)
	}
	return nil
}

func (a *attempt) setDir(d *attemptDir) (earlier *attemptDir) {
	a.dirMu.Lock()
	defer a.dirMu.Unlock()
	earlier, a.dir = a.dir, d
	return earlier
}

// run returns why the attempt ends. A pause ends the agent's program, since cancelling a turn does not end every agent's commands.
func (a *attempt) run(ctx context.Context) error {
	if err := a.prepare(ctx); err != nil {
		return err
	}
	for {
		unpaused, done := a.runner.pause.pass(ctx)
		turns := a.progress().Turns
		err := a.converse(unpaused)
		done()
		if ctx.Err() != nil || !errors.Is(err, errPaused) {
			return err
		}
		a.log.section("runner", "Agents were paused.")
		a.report(Progress, "is paused")
		a.setDetail("agents are paused")
		if !a.undecided {
			a.rules.Told = nil // the next agent has not been told
			a.excused += min(a.progress().Turns-turns, 1)
		}
		a.briefing.resumed, a.briefing.problem, a.landFirst = true, "", a.undecided
		if item, err := a.item(ctx); err == nil && a.versionIn(item) != "" {
			return errLanded
		}
	}
}

func (a *attempt) converse(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	limits, m := a.runner.Limits, a.runner.machine
	if limits.Time > 0 {
		timer := time.AfterFunc(limits.Time-a.worked, func() { a.spend(needsPerson("the attempt passed its limit of %s (--max-time)", limits.Time)) })
		defer timer.Stop()
		defer func(start time.Time) { a.worked += time.Since(start) }(time.Now())
	}
	c := &conversation{surroundings: a, log: a.log, silence: limits.Silence, spent: a.spent}
	// The agent is not started, and so costs nothing, unless the landing needs it.
	if a.landFirst {
		prompt, err := c.untilPrompt(ctx, move{land: true})
		if err != nil {
			return err
		}
		a.briefing.problem, a.landFirst = prompt, false
	}
	a.orient(ctx)
	p, err := m.startAgent(a.dir)
	if err != nil {
		return err
	}
	c.connect(p.out, p.in)
	session := acp.Session{Dir: a.dir.work(), ToolsName: "agentmesh", Tools: []string{m.binary, "mcp", "--data", a.dir.node()}, Login: m.agent.login, Mode: m.agent.mode}
	if !m.box.Bare() {
		session.Mode = cmp.Or(m.agent.sandboxedMode, session.Mode)
	}
	err = c.run(ctx, session, a.briefing.prompt())
	p.stop()
	c.conn.Close()
	switch {
	case acp.NeedsLogin(err):
		return fatal("%s. %s", err, cmp.Or(m.agent.loginAdvice, "If it needs a key, pass that with --env NAME."))
	case p.err != nil && errors.Is(err, acp.ErrClosed):
		return fatal("the agent could not be started: %s", p.err)
	case errors.Is(err, acp.ErrClosed):
		end := endOf("the agent", p.result)
		end.reason += c.stray()
		if a.progress().Turns == 0 && !m.box.Bare() && end.outcome == client.OutcomeFailed {
			end.reason += "\nIn its sandbox it has only the files and variables that it is known to need. Add others with --show PATH and --env NAME."
		}
		// A kill says nothing about the command.
		if err = end; p.result.ExitCode == killedCode {
			return err
		}
	}
	if !c.conn.Greeted() && ctx.Err() == nil && a.spent.Err() == nil {
		return fatal("the agent does not start, so check its command: %s", err)
	}
	return err
}

// killedCode is how a shell reports SIGKILL.
const killedCode = 128 + 9

// orient gathers the first prompt. The agent can ask for whatever is missing.
func (a *attempt) orient(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	s, b := a.client.Attach(a.session), &a.briefing
	b.claim = a.Claim
	b.orientation, _ = s.Orient(ctx, "")
	gates, _ := a.runner.node.Gates(ctx, a.Work.Codebase)
	b.gates = gates.GetGates()
	question := fmt.Sprintf("%.8000s", strings.Join(slices.Concat([]string{a.Work.Title}, a.Work.Symbols, []string{a.Work.Body}), "\n"))
	b.context, _ = s.Code().Context(ctx, &agentmeshv1.FindContextRequest{Query: question, MaxTokens: 1500, Limit: 20})
}

func (a *attempt) startTurn() error {
	if limit := a.runner.Limits.Turns; limit > 0 && a.progress().Turns-a.excused >= limit {
		return needsPerson("the attempt passed its limit of %s (--max-turns)", counted(limit, "turn"))
	}
	if err := a.runner.budget.takeTurn(); err != nil {
		return err
	}
	a.mu.Lock()
	a.turns++
	a.mu.Unlock()
	a.report(Activity, "thinks")
	return nil
}

func (a *attempt) charge(cost float64) {
	a.mu.Lock()
	a.cost += cost
	over := a.CostLeft != nil && a.cost >= a.GetCostLeft()
	a.mu.Unlock()
	if over {
		a.spend(errItemCost)
	}
	a.runner.budget.charge(cost)
}

func (a *attempt) event(kind EventKind, text string) Event {
	p := a.progress()
	return Event{Kind: kind, Worker: a.worker, Item: a.Work.Id, Title: a.Work.Title, Attempt: a.Attempt, Turns: p.Turns, Cost: p.Cost, Text: text}
}

func (a *attempt) report(kind EventKind, text string) {
	text = a.log.redact(text)
	a.setDetail(text)
	a.runner.Report(a.event(kind, text))
}

func (a *attempt) setDetail(text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.detail = text
}

// putAway ends the session and clears the attempt's files. It returns where unlanded work is kept, if there is any.
func (a *attempt) putAway(end *ending) (kept string) {
	d := a.setDir(nil)
	if d == nil {
		return ""
	}
	defer d.close()
	if a.emptied {
		_ = removeAll(d.path) // the next run tries again
	} else {
		kept = a.runner.machine.shelve(context.Background(), d)
	}
	// An open question to a person lasts as long as its session.
	if kept != "" && a.undecided && end != errLanded && os.WriteFile(d.undecided(), nil, 0o600) == nil {
		return kept
	}
	ctx, cancel := context.WithTimeout(context.Background(), hurriedPatience)
	defer cancel()
	_ = a.client.Attach(a.session).Close(ctx) // it lapses by itself
	return kept
}

func (a *attempt) release(run context.Context, end *ending, kept string) {
	ctx, cancel := context.WithTimeout(context.Background(), releasePatience)
	defer cancel()
	defer context.AfterFunc(run, func() {
		notify.Sleep(ctx, hurriedPatience)
		cancel()
	})()
	end = &ending{outcome: end.outcome, fatal: end.fatal, reason: clip(a.log.redact(end.reason), 3<<10)}
	reason, progress := end.reason, a.progress()
	if progress.Folder = kept; kept != "" {
		reason = addSentence(reason, "Its unlanded work is kept in "+kept)
	}
	// The node keeps no reason for an attempt that has landed, but it keeps this.
	progress.Detail = ""
	if names := a.log.redact(leftOutOf(kept)); names != "" {
		progress.Detail = leftOutLine + names
		reason = addSentence(reason, progress.Detail)
	}
	var item *agentmeshv1.Work
	err := a.runner.persist(ctx, func() (err error) {
		item, err = a.ReleaseWithPatch(ctx, end.outcome, reason, progress, readPatch(kept))
		return err
	})
	version := a.versionIn(item)
	switch {
	case version != "":
		reason = "landed as " + version
		if kept != "" {
			reason = addSentence(reason+". What did not land is kept in "+kept, progress.Detail)
		}
		a.removeEarlier()
	case err != nil:
		reason = addSentence(reason, "The node has not heard of the attempt's end, and frees the item by itself: "+messageOf(err))
	}
	a.log.section("end", reason)
	a.sendTranscript(ctx, true)
	a.runner.budget.record(end, version != "", kept != "")
	event := a.event(Ended, reason)
	event.Stage = item.GetStage()
	a.runner.Report(event)
}

// addSentence ends the text with a full stop, since some views join its lines.
func addSentence(text, sentence string) string {
	if text = strings.TrimSpace(text); text == "" || sentence == "" {
		return text + sentence
	}
	return strings.TrimSuffix(text, ".") + ".\n" + sentence
}
