// Package mcpsetup adds agentmesh to a coding agent's list of MCP servers, and
// leaves the rest of that agent's settings as they are.
package mcpsetup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

const serverName = "agentmesh"

var (
	byteOrderMark = []byte("\ufeff")
	// httpKeys are for a server with a URL, and cannot stand beside a command.
	httpKeys = []string{"url", "headers", "http_headers", "env_http_headers", "bearer_token_env_var"}
)

// Server is the command that an agent starts.
type Server struct {
	Command string
	Args    []string
}

// Agent is a coding agent that speaks MCP.
type Agent struct {
	// File holds its servers, from the project's root.
	File string
	// Add returns that file's text with the server added or replaced.
	Add func(settings []byte, server Server) ([]byte, error)
	// Headless, unless nil, is a line for sh that runs the agent with the server and no file. Consent says why the file is not enough.
	Headless func(Server) string
	Consent  string
}

// Agents holds the agents by the names that the command line takes.
var Agents = map[string]Agent{
	"claude": {".mcp.json", addToJSON, headlessClaude, "Claude Code asks before it uses a server or a tool."},
	"cursor": {File: ".cursor/mcp.json", Add: addToJSON},
	"codex":  {".codex/config.toml", addToTOML, headlessCodex, "Codex reads that file only in a project that you have trusted."},
}

func addToJSON(settings []byte, server Server) ([]byte, error) {
	var all, servers map[string]json.RawMessage
	if text := bytes.TrimSpace(bytes.TrimPrefix(settings, byteOrderMark)); len(text) > 0 {
		if err := json.Unmarshal(text, &all); err != nil {
			return nil, fmt.Errorf("it is not a plain JSON object (comments and trailing commas would be lost): %w", err)
		}
	}
	if listed, ok := all["mcpServers"]; ok && json.Unmarshal(listed, &servers) != nil {
		return nil, errors.New(`its "mcpServers" is not an object`)
	}
	// What the user has added to an earlier entry stays, such as env.
	var earlier map[string]json.RawMessage
	_ = json.Unmarshal(servers[serverName], &earlier) // anything else is replaced
	ours := with(earlier, "type", "stdio")
	ours["command"], ours["args"] = server.Command, server.Args
	maps.DeleteFunc(ours, func(key string, _ any) bool { return slices.Contains(httpKeys, key) })
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(with(all, "mcpServers", with(servers, serverName, ours)))
	return out.Bytes(), err
}

func with(object map[string]json.RawMessage, key string, value any) map[string]any {
	merged := map[string]any{}
	for k, v := range object {
		merged[k] = v
	}
	merged[key] = value
	return merged
}

var (
	// ourTable is the header of our table and the keys below it, without the
	// comments and blank lines that lead to the next table.
	ourTable = regexp.MustCompile(`(?m)^[ \t]*\[[ \t]*mcp_servers\.["']?agentmesh["']?[ \t]*\].*\n?((?:(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*(?:[^\[#\s].*)\n?)*)`)
	// ourKey is one of that table's keys which the set-up replaces.
	ourKey = regexp.MustCompile(`(?m)^[ \t]*(?:command|args|` + strings.Join(httpKeys, "|") + `)[ \t]*=[ \t]*(?:\[(?:"(?:\\.|[^"\\])*"|'[^']*'|#.*|[^\]"'#])*\])?.*\n?`)
)

// addToTOML edits the text, to keep comments, and parses the result to check that
// nothing else has changed.
func addToTOML(settings []byte, server Server) ([]byte, error) {
	before, err := otherSettings(settings)
	if err != nil {
		return nil, fmt.Errorf("it is not valid TOML: %w", err)
	}
	keys, err := toml.Marshal(struct {
		Command string   `toml:"command"`
		Args    []string `toml:"args"`
	}(server))
	if err != nil {
		return nil, err
	}
	table, lineEnd := append([]byte("[mcp_servers.agentmesh]\n"), keys...), []byte("\n")
	if bytes.Contains(settings, []byte("\r\n")) {
		table, lineEnd = bytes.ReplaceAll(table, lineEnd, []byte("\r\n")), []byte("\r\n")
	}
	text := bytes.TrimPrefix(settings, byteOrderMark)
	switch at := ourTable.FindSubmatchIndex(text); {
	case at != nil:
		text = slices.Concat(text[:at[0]], table, ourKey.ReplaceAll(text[at[2]:at[3]], nil), text[at[1]:])
	case len(bytes.TrimSpace(text)) == 0:
		text = table
	default:
		text = slices.Concat(bytes.TrimRight(text, "\r\n"), lineEnd, lineEnd, table)
	}
	if after, err := otherSettings(text); err != nil || !reflect.DeepEqual(before, after) {
		return nil, errors.New("its mcp_servers are written in a form that cannot be edited safely")
	}
	return text, nil
}

// otherSettings is all but the keys that the set-up replaces.
func otherSettings(text []byte) (map[string]any, error) {
	settings := map[string]any{}
	err := toml.Unmarshal(bytes.TrimPrefix(text, byteOrderMark), &settings)
	if servers, ok := settings["mcp_servers"].(map[string]any); ok {
		ours, _ := servers[serverName].(map[string]any)
		maps.DeleteFunc(ours, func(key string, _ any) bool {
			return key == "command" || key == "args" || slices.Contains(httpKeys, key)
		})
		if len(ours) == 0 {
			delete(servers, serverName)
		}
		if len(servers) == 0 {
			delete(settings, "mcp_servers")
		}
	}
	return settings, err
}
