package upstream

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// Change is what to set of a codebase's upstream. An empty field keeps its value, but a new URL brings
// its repository's default branch, and is also pushed to.
type Change struct {
	Codebase, URL, Branch, PushURL string
	// Author is the team's identity, as "Name <email>".
	Author string
	// Clone is a folder whose remotes and identity fill the empty fields. This node keeps using its settings.
	Clone string
}

// SetUpstream names the repositories that a codebase pulls from and pushes to, and the identity of its commits.
func (s *Service) SetUpstream(ctx context.Context, change Change) (codebase *record.Codebase, warnings []string, err error) {
	if codebase, err = s.Current(ctx, change.Codebase); err != nil {
		return nil, nil, err
	}
	scratch, err := s.scratch(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer s.remove(scratch.Dir)
	var repo git.Repo
	if change.Clone == "" {
		repo, err = s.likeSource(ctx, codebase.Name, scratch)
	} else {
		repo, err = change.fillFromClone(ctx, scratch, func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) })
	}
	if err != nil {
		return nil, nil, err
	}
	set := &record.SetUpstream{Upstream: codebase.Upstream}
	if set.Author, err = s.checkAuthor(change.Author); err != nil {
		return nil, nil, err
	}
	if change.URL+change.Branch+change.PushURL != "" || change.Author+change.Clone == "" {
		if set.Upstream, err = s.changedUpstream(ctx, repo, codebase, change); err != nil {
			return nil, nil, err
		}
	}
	err = s.config.Log.Do(ctx, &record.Command{Codebase: codebase.Name, Action: &record.Command_SetUpstream{SetUpstream: set}})
	if err == nil && change.Clone != "" {
		err = s.rememberSource(ctx, codebase.Name, change.Clone)
	} else if err == nil && change.URL+change.PushURL != "" {
		err = s.noteSourcePushes(ctx, codebase.Name)
	}
	if err != nil {
		return nil, nil, err
	}
	codebase, err = s.config.Store.Codebase(codebase.Name)
	return codebase, warnings, err
}

// fillFromClone returns the scratch repository with the clone's settings.
func (c *Change) fillFromClone(ctx context.Context, scratch git.Repo, warn func(string, ...any)) (git.Repo, error) {
	dir, err := resolveFolder(c.Clone)
	if err != nil {
		return scratch, err
	}
	source := clone{repo: git.Repo{Dir: dir}, plain: scratch, warn: warn}
	if c.Clone = source.repo.Ask(ctx, "rev-parse", "--show-toplevel"); c.Clone == "" {
		return scratch, fault.New(fault.Invalid, "%q is not in a git work tree: give a clone on the node's machine", dir)
	}
	source.repo.Dir = c.Clone
	origin, _ := source.upstream(ctx, source.branch(ctx))
	if origin != nil && c.URL == "" {
		c.URL, c.Branch, c.PushURL = origin.Url, cmp.Or(c.Branch, origin.Branch), cmp.Or(c.PushURL, origin.PushUrl, origin.Url)
	}
	c.Author = cmp.Or(c.Author, authorOf(ctx, source.repo))
	repo, _, err := likeClone(ctx, scratch, c.Clone)
	return repo, err
}

// maxAuthor bounds what every commit repeats.
const maxAuthor = 400

// authorOf is the identity that git has in a repository, or "".
func authorOf(ctx context.Context, repo git.Repo) string {
	if person := repo.Author(ctx); person != (gitobj.Person{}) && len(person.String()) <= maxAuthor {
		return person.String()
	}
	return ""
}

func (s *Service) checkAuthor(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	person, ok := gitobj.ParsePerson(text)
	if !ok || len(text) > maxAuthor || !strings.HasSuffix(strings.TrimSpace(text), ">") {
		return "", fault.New(fault.Invalid, "%.80q is not an identity: give one such as \"Shop team <dev@example.com>\", in up to %d bytes", text, maxAuthor)
	}
	return person.String(), s.config.Store.RequireVersion(state.AuthorVersion)
}

// changedUpstream tries the URL as it will be stored, without any credential that it came with.
func (s *Service) changedUpstream(ctx context.Context, repo git.Repo, codebase *record.Codebase, change Change) (*record.Upstream, error) {
	old := codebase.Upstream
	url, err := storedAddress(cmp.Or(change.URL, old.GetUrl()))
	if err != nil || url == "" {
		return nil, cmp.Or(err, errNoUpstream(codebase))
	}
	origin := &record.Upstream{Url: url, Branch: change.Branch}
	if change.PushURL != "" {
		origin.PushUrl, err = storedAddress(change.PushURL)
		// People point a remote's push URL at nothing, to stop pushes.
		if fault.KindOf(err) == fault.NotFound && change.Clone != "" && utf8.ValidString(change.PushURL) {
			origin.PushUrl = change.PushURL
		} else if err != nil {
			return nil, err
		}
	} else if url == old.GetUrl() {
		origin.PushUrl = old.GetPushUrl()
	}
	if origin.PushUrl == url {
		origin.PushUrl = ""
	}
	if change.URL == "" && change.PushURL != "" {
		origin.Branch = cmp.Or(origin.Branch, old.GetBranch())
	}
	remote, _, err := s.remotes(ctx, repo, origin)
	if err != nil {
		return nil, err
	}
	branches, err := repo.Branches(ctx, remote)
	if err == nil && origin.Branch == "" {
		origin.Branch, err = branches.Default()
	}
	if err != nil {
		return nil, err
	}
	origin.Branch = cmp.Or(origin.Branch, mainBranch)
	return origin, checkBranchName(ctx, repo, origin.Branch)
}

func storedAddress(address string) (_ string, err error) {
	if address != "" && !isURL(address) {
		if address, err = resolveFolder(address); err != nil {
			return "", err
		}
	}
	if !utf8.ValidString(address) || strings.ContainsAny(address, "\n\x00") {
		return "", fault.New(fault.Invalid, "a repository's address must be one line of UTF-8")
	}
	remote, err := git.ParseRemote(address)
	return remote.URL, err
}

func errNoUpstream(codebase *record.Codebase) error {
	return fault.New(fault.Precondition, "%s has no upstream: an operator can name one with `agentmesh upstream URL`", codebase.Name)
}

func checkBranchName(ctx context.Context, repo git.Repo, branch string) error {
	const maxLength = 200
	valid := utf8.ValidString(branch) && len(branch) <= maxLength && !strings.ContainsRune(branch, 0) &&
		branch != "HEAD" && !strings.HasPrefix(branch, "-") && !strings.HasPrefix(branch, "refs/")
	if valid {
		if _, err := repo.Run(ctx, "check-ref-format", "refs/heads/"+branch); !git.Exited(err, 1) {
			return err
		}
	}
	return fault.New(fault.Invalid, "%.200q cannot name a git branch: use a name such as %s", branch, DefaultBranch)
}
