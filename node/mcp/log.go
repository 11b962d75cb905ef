package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// logTool stands in for the command that prints a log, which an agent here cannot run.
const logTool = "mesh_gate_log with the id "

type logInput struct {
	inSession
	ID        string `json:"id" jsonschema:"from the failure's last lines"`
	FirstLine uint32 `json:"first_line,omitempty" jsonschema:"from 1; without it, the log's end"`
}

func (b *bridge) gateLog(ctx context.Context, s *session, in logInput) (string, error) {
	log, err := b.Client.GateLog(ctx, s.codebase, in.ID)
	if err != nil {
		return "", err
	}
	return logPage(strings.ToValidUTF8(string(log), "?"), int(in.FirstLine))
}

// logPage gives as many lines as fit, from the first one asked for or back from the end.
func logPage(log string, first int) (string, error) {
	const pageBytes, lineBytes = 16 << 10, 2 << 10
	lines := strings.Split(strings.TrimSuffix(log, "\n"), "\n")
	if first > len(lines) {
		return "", fmt.Errorf("the log has only %d lines", len(lines))
	}
	at, step := first-1, 1
	if first == 0 {
		at, step = len(lines)-1, -1
	}
	var page []string
	for size := 0; at >= 0 && at < len(lines) && size < pageBytes; at += step {
		page = append(page, clip(lines[at], lineBytes))
		size += len(page[len(page)-1]) + 1
	}
	if first == 0 {
		slices.Reverse(page)
		first = len(lines) - len(page) + 1
	}
	text := strings.Join(page, "\n")
	if len(page) < len(lines) {
		text += fmt.Sprintf("\n[Lines %d-%d of %d. Give first_line for others.]", first, first+len(page)-1, len(lines))
	}
	return text, nil
}
