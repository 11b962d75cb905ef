package mcp

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/internal/excerpt"
)

// The node's advice names gRPC calls and commands. An agent here has only the tools.
var (
	toolOfCall = map[string]string{
		"Connect": "dk_connect", "Close": "dk_close", "Context": "dk_context", "FileList": "dk_file_list", "PreSubmitCheck": "dk_status",
		"Submit": "dk_submit", "Verify": "dk_verify", "Approve": "dk_approve", "Merge": "dk_merge", "Resolve": "dk_resolve",
		"Watch": "dk_watch", "RecordDeviation": "mesh_escalate",
	}
	// namedCall matches a call where advice names one, and quoted text, so that nothing in that is taken for a call.
	// What follows the name tells it from a symbol, as in "Close in a.go".
	namedCall = regexp.MustCompile(`"(?:\\.|[^"\\])*"|(?:^|[:.,;] |\b(?:call|with|then|and|or|on|which|before|passing) )(` +
		strings.Join(slices.Sorted(maps.Keys(toolOfCall)), "|") + `)\b( in |[:.(]\S)?`)
	toolOfCommand = strings.NewReplacer(
		excerpt.LogCommand, logTool,
		"run `agentmesh resolve --keep proposal`", "call dk_resolve with manual and no content",
		"run `agentmesh resolve PATH`", "call dk_resolve with keep_yours and the path as conflict_id",
		"`agentmesh resolve PATH`", "dk_resolve, with keep_yours and the path as conflict_id",
		"run `agentmesh sync`", "call mesh_sync", "run `agentmesh land`", "call mesh_land", "`agentmesh folder`", "dk_status",
		"`agentmesh watch`", "dk_watch", "as with --codebase", "as the repo", "with ADD_FUNCTION", "with dk_file_write",
	)
)

// inToolWords rewords a line of the node's advice.
func inToolWords(advice string) string {
	return namedCall.ReplaceAllStringFunc(toolOfCommand.Replace(advice), func(match string) string {
		parts := namedCall.FindStringSubmatch(match)
		if call, symbolSign := parts[1], parts[2]; call != "" && symbolSign == "" {
			return strings.TrimSuffix(match, call) + toolOfCall[call]
		}
		return match
	})
}

// inToolWordsAtEnd is for text whose earlier lines are code or a test's output.
func inToolWordsAtEnd(text string) string {
	last := strings.LastIndexByte(strings.TrimRight(text, "\n"), '\n') + 1
	return strings.ReplaceAll(text[:last], excerpt.LogCommand, logTool) + inToolWords(text[last:])
}

// conflictInToolWords is for a conflict's description, where code may follow the advice.
var conflictInToolWords = strings.NewReplacer("call Resolve with the conflict id", "call dk_resolve with the conflict_id").Replace

func explain(err error) string {
	message, code := err.Error(), codes.Unknown
	if answer, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err); ok {
		message, code = strings.Replace(message, answer.Error(), answer.GRPCStatus().Message(), 1), answer.GRPCStatus().Code()
	}
	switch message = inToolWordsAtEnd(message); {
	case code == codes.Unavailable:
		return message + "\nYour edits are kept. Call again in a moment; if it lasts, ask the user to check `agentmesh status`."
	case client.CodeOf(err) == client.Unread:
		return message + "\nNext: dk_file_read, or for one symbol dk_context with the depth full. mesh_edit needs no read."
	default:
		return message
	}
}
