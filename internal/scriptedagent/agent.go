// Package scriptedagent is an ACP agent with no model, for the demo and for tests.
//
// Its script is the blocks of sh in its first prompt, and so in a work item's body. Each turn runs the next block,
// with that turn's prompt in $PROMPT and the MCP server's command in $TOOLS. What a block prints is the agent's reply.
// What it writes to descriptor 3 goes to the client as it is.
package scriptedagent

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
)

type object = map[string]any

var block = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")

// Script returns the part of an item's body that has the agent run these commands, one in each turn.
func Script(turns ...string) string {
	return "```sh\n" + strings.Join(turns, "\n```\n```sh\n") + "\n```\n"
}

type request struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Prompt     []struct{ Text string }
		MCPServers []struct {
			Command string
			Args    []string
		}
	}
}

type agent struct {
	out   *os.File
	tools string
	turn  int
	// script has each block as the second of a pair.
	script [][]string
}

// Serve answers a client until its input ends.
func Serve(in io.Reader, out *os.File) error {
	a := &agent{out: out}
	for requests := json.NewDecoder(in); ; {
		var r request
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r.ID != nil && r.Method != "" {
			a.send(object{"id": r.ID, "result": a.answer(r)})
		}
	}
}

func (a *agent) send(message object) {
	message["jsonrpc"] = "2.0"
	_ = json.NewEncoder(a.out).Encode(message) // a client that has gone ends the input too
}

func (a *agent) update(update object) {
	a.send(object{"method": "session/update", "params": object{"sessionId": "scripted", "update": update}})
}

func (a *agent) answer(r request) object {
	switch r.Method {
	case "initialize":
		return object{"protocolVersion": 1}
	case "session/new":
		for _, server := range r.Params.MCPServers {
			a.tools = server.Command + " " + strings.Join(server.Args, " ")
		}
		return object{"sessionId": "scripted"}
	case "session/prompt":
		var prompt strings.Builder
		for _, part := range r.Params.Prompt {
			prompt.WriteString(part.Text)
		}
		a.play(prompt.String())
		return object{"stopReason": "end_turn"}
	}
	return object{}
}

func (a *agent) play(prompt string) {
	if a.turn++; a.turn == 1 {
		a.script = block.FindAllStringSubmatch(prompt, -1)
	}
	if a.turn > len(a.script) {
		return
	}
	commands := a.script[a.turn-1][1]
	title, _, _ := strings.Cut(commands, "\n")
	a.update(object{"sessionUpdate": "tool_call", "toolCallId": "sh", "title": title})
	cmd := exec.Command("/bin/sh", "-c", commands)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "PROMPT="+prompt, "TOOLS="+a.tools), []*os.File{a.out}
	output, err := cmd.CombinedOutput()
	if err != nil {
		output = append(output, err.Error()...)
	}
	a.update(object{"sessionUpdate": "agent_message_chunk", "content": object{"type": "text", "text": string(output)}})
}
