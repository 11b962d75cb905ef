package mcpsetup

import (
	"encoding/json"
	"fmt"
	"strings"
)

// The task comes first for Claude Code, whose two lists would swallow it.
func headlessClaude(server Server) string {
	settings := fmt.Sprintf(`{"mcpServers":{%q:{"command":%s,"args":%s}}}`, serverName, asJSON(server.Command), asJSON(server.Args))
	return `claude -p "$TASK" --permission-mode acceptEdits --allowedTools mcp__` + serverName + " --mcp-config " + quote(settings)
}

// JSON's strings and lists are TOML's too.
func headlessCodex(server Server) string {
	const key = "mcp_servers." + serverName
	return fmt.Sprintf(`codex exec --sandbox workspace-write -c %s -c %s "$TASK"`, quote(key+".command="+asJSON(server.Command)), quote(key+".args="+asJSON(server.Args)))
}

func asJSON[T string | []string](value T) string {
	text, _ := json.Marshal(value) // these types always encode
	return string(text)
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
