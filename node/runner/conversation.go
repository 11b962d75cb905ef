package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/runner/internal/acp"
)

const (
	// startPatience is several times what the slowest known agent takes on a busy machine.
	startPatience = 3 * time.Minute
	// limitGrace lets a turn end that is about to: some agents report a turn's cost just before that.
	limitGrace = 2 * time.Second
)

// surroundings is all that a conversation needs besides its agent.
type surroundings interface {
	land(ctx context.Context) (landing, error)
	// mail returns peers' messages, if one is addressed to the agent.
	mail(ctx context.Context) string
	// awaitDecision returns nil once a person has decided.
	awaitDecision(ctx context.Context, open []string) error
	// startTurn returns why there may be no further turn, if there may not.
	startTurn() error
	charge(cost float64)
	report(kind EventKind, text string)
}

// conversation takes one run of an agent's program from its start to the attempt's end.
type conversation struct {
	surroundings
	log     *transcript
	silence time.Duration
	// spent ends when a limit is passed. What the agent has finished by then may still land.
	spent context.Context

	supervisor supervisor
	conn       *acp.Conn

	mu sync.Mutex
	// quiet fires after too long a silence. It runs only while the agent owes an answer.
	quiet     *time.Timer
	quietFor  time.Duration
	cost      float64
	words     string
	lastTool  string
	lastStray string
}

func (c *conversation) connect(from io.Reader, to io.Writer) { c.conn = acp.Connect(from, to, c.hear) }

// run always returns an error: an *ending, or acp's.
func (c *conversation) run(ctx context.Context, session acp.Session, first string) error {
	patience := startPatience
	if c.silence > 0 {
		patience = min(patience, max(c.silence, time.Minute))
	}
	if err := c.ask(ctx, patience, func(ctx context.Context) error { return c.conn.Open(ctx, session) }); err != nil {
		return err
	}
	for prompt := first; ; {
		next, err := c.turn(ctx, prompt)
		if err == nil {
			prompt, err = c.untilPrompt(ctx, next)
		}
		if err != nil {
			return err
		}
	}
}

// untilPrompt makes the moves that need no agent.
func (c *conversation) untilPrompt(ctx context.Context, next move) (prompt string, err error) {
	for err == nil && next.prompt == "" {
		switch {
		case next.end != nil:
			err = next.end
		case next.land:
			next, err = c.tryLanding(ctx, false)
		default:
			if err = c.awaitDecision(ctx, next.await); err == nil {
				next, err = c.tryLanding(ctx, true)
			}
		}
	}
	return next.prompt, err
}

func (c *conversation) tryLanding(ctx context.Context, decided bool) (move, error) {
	l, err := c.land(ctx)
	if err != nil {
		return move{}, err
	}
	return c.supervisor.afterLanding(l, decided), nil
}

func (c *conversation) turn(ctx context.Context, prompt string) (move, error) {
	if err := context.Cause(c.spent); err != nil {
		return move{}, err
	}
	if err := c.startTurn(); err != nil {
		return move{}, err
	}
	c.log.section("prompt", prompt)
	var stop acp.StopReason
	err := c.ask(ctx, c.silence, func(ctx context.Context) (err error) {
		stop, err = c.conn.Prompt(ctx, prompt)
		return err
	})
	if err != nil {
		return move{}, err
	}
	c.mu.Lock()
	words := strings.Join(strings.Fields(c.words), " ")
	c.words = ""
	c.mu.Unlock()
	var mail string
	if stop == acp.EndTurn && c.supervisor.takesMail() && c.spent.Err() == nil {
		mail = c.mail(ctx)
	}
	return c.supervisor.afterTurn(stop, words, mail), nil
}

// ask holds a call to the agent to the limits.
func (c *conversation) ask(ctx context.Context, silence time.Duration, call func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(c.spent, func() {
		notify.Sleep(ctx, limitGrace)
		stop(context.Cause(c.spent))
	})()
	if silence > 0 {
		c.setQuiet(time.AfterFunc(silence, func() { stop(c.silentFor(silence)) }), silence)
		defer c.setQuiet(nil, 0)
	}
	err := call(ctx)
	if errors.Is(err, acp.ErrFlood) {
		return needsPerson("%s", err)
	}
	return err
}

func (c *conversation) setQuiet(timer *time.Timer, silence time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.quiet != nil {
		c.quiet.Stop()
	}
	c.quiet, c.quietFor = timer, silence
}

func (c *conversation) silentFor(silence time.Duration) *ending {
	c.mu.Lock()
	defer c.mu.Unlock()
	reason := fmt.Sprintf("the agent was silent for %s (--max-silence)", silence)
	if c.lastTool != "" {
		reason += fmt.Sprintf(", after it began %.200q", c.lastTool)
	}
	return needsPerson("%s%s", reason, c.strayLocked())
}

// stray tells of output that was not ACP, for the reason of an ending that it may explain.
func (c *conversation) stray() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.strayLocked()
}

func (c *conversation) strayLocked() string {
	if c.lastStray == "" {
		return ""
	}
	return ". It printed garbage, which is not ACP: " + c.lastStray
}

func (c *conversation) hear(u acp.Update) {
	const keptWords = 400
	c.mu.Lock()
	if c.quiet != nil && u.Kind != acp.Stray {
		c.quiet.Reset(c.quietFor)
	}
	var added float64
	switch u.Kind {
	case acp.Speech:
		c.words += u.Text
		c.words = strings.Clone(strings.ToValidUTF8(c.words[max(0, len(c.words)-keptWords):], ""))
	case acp.Tool:
		c.words, c.lastTool = "", clip(u.Text, 200)
	case acp.Stray:
		c.lastStray = u.Text
	case acp.Usage:
		// The cap keeps a sum of absurd reports a number.
		added = max(0, min(u.Cost, 1e9)-c.cost)
		c.cost += added
	}
	c.mu.Unlock()
	c.log.update(u)
	if added > 0 {
		c.charge(added)
	}
	if u.Kind == acp.Tool {
		c.report(Activity, clip(u.Text, 200))
	}
}
