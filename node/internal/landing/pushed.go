package landing

import (
	"bytes"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

const (
	// PushedTrailer names, in a version's commit, one of the commits that a git push landed as that version.
	// So the history itself tells every node what must not land again.
	PushedTrailer = "Pushed-Commit: "
	// PushedVersion is the first cluster version at which any leader writes and heeds those trailers.
	PushedVersion = 2
	// MaxPushedCommits keeps a commit with those trailers within a Raft entry.
	MaxPushedCommits = 1000
	// AlreadyPushed is the code of the refusal of commits that another push has just landed.
	AlreadyPushed = "already_pushed"
)

// Pushed is the git commits that a submission was made from.
type Pushed struct {
	Commits []gitobj.Hash `json:"commits"`
	// CheckedTo is a version up to which none of them has landed.
	CheckedTo uint64 `json:"checked_to"`
}

func (p Pushed) trailers() string {
	var text strings.Builder
	for _, commit := range p.Commits {
		text.WriteString(PushedTrailer + commit.String() + "\n")
	}
	return text.String()
}

// PushedCommits reads the commits that a version's commit stands for. Only
// what follows its Changeset trailer counts, since no agent's text can be there.
func PushedCommits(commit []byte) (pushed []gitobj.Hash) {
	start := bytes.LastIndex(commit, []byte("\nChangeset: "))
	if start < 0 {
		return nil
	}
	for line := range bytes.SplitSeq(commit[start:], []byte("\n")) {
		var hash gitobj.Hash
		if text, ok := bytes.CutPrefix(line, []byte(PushedTrailer)); ok && hash.UnmarshalText(text) == nil {
			pushed = append(pushed, hash)
		}
	}
	return pushed
}

// refuseRepeat lets only one of several pushes of a commit land, whatever their nodes and tokens.
func (c *chain) refuseRepeat(p Pushed) error {
	if len(p.Commits) == 0 {
		return nil
	}
	for number := p.CheckedTo + 1; number <= c.tip.number; number++ {
		commit, err := c.commitOf(number)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(PushedCommits(commit.Data), func(landed gitobj.Hash) bool { return slices.Contains(p.Commits, landed) }) {
			return fault.Coded(fault.Exists, AlreadyPushed, "another push has landed some of these commits as %s: push again", state.VersionName(number))
		}
	}
	return nil
}

// commitOf returns the commit of a version, landed or pending.
func (c *chain) commitOf(number uint64) (gitobj.Object, error) {
	if number > c.head.number {
		return c.commits[number-c.head.number-1].commit, nil
	}
	version, err := c.store.Version(c.codebase, number)
	if err != nil {
		return gitobj.Object{}, err
	}
	return c.head.tree.Object(gitobj.HashFrom(version.Commit))
}
