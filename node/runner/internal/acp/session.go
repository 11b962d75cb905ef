package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Session describes the one to open.
type Session struct {
	Dir string
	// Tools is an MCP server for the agent to start, and ToolsName its name.
	Tools     []string
	ToolsName string
	// Login is the method to authenticate by, and Mode the mode to set, if the agent offers it. Either may be empty.
	Login, Mode string
}

// Open shakes hands and opens the session.
func (c *Conn) Open(ctx context.Context, s Session) error {
	var agent struct{ ProtocolVersion int }
	// The agent reads, writes and runs commands by itself, inside its sandbox. Here it would be outside.
	nothing := object{"fs": object{"readTextFile": false, "writeTextFile": false}, "terminal": false}
	hello := object{"protocolVersion": 1, "clientCapabilities": nothing, "clientInfo": object{"name": "agentmesh", "version": "1"}}
	if err := c.call(ctx, "initialize", hello, &agent); err != nil {
		return err
	}
	if agent.ProtocolVersion != 1 {
		return fmt.Errorf("the agent speaks version %d of ACP, and agentmesh speaks version 1", agent.ProtocolVersion)
	}
	c.greeted.Store(true)
	if s.Login != "" {
		if err := c.call(ctx, "authenticate", object{"methodId": s.Login}, nil); err != nil {
			return err
		}
	}
	type mode struct{ ID string }
	var opened struct {
		SessionID string
		Modes     struct{ AvailableModes []mode }
	}
	tools := object{"name": s.ToolsName, "command": s.Tools[0], "args": s.Tools[1:], "env": []object{}}
	if err := c.call(ctx, "session/new", object{"cwd": s.Dir, "mcpServers": []object{tools}}, &opened); err != nil {
		return err
	}
	if c.session = opened.SessionID; c.session == "" {
		return errors.New("the agent opened a session with no id")
	}
	if s.Mode == "" || !slices.Contains(opened.Modes.AvailableModes, mode{s.Mode}) {
		return nil
	}
	return c.call(ctx, "session/set_mode", object{"sessionId": c.session, "modeId": s.Mode}, nil)
}

// Greeted reports whether the agent has answered Open's first call, in our version of ACP.
func (c *Conn) Greeted() bool { return c.greeted.Load() }

// StopReason is why a turn has ended. Any but these two means that it was cut short.
type StopReason string

// The reasons that an agent chooses itself.
const (
	EndTurn StopReason = "end_turn"
	Refusal StopReason = "refusal"
)

// cancelGrace lets an agent finish the file that it is writing.
const cancelGrace = 2 * time.Second

// Prompt returns when the turn ends. If ctx ends first, it cancels the turn and returns ctx's cause.
func (c *Conn) Prompt(ctx context.Context, text string) (StopReason, error) {
	c.received.Store(0)
	c.stray.Store(0)
	c.cancelled.Store(false)
	answer := c.request(ctx, "session/prompt", object{"sessionId": c.session, "prompt": []object{{"type": "text", "text": text}}})
	var result struct{ StopReason StopReason }
	err := c.await(ctx, answer, &result)
	if err != nil && ctx.Err() != nil {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelGrace)
		defer cancel()
		c.cancelled.Store(true)
		c.send(grace, message{Method: "session/cancel", Params: encode(object{"sessionId": c.session})})
		_ = c.await(grace, answer, nil) // it is stopped either way
		return "", context.Cause(ctx)
	}
	if err == nil && result.StopReason == "" {
		err = errors.New("the agent printed garbage: it ended its turn with no stopReason")
	}
	return result.StopReason, err
}

// reply allows whatever the agent asks to do, once: the sandbox is the limit, and "always" writes a file into the folder.
func (c *Conn) reply(request message) message {
	if request.Method != "session/request_permission" {
		c.hear(Update{Kind: Note, Text: fmt.Sprintf("refused a request for %.100q", request.Method)})
		return message{ID: request.ID, Error: &Error{Code: codeNoMethod, Message: "Method not found"}}
	}
	c.hear(Update{})
	type option struct{ OptionID, Kind string }
	var asked struct{ Options []option }
	_ = json.Unmarshal(request.Params, &asked) // with no options, the request is cancelled
	outcome := object{"outcome": "cancelled"}
	for _, kind := range []string{"allow_once", "allow_always"} {
		if at := slices.IndexFunc(asked.Options, func(o option) bool { return o.Kind == kind }); at >= 0 && !c.cancelled.Load() {
			outcome = object{"outcome": "selected", "optionId": asked.Options[at].OptionID}
			break
		}
	}
	return message{ID: request.ID, Result: encode(object{"outcome": outcome})}
}
