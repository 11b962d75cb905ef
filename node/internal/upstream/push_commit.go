package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/excerpt"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/inert"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// A version's commit never changes. Where the upstream needs other parents, a signature or another author, a push sends a copy.

// copyTrailer ends a copy's message, with the commit of the last version in it and the copy's own tree.
// Once a person amends or rebases the copy, that tree no longer fits, and the commit counts as theirs.
const copyTrailer = "Copy-Of: "

// copyOf returns the commit that an untouched copy stands for.
func copyOf(commit gitobj.Object) (original gitobj.Hash, isCopy bool) {
	data := bytes.TrimSpace(commit.Data)
	line, isCopy := bytes.CutPrefix(data[bytes.LastIndexByte(data, '\n')+1:], []byte(copyTrailer))
	if !isCopy {
		return original, false
	}
	hashes, err := git.ParseHashes(string(line))
	tree, _, _ := gitobj.Links(commit.Data)
	if err != nil || len(hashes) != 2 || hashes[1] != tree {
		return original, false
	}
	return hashes[0], true
}

func isSigned(commit gitobj.Object) bool {
	headers, _, _ := bytes.Cut(commit.Data, []byte("\n\n"))
	return bytes.Contains(headers, []byte("\ngpgsig "))
}

// warnOfUnsigned speaks up on a node that lacks the signing settings of the one that pushed last.
func (p *pusher) warnOfUnsigned(tip gitobj.Hash) {
	commit, _ := p.objects.Object(tip) // it has been read before
	if _, isCopy := copyOf(commit); isCopy && isSigned(commit) && !p.scribe.signs {
		p.warn("the last push to %s was signed, and this node's git is not set to sign: "+
			"push from that node, or give this one a clone's settings with `agentmesh upstream --from CLONE`", p.request.Branch)
	}
}

// scribe is who a push writes commits as.
type scribe struct {
	// author is the team, and committer the user of this node, whose key signs. Each stands in for the other.
	author, committer gitobj.Person
	signs             bool
}

func (l *link) scribe(ctx context.Context) (s scribe, err error) {
	team, user := state.Team(l.codebase), l.repo.Committer(ctx)
	s.author, s.committer = cmp.Or(team, user, gitobj.Nobody), cmp.Or(user, team, gitobj.Nobody)
	if s.signs, err = l.repo.Signs(ctx); err != nil {
		return s, fault.New(fault.Precondition, "%v: mend that setting, and push again", err)
	}
	return s, nil
}

// mend gives a version's commit the team's identity where it has a made-up one, and makes an earlier build's text inert.
func (s scribe) mend(commit gitobj.Commit) (_ gitobj.Commit, changed bool) {
	mended := commit
	if landing.IsDkodDefault(commit.Email) || commit.Email == gitobj.Nobody.Email && s.author != gitobj.Nobody {
		mended.Name, mended.Email = s.author.Name, s.author.Email
	}
	body, trailers := landing.SplitMessage(commit.Message)
	mended.Message = body + "\n\n" + trailers
	unnamed := commit.Committer == gitobj.Nobody && s.committer != gitobj.Nobody
	return mended, unnamed || mended.Email != commit.Email || mended.Message != commit.Message
}

func (l *link) commitOf(version *record.Version) (gitobj.Commit, error) {
	object, err := l.objects.Object(gitobj.HashFrom(version.Commit))
	if err != nil {
		return gitobj.Commit{}, err
	}
	return gitobj.DecodeCommit(object)
}

// needsCopies reports that a route's versions cannot go as they are.
func (p *pusher) needsCopies(r route) (bool, error) {
	if !r.asIs || p.request.Squash || p.scribe.signs {
		return true, nil
	}
	for _, version := range r.versions {
		commit, err := p.commitOf(version)
		if err != nil {
			return false, err
		}
		if _, changed := p.scribe.mend(commit); changed && version.Number > 1 {
			return true, nil
		}
	}
	return false, nil
}

// build returns the commit that a route ends in, and makes it if it is a copy.
func (p *pusher) build(ctx context.Context, r route) (gitobj.Hash, error) {
	if copies, err := p.needsCopies(r); err != nil || !copies {
		return gitobj.HashFrom(p.head.Commit), err
	}
	steps, err := p.steps(ctx, r)
	if err == nil {
		err = p.objects.write(ctx, p.repo)
	}
	tip := r.start
	for _, step := range steps {
		if err == nil {
			tip, err = p.commit(ctx, step, tip)
		}
	}
	return tip, cmp.Or(err, p.objects.write(ctx, p.repo))
}

func (p *pusher) commit(ctx context.Context, s step, parent gitobj.Hash) (h gitobj.Hash, err error) {
	commit := gitobj.Commit{Name: p.scribe.author.Name, Email: p.scribe.author.Email, Time: time.Now()}
	if len(s.versions) > 1 || s.versions[0].Number == 1 || p.request.Squash {
		commit.Message, err = p.joinedMessage(s.versions)
	} else if commit, err = p.commitOf(s.versions[0]); err == nil {
		commit, _ = p.scribe.mend(commit)
	}
	if err == nil && len(s.pulled) > 1 {
		s.pulled, err = p.repo.Hashes(ctx, git.Lines("", s.pulled, "")+git.Lines("^", s.pulled, "^@"), "rev-list", "--stdin")
	}
	if err != nil {
		return h, err
	}
	commit.Message += fmt.Sprintf("%s%s %s\n", copyTrailer, gitobj.HashFrom(s.versions[len(s.versions)-1].Commit), s.tree)
	commit.Tree, commit.Parents = s.tree, append([]gitobj.Hash{parent}, s.pulled...)
	commit.Committer, commit.Committed = p.scribe.committer, time.Now()
	if !p.scribe.signs {
		object, err := commit.Encode()
		p.objects.add(object.Hash(), object)
		return object.Hash(), err
	}
	h, err = p.repo.Sign(ctx, commit)
	if failure, failed := errors.AsType[*git.Error](err); failed {
		err = fault.New(fault.Precondition, "commit.gpgsign is set, and git could not sign, so nothing was pushed: %s\n"+
			"Check that `git commit -S` works, without a prompt, as the user who runs the node", failure.Stderr)
	}
	return h, err
}

func trailerOf(version *record.Version) string {
	return fmt.Sprintf("Changeset: %s.%d", version.ChangesetId, version.Submission)
}

// maxListed is how many changes a squash's message describes. Its trailers name them all, since a pull reads those.
const maxListed = 100

// joinedMessage describes several versions as one commit.
func (p *pusher) joinedMessage(versions []*record.Version) (string, error) {
	var landings []landed
	var list, agents, changesets strings.Builder
	named := map[string]bool{}
	for _, version := range versions {
		changesets.WriteString(trailerOf(version) + "\n")
		if !isLanding(version) || version.Number == 1 {
			continue
		}
		agent := oneLine(version.Agent)
		if !named[agent] {
			named[agent] = true
			agents.WriteString(inert.Phrase("Agent: "+agent) + "\n")
		}
		one, err := p.landed(version)
		if err != nil {
			return "", err
		}
		if landings = append(landings, one); len(landings) <= maxListed {
			fmt.Fprintf(&list, "* %s: %s\n", state.VersionName(version.Number), shorten(one.subject, maxQuotedRunes))
		}
	}
	if more := len(landings) - maxListed; more > 0 {
		fmt.Fprintf(&list, "* and %d more\n", more)
	}
	paragraphs := []string{titleOf(landings), "", inert.Text(strings.TrimSpace(list.String())), agents.String() + changesets.String()}
	if p.request.Squash {
		paragraphs[0], paragraphs[1] = cmp.Or(p.request.Title, paragraphs[0]), excerpt.Printable(p.request.Body)
	}
	return strings.Join(slices.DeleteFunc(paragraphs, func(text string) bool { return text == "" }), "\n\n"), nil
}
