// Package mcpsetup adds agentmesh to a coding agent's list of MCP servers, and
// leaves the rest of that agent's settings as they are.
package mcpsetup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"

	"github.com/pelletier/go-toml/v2"
)

const serverName = "agentmesh"

var byteOrderMark = []byte("\ufeff")

// Server is the command that an agent starts.
type Server struct {
	Command string   `json:"command" toml:"command"`
	Args    []string `json:"args" toml:"args"`
}

// Agent is a coding agent that speaks MCP.
type Agent struct {
	// File holds its servers, from the project's root.
	File string
	// Add returns that file's text with the server added or replaced.
	Add func(settings []byte, server Server) ([]byte, error)
}

// Agents holds the agents by the names that the command line takes.
var Agents = map[string]Agent{
	"claude": {".mcp.json", addToJSON},
	"cursor": {".cursor/mcp.json", addToJSON},
	"codex":  {".codex/config.toml", addToTOML},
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
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(with(all, "mcpServers", with(servers, serverName, server)))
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

// ourTable is the header of our table and the keys below it, without the
// comments and blank lines that lead to the next table.
var ourTable = regexp.MustCompile(`(?m)^[ \t]*\[mcp_servers\.agentmesh\].*\n?(?:(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*(?:[^\[#\s].*)\n?)*`)

// addToTOML edits the text, to keep comments, and parses the result to check that
// nothing else has changed.
func addToTOML(settings []byte, server Server) ([]byte, error) {
	before, err := otherSettings(settings)
	if err != nil {
		return nil, fmt.Errorf("it is not valid TOML: %w", err)
	}
	keys, err := toml.Marshal(server)
	if err != nil {
		return nil, err
	}
	table, lineEnd := append([]byte("[mcp_servers.agentmesh]\n"), keys...), []byte("\n")
	if bytes.Contains(settings, []byte("\r\n")) {
		table, lineEnd = bytes.ReplaceAll(table, lineEnd, []byte("\r\n")), []byte("\r\n")
	}
	text := bytes.TrimPrefix(settings, byteOrderMark)
	switch {
	case ourTable.Match(text):
		text = ourTable.ReplaceAllLiteral(text, table)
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

func otherSettings(text []byte) (map[string]any, error) {
	settings := map[string]any{}
	err := toml.Unmarshal(bytes.TrimPrefix(text, byteOrderMark), &settings)
	if servers, ok := settings["mcp_servers"].(map[string]any); ok {
		if delete(servers, serverName); len(servers) == 0 {
			delete(settings, "mcp_servers")
		}
	}
	return settings, err
}
