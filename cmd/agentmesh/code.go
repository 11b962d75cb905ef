package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// codeCommand completes a command that reads code: it adds the flags that choose
// the tree, and prints the reply as JSON or through show.
func codeCommand[Reply proto.Message](
	cmd *cobra.Command,
	ask func(cmd *cobra.Command, args []string, code client.Code) (Reply, error),
	show func(out, notes io.Writer, reply Reply) error,
) *cobra.Command {
	codebase := cmd.Flags().String("codebase", "", "the codebase whose head to read, if there are several")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	addSessionFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("codebase", "session")
	cmd.RunE = withClient(client.AgentToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
		for _, arg := range args {
			if !utf8.ValidString(arg) {
				return fmt.Errorf("the argument %q is not UTF-8: set your terminal's encoding to UTF-8", arg)
			}
		}
		if aliasFlag(cmd) != "" {
			return errors.New("--session takes a session's id here: an alias works with cat, ls and diff")
		}
		code := c.Code(*codebase)
		if id := sessionFlag(cmd); id != "" && *codebase == "" {
			code = c.Attach(id).Code()
		}
		reply, err := ask(cmd, args, code)
		if err != nil {
			// A refusal may list symbols and their paths.
			return errors.New(harmless(explain(err)))
		}
		if !*asJSON {
			return showHarmless(cmd, reply, show)
		}
		// The exit code is the same in both forms.
		if err := printQueryReply(cmd, reply); err != nil {
			return err
		}
		return show(io.Discard, io.Discard, reply)
	})
	return cmd
}

// showHarmless keeps what agents wrote, in code and in names, from steering the
// terminal. A file's lines are the exception: they come byte for byte, as from cat.
func showHarmless[Reply proto.Message](cmd *cobra.Command, reply Reply, show func(out, notes io.Writer, reply Reply) error) error {
	if _, exact := any(reply).(*agentmeshv1.ReadLinesResponse); exact {
		return show(cmd.OutOrStdout(), cmd.ErrOrStderr(), reply)
	}
	var out, notes strings.Builder
	refusal := show(&out, &notes, reply)
	_, err := io.WriteString(cmd.OutOrStdout(), harmless(strings.ReplaceAll(out.String(), "\r\n", "\n")))
	fmt.Fprint(cmd.ErrOrStderr(), notes.String())
	return cmp.Or(err, refusal)
}

func addSessionFlag(cmd *cobra.Command) {
	cmd.Flags().String("session", "", "a session's id, to see its version and its edits (default $AGENTMESH_SESSION)")
}

func sessionFlag(cmd *cobra.Command) string {
	return cmp.Or(cmd.Flag("session").Value.String(), os.Getenv("AGENTMESH_SESSION"))
}

// queryJSON has QueryService's field names. Its numbers have 32 bits, so none is quoted.
func queryJSON(reply proto.Message) (json.RawMessage, error) {
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(reply)
}

func printQueryReply(cmd *cobra.Command, reply proto.Message) error {
	if lines, ok := reply.(*agentmeshv1.ReadLinesResponse); ok { // protojson would give the text in base64
		return printJSON(cmd, linesJSON{string(lines.Content), lines.FirstLine, lines.LastLine, lines.TotalLines, lines.Truncated})
	}
	encoded, err := queryJSON(reply)
	if err != nil {
		return err
	}
	return printJSON(cmd, encoded)
}

// needs checks the number of arguments, and says what is missing. A most of 0 is no limit.
func needs(what string, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return errors.New("give " + what + ": " + cmd.UseLine())
		case most > 0 && len(args) > most:
			return fmt.Errorf("there is one argument too many, %q: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// placeOf names a symbol after the file and line that an editor can open.
func placeOf(s *agentmeshv1.SymbolInfo) string {
	return fmt.Sprintf("%s:%d  %s", s.GetPath(), s.GetLine(), s.GetQualifiedName())
}
