package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type fsckJSON struct {
	Sound       bool                `json:"sound"`
	Stores      []storeCheckJSON    `json:"stores"`
	Codebases   []codebaseCheckJSON `json:"codebases"`
	Index       uint64              `json:"compared_at_index,omitempty"`
	Members     []memberCheckJSON   `json:"members"`
	NotCompared string              `json:"not_compared,omitempty"`
}

type storeCheckJSON struct {
	Name     string `json:"name"`
	Bytes    uint64 `json:"bytes"`
	Damage   string `json:"damage,omitempty"`
	Mended   bool   `json:"mended,omitempty"`
	NextStep string `json:"next_step,omitempty"`
}

type codebaseCheckJSON struct {
	Name     string   `json:"name"`
	Versions uint64   `json:"versions"`
	Objects  uint64   `json:"objects"`
	Files    uint64   `json:"files"`
	Problems []string `json:"problems"`
}

type memberCheckJSON struct {
	NodeID  string `json:"node_id"`
	Digest  string `json:"digest"`
	Verdict string `json:"verdict"`
}

func newFsckCommand() *cobra.Command {
	var asJSON bool
	show := func(cmd *cobra.Command, reply *agentmeshv1.CheckResponse, err error) error {
		if err != nil {
			return err
		}
		result := fsckOf(reply)
		if !asJSON {
			printFsck(cmd.OutOrStdout(), result)
		} else if err := printJSON(cmd, result); err != nil {
			return err
		}
		for _, store := range result.Stores {
			if store.NextStep != "" {
				return refusal{fmt.Errorf("damage found in the %s: %s", store.Name, store.NextStep)}
			}
		}
		if !result.Sound {
			return refusal{errors.New("damage found. Rebuild a damaged node from the others: `agentmesh remove` it, and join again " +
				"with an empty data folder. With no sound member, `agentmesh restore` a backup")}
		}
		return nil
	}
	throughNode := withClient(client.AdminToken, func(cmd *cobra.Command, _ []string, c *client.Client) error {
		reply, err := c.Check(cmd.Context())
		return show(cmd, reply, err)
	})
	cmd := &cobra.Command{
		Use:   "fsck",
		Short: "Check this node's stores, objects and graph, and compare the members",
		Long: "Check the state, the Raft log and the sessions against their checksums, every object against its hash, every\n" +
			"version for missing content, and the head's symbol graph against its digest. A running node mends what it can,\n" +
			"and compares all members' states: one that differs from the majority stops. The exit code is 1 if damage remains.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flag("addr").Changed {
				if reply, err := node.Check(cmd.Context(), dataDir(cmd)); !errors.Is(err, node.ErrInUse) {
					return show(cmd, reply, err)
				}
			}
			return throughNode(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func fsckOf(reply *agentmeshv1.CheckResponse) fsckJSON {
	result := fsckJSON{
		Sound: !reply.Diverged, Index: reply.Comparison.GetIndex(), NotCompared: reply.NotCompared,
		Stores: []storeCheckJSON{}, Codebases: []codebaseCheckJSON{}, Members: []memberCheckJSON{},
	}
	for _, s := range reply.Stores {
		result.Stores = append(result.Stores, storeCheckJSON{s.Name, s.Bytes, s.Damage, s.Mended, s.NextStep})
		result.Sound = result.Sound && (s.Damage == "" || s.Mended)
	}
	for _, c := range reply.Codebases {
		result.Codebases = append(result.Codebases, codebaseCheckJSON{c.Name, c.Versions, c.Objects, c.Files, append([]string{}, c.Problems...)})
		result.Sound = result.Sound && len(c.Problems) == 0
	}
	digests, agreed := reply.Comparison.GetDigests(), reply.Comparison.GetAgreed()
	distinct := map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(digests)) {
		member := memberCheckJSON{NodeID: id, Digest: digests[id], Verdict: "no answer"}
		switch {
		case member.Digest == "":
		case agreed == "":
			member.Verdict = "no majority"
		case member.Digest == agreed:
			member.Verdict = "agrees"
		default:
			member.Verdict = "differs"
		}
		if member.Digest != "" {
			distinct[member.Digest] = true
		}
		result.Members = append(result.Members, member)
	}
	result.Sound = result.Sound && len(distinct) <= 1
	return result
}

func printFsck(out io.Writer, result fsckJSON) {
	for _, s := range result.Stores {
		verdict := cmp.Or(s.Damage, "sound")
		if s.Mended {
			verdict = "sound, after mending: " + s.Damage
		}
		fmt.Fprintf(out, "The %s: %d KiB read, %s\n", s.Name, (s.Bytes+1023)>>10, verdict)
	}
	for _, c := range result.Codebases {
		fmt.Fprintf(out, "%s: versions %d, objects %d, files %d, problems %d\n", c.Name, c.Versions, c.Objects, c.Files, len(c.Problems))
		for _, problem := range c.Problems {
			fmt.Fprintln(out, " ", problem)
		}
	}
	if result.NotCompared != "" {
		fmt.Fprintln(out, "Not compared with the other members:", result.NotCompared)
		return
	}
	fmt.Fprintf(out, "States at index %d:\n", result.Index)
	for _, m := range result.Members {
		fmt.Fprintf(out, "  %s  %-12.12s  %s\n", m.NodeID, m.Digest, m.Verdict)
	}
}
