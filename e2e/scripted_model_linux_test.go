package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// toolCall is one step of a scripted model.
type toolCall struct {
	namespace, name string
	input           mcpArgs
	// want must be in the tool's result.
	want string
	// heard, if set, ends a turn before this call, and must be in the prompt that follows.
	heard string
}

// speaker streams a reply in one vendor's API. With no call, it ends the turn.
type speaker func(send func(kind string, fields mcpArgs), id string, call *toolCall)

// scriptedModel answers a request that holds n results of tools with the script's next call.
type scriptedModel struct {
	t      *testing.T
	speak  speaker
	script []toolCall
	// marker is in every request that offers our tools, if that is not their prefix in Claude and Codex.
	marker   string
	finished atomic.Bool
}

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var request any
	if r.Method != http.MethodPost || json.Unmarshal(body, &request) != nil {
		http.NotFound(w, r)
		return
	}
	results := toolResults(request)
	var next *toolCall
	switch done := len(results); {
	case done > 0 && !strings.Contains(results[done-1], m.script[done-1].want):
		m.t.Errorf("step %d, %s, gave %s", done, m.script[done-1].name, results[done-1])
	case done == len(m.script):
		m.finished.Store(true)
	// A request that does not know of our server is one on the side, such as for a title.
	case strings.Contains(string(body), cmp.Or(m.marker, "mcp__agentmesh")) && strings.Contains(string(body), m.script[done].heard):
		next = &m.script[done]
	}
	w.Header().Set("Content-Type", "text/event-stream")
	m.speak(func(kind string, fields mcpArgs) {
		if kind == "" {
			fmt.Fprintf(w, "data: %s\n\n", jsonText(fields))
			return
		}
		fields["type"] = kind
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, jsonText(fields))
	}, fmt.Sprint("call_", len(results)), next)
}

// toolResults finds them in a request of any API, in order.
func toolResults(value any) (results []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			results = append(results, toolResults(item)...)
		}
	case map[string]any:
		if kind := value["type"]; kind == "tool_result" || kind == "function_call_output" || kind == "custom_tool_call_output" ||
			value["role"] == "tool" || value["functionResponse"] != nil {
			return []string{jsonText(value)}
		}
		for _, key := range []string{"messages", "input", "content", "contents", "parts"} {
			results = append(results, toolResults(value[key])...)
		}
	}
	return results
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // it was made of JSON's own types
	return string(text)
}

func (c toolCall) arguments() string {
	if c.input == nil {
		return "{}"
	}
	return jsonText(c.input)
}

func speakMessages(send func(string, mcpArgs), id string, call *toolCall) {
	block, delta, stop := mcpArgs{"type": "text", "text": ""}, mcpArgs{"type": "text_delta", "text": "Done."}, "end_turn"
	if call != nil {
		block, stop = mcpArgs{"type": "tool_use", "id": id, "name": call.name, "input": mcpArgs{}}, "tool_use"
		delta = mcpArgs{"type": "input_json_delta", "partial_json": call.arguments()}
	}
	usage := mcpArgs{"input_tokens": 1, "output_tokens": 1}
	send("message_start", mcpArgs{"message": mcpArgs{"id": "msg_" + id, "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage}})
	send("content_block_start", mcpArgs{"index": 0, "content_block": block})
	send("content_block_delta", mcpArgs{"index": 0, "delta": delta})
	send("content_block_stop", mcpArgs{"index": 0})
	send("message_delta", mcpArgs{"delta": mcpArgs{"stop_reason": stop}, "usage": usage})
	send("message_stop", mcpArgs{})
}

func speakResponses(send func(string, mcpArgs), id string, call *toolCall) {
	item := mcpArgs{"type": "message", "role": "assistant", "content": []any{mcpArgs{"type": "output_text", "text": "Done."}}}
	if call != nil {
		item = mcpArgs{"type": "function_call", "call_id": id, "name": call.name, "arguments": call.arguments()}
		if call.namespace != "" {
			item["namespace"] = call.namespace
		}
	}
	send("response.created", mcpArgs{"response": mcpArgs{"id": id}})
	send("response.output_item.done", mcpArgs{"item": item})
	send("response.completed", mcpArgs{"response": mcpArgs{"id": id}})
}

func speakGemini(send func(string, mcpArgs), id string, call *toolCall) {
	part := mcpArgs{"text": "Done."}
	if call != nil {
		part = mcpArgs{"functionCall": mcpArgs{"id": id, "name": call.name, "args": json.RawMessage(call.arguments())}}
	}
	send("", mcpArgs{"candidates": []any{mcpArgs{"content": mcpArgs{"role": "model", "parts": []any{part}}, "finishReason": "STOP"}}})
}

func speakChat(send func(string, mcpArgs), id string, call *toolCall) {
	delta, stop := mcpArgs{"role": "assistant", "content": "Done."}, "stop"
	if call != nil {
		function := mcpArgs{"name": call.name, "arguments": call.arguments()}
		delta, stop = mcpArgs{"role": "assistant", "tool_calls": []any{mcpArgs{"index": 0, "id": id, "type": "function", "function": function}}}, "tool_calls"
	}
	send("", mcpArgs{"id": id, "choices": []any{mcpArgs{"index": 0, "delta": delta, "finish_reason": stop}}})
}
