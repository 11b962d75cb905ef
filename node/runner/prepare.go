package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/internal/hosttools"
	"github.com/agentmesh/agentmesh/node/internal/sandbox"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const setupPatience = 30 * time.Minute

// prepare gives the attempt a folder at the head, with its dependencies.
func (a *attempt) prepare(ctx context.Context) error {
	earlier := a.resumeEarlier(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if a.dir == nil {
		if err := a.createFolder(ctx, earlier); err != nil {
			return err
		}
	}
	a.mu.Lock()
	a.folder = a.dir.path
	a.mu.Unlock()
	// If this runner is killed, the next attempt finds the folder by this report.
	if err := a.runner.persist(ctx, func() error { _, err := a.renew(ctx); return err }); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return a.setUp(ctx)
}

// earlierHere lists the item's earlier attempts whose folders this machine has, the latest first.
func (a *attempt) earlierHere() (attempts []*agentmeshv1.Attempt) {
	for _, earlier := range slices.Backward(a.Work.Attempts) {
		// Any worker may have reported the path.
		path := earlier.Progress.GetFolder()
		if filepath.Dir(path) == a.runner.machine.root && strings.HasPrefix(filepath.Base(path), a.Work.Id+".") && exists(path) {
			attempts = append(attempts, earlier)
		}
	}
	return attempts
}

// resumeEarlier goes on in the folder of an attempt that was only stopped. After a crash the folder may be the cause,
// so then it returns the edits as a patch, for the agent to judge. So it does if they were made on another machine.
func (a *attempt) resumeEarlier(ctx context.Context) (patch []byte) {
	if a.Attempt == 1 {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, releasePatience)
	defer cancel()
	// There may be none, or its node may be down.
	released, _ := a.runner.node.Plan().GetPatch(asking, &agentmeshv1.GetPatchRequest{Codebase: a.Work.Codebase, WorkId: a.Work.Id})
	here := a.earlierHere()
	if len(here) == 0 || here[0].Number < released.GetAttempt() {
		return released.GetPatch()
	}
	m, outcome := a.runner.machine, client.Outcome(here[0].Outcome)
	d, err := openDir(here[0].Progress.Folder)
	if err != nil {
		return released.GetPatch()
	}
	stopped := outcome == client.OutcomeInterrupted || outcome == client.OutcomeWaiting
	if m.shelve(ctx, d) != "" && stopped {
		undecided := exists(d.undecided())
		if err = errors.Join(m.unshelve(d), a.moveInto(d)); err == nil {
			var reply stepReply
			reply, _, err = a.step(ctx, m.box, m.stepCommand(d, stepSync))
			if err == nil && slices.Contains([]verdict{"", conflict, leaks}, reply.Verdict) {
				a.briefing, a.landFirst = briefing{resumed: true, setup: reply.Setup}, undecided
				if reply.Verdict != "" {
					a.briefing.problem = landingPrompt(landing{verdict: reply.Verdict, detail: reply.Detail})
				}
				return nil
			}
			err = cmp.Or(err, errors.New(reply.Detail))
		}
		a.log.section("runner", "The earlier attempt's folder is of no use: "+err.Error())
		a.setDir(nil)
		m.shelve(context.WithoutCancel(ctx), d)
	}
	d.close()
	if patch = readPatch(d.path); patch != nil {
		return patch
	}
	return released.GetPatch()
}

func (a *attempt) moveInto(d *attemptDir) error {
	if err := a.runner.machine.furnish(d); err != nil {
		return err
	}
	a.setDir(d)
	identity := fmt.Sprintf("[user]\n\tname = %q\n\temail = agent@localhost\n", a.worker)
	earlier, _ := readRules(d.given()) // a new folder has none
	a.rules = stepRules{Secrets: earlier.Secrets.With(a.log.secrets)}
	return errors.Join(a.followNode(), d.setRules(a.rules), writeFiles(d.home(), map[string]string{".gitconfig": identity, ".cargo/config.toml": hosttools.CargoMirrors()}))
}

func (a *attempt) createFolder(ctx context.Context, earlierPatch []byte) error {
	m := a.runner.machine
	if m.checkouts.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer m.checkouts.Release(1)
	path, err := os.MkdirTemp(m.root, fmt.Sprintf("%s.%d.", a.Work.Id, a.Attempt))
	var d *attemptDir
	// Another runner that is just starting may be looking at it.
	for tries := 0; d == nil && path != "" && tries < 50; tries++ {
		if d, err = openDir(path); err != nil {
			notify.Sleep(ctx, 20*time.Millisecond)
		}
	}
	if err == nil {
		err = a.moveInto(d)
	}
	if err != nil {
		return fatal("no folder could be made for the agent: %s", err)
	}
	// The node lets an agent take back its own landings, and tells agents apart by name. A worker's next agent is another.
	name := a.worker + "." + a.Work.Id
	// No agent has been here yet. Outside the sandbox, the folder can share the node's packs.
	reply, _, err := a.step(ctx, m.bare, m.stepCommand(d, stepCreate, a.Work.Codebase, name, a.Work.Title))
	if err != nil {
		return err
	}
	if reply.Verdict != "" {
		return failed("the work folder could not be made: %s", reply.Detail)
	}
	if err := errors.Join(d.guardPacks(), m.placeGit(d)); err != nil {
		return fatal("no folder could be made for the agent: %s", err)
	}
	a.briefing = briefing{setup: reply.Setup}
	if given := filepath.Join(d.given(), "earlier.patch"); len(earlierPatch) > 0 && os.WriteFile(given, earlierPatch, 0o600) == nil {
		a.briefing.patch = given
	}
	return nil
}

// setUp leaves a failure to the agent, whose item may not need the dependencies, or be about mending them.
func (a *attempt) setUp(ctx context.Context) error {
	if len(a.briefing.setup) == 0 || a.landFirst {
		return nil
	}
	a.report(Activity, "installs the dependencies")
	m := a.runner.machine
	c := m.stepCommand(a.dir, stepSetup)
	if !a.briefing.resumed {
		c = m.withDownloads(c)
	}
	c.Timeout = setupPatience
	reply, log, err := a.step(ctx, m.box, c)
	if err != nil {
		return err
	}
	a.log.section("set-up", clip(log, maxResult))
	if reply.Verdict != "" {
		a.briefing.setupFailure = clip(log, maxResult) + "\n" + reply.Detail
		a.report(Progress, "could not install the dependencies, and goes on without: "+reply.Detail)
	}
	return nil
}

// step runs one until the node and the folder are free for it.
func (a *attempt) step(ctx context.Context, box *sandbox.Sandbox, c sandbox.Command) (stepReply, string, error) {
	for start := time.Now(); ; notify.Sleep(ctx, min(max(time.Since(start)/4, 100*time.Millisecond), 5*time.Second)) {
		if err := a.followNode(); err != nil {
			return stepReply{}, "", fatal("the agent cannot be given its token: %s", err)
		}
		reply, log, err := a.runner.machine.step(ctx, box, c, func(place string) { a.report(Activity, "is in the queue, "+clip(place, 200)) })
		a.session = cmp.Or(reply.Session, a.session)
		if err != nil || reply.Verdict != later {
			return reply, log, err
		}
		if time.Since(start) > c.Timeout {
			return reply, log, needsPerson("the folder or the node was busy for %s: %s", c.Timeout, reply.Detail)
		}
		a.report(Activity, "waits: "+clip(reply.Detail, 200))
	}
}

// removeEarlier clears what the item's landing has made needless.
func (a *attempt) removeEarlier() {
	for _, earlier := range a.earlierHere() {
		path := earlier.Progress.Folder
		if d, err := openDir(path); err == nil {
			// No later attempt was offered the files that a patch lacks.
			if path != a.progress().Folder && leftOutOf(path) == "" {
				_ = removeAll(path) // it only takes room
			}
			d.close()
		}
	}
}
