package upstream

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// refusal is a push that git did not complete.
type refusal struct {
	// status is git's for the branch, or empty if it got no answer for it.
	status string
	cause  error
}

func (r *refusal) Error() string { return r.cause.Error() }

func (r *refusal) byRemote() bool { return strings.HasPrefix(r.status, "[remote") }
func (r *refusal) shallow() bool  { return strings.Contains(r.status, "shallow update not allowed") }

// send moves the branch to a commit. Unless replaces is zero, it need not descend from that one, which must still be the tip.
func (p *pusher) send(ctx context.Context, commit, replaces gitobj.Hash) error {
	err := p.sendOnce(ctx, commit, replaces)
	// A fork is often behind the import, and then needs history that only its parent has.
	for _, depth := range []string{"--deepen=1000", "--unshallow"} {
		refused, _ := errors.AsType[*refusal](err)
		if refused == nil || !refused.shallow() || p.destination.URL == p.remote.URL || p.tip == (gitobj.Hash{}) {
			break
		}
		if _, err := p.repo.Fetch(ctx, p.remote, p.codebase.Upstream.Branch, fetchedRef, depth); err != nil {
			return err
		}
		err = p.sendOnce(ctx, commit, replaces)
	}
	return err
}

func (p *pusher) sendOnce(ctx context.Context, commit, replaces gitobj.Hash) error {
	ref := "refs/heads/" + p.request.Branch
	args := []string{"push", "--porcelain", "--no-thin", "--no-follow-tags", "--recurse-submodules=no"}
	if replaces != (gitobj.Hash{}) {
		args = append(args, fmt.Sprintf("--force-with-lease=%s:%s", ref, replaces))
	}
	var statuses strings.Builder
	// Objects go as the mirror holds them. A search for more deltas, and the
	// upstream's work to complete a thin pack, take longer than all the rest.
	_, err := p.repo.Reaching(p.destination).With("-c", "pack.window=0").Stream(ctx, nil, &statuses,
		append(args, "--", p.destination.URL, fmt.Sprintf("%s:%s", commit, ref))...)
	if _, failed := errors.AsType[*git.Error](err); !failed {
		return err
	}
	_, status, _ := strings.Cut(statuses.String(), ":"+ref+"\t")
	status, _, _ = strings.Cut(status, "\n")
	return &refusal{status, err}
}

// explain turns the refusal of a commit into advice.
func (p *pusher) explain(ctx context.Context, err error, commit gitobj.Hash) error {
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case refused == nil:
		return err
	case strings.HasPrefix(refused.status, "[rejected]"):
		return p.errBranchMoved()
	case refused.shallow():
		return fault.New(fault.Precondition, "the upstream lacks the history before the import, and so does the mesh: push the original repository's branch to it first")
	// A server may hang up on an object that it will not take.
	case refused.status == "" && !objectName.MatchString(refused.Error()):
		return p.destination.Failure(refused.cause)
	}
	said := p.destination.Redact(refused.Error())
	message := fmt.Sprintf("the upstream refused the branch %s %s\n%s", p.request.Branch, strings.TrimPrefix(refused.status, "[remote rejected] "), said)
	sent, _ := p.revisions(ctx, commit, p.tip) // the refusal matters more than the advice
	if culprit := p.findCulprit(ctx, said, sent); culprit != "" {
		message += "\nThat is about " + culprit + "."
	}
	if !p.request.Squash {
		message += "\nIf it objects to something that a later version removes, `agentmesh push --squash` sends only the result, as one commit."
	}
	return fault.New(fault.Precondition, "%s", message)
}

var objectName = regexp.MustCompile(`\b[0-9a-f]{40}\b`)

// findCulprit names the first version that brought an object which the upstream's message names, or gives "".
func (p *pusher) findCulprit(ctx context.Context, said string, sent []gitobj.Hash) string {
	among := setOf(sent)
	for _, name := range objectName.FindAllString(said, maxNamed) {
		commit, _ := git.ParseHash(name)
		if !among[commit] && len(sent) > 0 {
			found, _ := p.repo.Hashes(ctx, git.Lines("", sent, ""), "log", "--stdin", "--no-walk=unsorted", "--no-show-signature", "-t", "-s", "--format=%H", "--find-object="+name)
			if len(found) == 0 {
				continue
			}
			commit = found[len(found)-1]
		}
		if version, _ := p.versionOf(commit); version != nil && !p.request.Squash {
			return fmt.Sprintf("%s by %.80q, %.80q", state.VersionName(version.Number), version.Agent, version.Intent)
		}
	}
	return ""
}
