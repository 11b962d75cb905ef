// Package forge opens and updates pull requests on GitHub and GitHub Enterprise.
package forge

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// GitHub's limits, in characters.
const (
	MaxTitle = 256
	MaxBody  = 65536
)

// Repository is a git remote as GitHub's API knows it.
type Repository struct {
	// Site is the scheme and host of its web pages.
	Site        url.URL
	Owner, Name string
	// SSHHost is the host as written, if git reaches the repository by ssh. It may be an alias.
	SSHHost string
}

// Locate reads a remote's URL. Any host but GitHub's own is taken for a GitHub
// Enterprise Server.
func Locate(remote string) (Repository, bool) {
	if host, path, found := strings.Cut(remote, ":"); found && !strings.Contains(remote, "://") {
		remote = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	parsed, err := url.Parse(remote)
	if err != nil || parsed.Host == "" {
		return Repository{}, false
	}
	repo := Repository{Site: siteOf(parsed.Scheme, parsed.Host)}
	if parsed.Scheme != "http" && parsed.Scheme != "https" {
		repo.Site = siteOf("https", parsed.Hostname())
	}
	if strings.Contains(parsed.Scheme, "ssh") {
		repo.SSHHost = parsed.Hostname()
	}
	repo.Owner, repo.Name, _ = strings.Cut(strings.TrimSuffix(strings.Trim(parsed.Path, "/"), ".git"), "/")
	return repo, repo.Owner != "" && repo.Name != "" && !strings.Contains(repo.Name, "/")
}

func siteOf(scheme, host string) url.URL {
	site := url.URL{Scheme: scheme, Host: strings.ToLower(host)}
	if host := site.Hostname(); host == "github.com" || host == "ssh.github.com" || host == "www.github.com" {
		return url.URL{Scheme: "https", Host: "github.com"}
	}
	return site
}

// Unalias moves a repository that is reached by ssh to the host that its alias stands for. GitHub's own hosts, and
// the Enterprise Server that GH_HOST names, stay: for those, ssh may well name a proxy.
func (r Repository) Unalias(enterprise string, resolve func(alias string) string) Repository {
	server := siteOf("https", enterprise)
	if !r.hosted() && r.Site.Hostname() != server.Hostname() {
		r.Site = siteOf("https", resolve(r.SSHHost))
	}
	if r.Site.Hostname() == server.Hostname() {
		r.Site = server // with its port
	}
	return r
}

// IsBeside reports another repository on the same host, such as a fork.
func (r Repository) IsBeside(other Repository) bool {
	return r.Site.Hostname() == other.Site.Hostname() && !strings.EqualFold(r.fullName(), other.fullName())
}

func (r Repository) fullName() string { return r.Owner + "/" + r.Name }

// hosted reports a repository that GitHub itself serves.
func (r Repository) hosted() bool {
	return r.Site.Host == "github.com" || strings.HasSuffix(r.Site.Host, ".ghe.com")
}

// API is the root of the repository's REST API.
func (r Repository) API() string {
	if r.hosted() {
		return "https://api." + r.Site.Host + "/"
	}
	return r.Site.String() + "/api/v3/"
}

// Token finds a token for the repository's host in the environment, under the
// names that GitHub's own tool reads. An Enterprise token goes only to the host
// that GH_HOST names: the upstream may be no GitHub at all.
func (r Repository) Token(getenv func(string) string) string {
	switch {
	case r.hosted():
		return strings.TrimSpace(cmp.Or(getenv("GH_TOKEN"), getenv("GITHUB_TOKEN")))
	case strings.EqualFold(getenv("GH_HOST"), r.Site.Host):
		return strings.TrimSpace(cmp.Or(getenv("GH_ENTERPRISE_TOKEN"), getenv("GITHUB_ENTERPRISE_TOKEN")))
	}
	return ""
}

// TokenAdvice says where a token for the repository goes.
func (r Repository) TokenAdvice() string {
	variables := "GH_TOKEN"
	if !r.hosted() {
		variables = "GH_HOST=" + r.Site.Host + " and GH_ENTERPRISE_TOKEN"
	}
	return "start the node with " + variables + " set, or give git a credential helper for " + r.Site.String()
}

// Client works on one repository's pull requests.
type Client struct {
	repo  Repository
	pulls *github.PullRequestsService
	sleep func(context.Context, time.Duration) error
}

// NewClient makes a client that sends the token to the repository's API alone.
func NewClient(repo Repository, token string) (*Client, error) {
	api := repo.API()
	client, err := github.NewClient(github.WithAuthToken(token), github.WithURLs(&api, &api), github.WithUserAgent("agentmesh"),
		github.WithTimeout(30*time.Second), github.WithDisableRateLimitCheck())
	if err != nil {
		return nil, err
	}
	return &Client{repo, client.PullRequests, sleep}, nil
}

// Proposal is a pull request as it should be.
type Proposal struct {
	Head, Base string
	// Fork is the repository that has Head, if it is not the client's.
	Fork *Repository
	// An empty Title or Text leaves what an open pull request has.
	Title, Text  string
	DefaultTitle string
	// Summary is the part of the body that every push writes anew.
	Summary string
}

// Publish updates the open pull request from Head to Base, or opens one, and
// returns its URL. Each attempt looks first, so one whose reply was lost never
// leads to a second pull request.
func (c *Client) Publish(ctx context.Context, p Proposal) (address string, err error) {
	err = c.patiently(ctx, func() error {
		pull, err := c.findOpen(ctx, p)
		if err != nil {
			return err
		}
		body := composeBody(pull.GetBody(), p)
		if len([]rune(body)) > MaxBody {
			return fault.New(fault.Limit, "with its summary the pull request's text is over GitHub's %d characters: shorten it", MaxBody)
		}
		title := cmp.Or(p.Title, pull.GetTitle(), p.DefaultTitle)
		switch {
		case pull == nil:
			pull, _, err = c.pulls.Create(ctx, c.repo.Owner, c.repo.Name, c.opening(p, title, body))
		case title != pull.GetTitle() || body != pull.GetBody():
			pull, _, err = c.pulls.Edit(ctx, c.repo.Owner, c.repo.Name, pull.GetNumber(), &github.PullRequest{Title: &title, Body: &body})
		}
		address = pull.GetHTMLURL()
		return err
	})
	return address, err
}

func (c *Client) opening(p Proposal, title, body string) github.CreatePullRequest {
	pull := github.CreatePullRequest{Title: &title, Head: p.Head, Base: p.Base, Body: &body}
	if p.Fork != nil {
		pull.Head = p.Fork.Owner + ":" + p.Head
		if strings.EqualFold(p.Fork.Owner, c.repo.Owner) {
			pull.HeadRepo = new(p.Fork.fullName())
		}
	}
	return pull
}

// comesFrom reports whether a pull request's head is in the proposal's repository. A fork may have been renamed,
// so its owner is enough, unless that also owns the parent.
func (c *Client) comesFrom(pull *github.PullRequest, fork *Repository) bool {
	head := pull.GetHead().GetRepo()
	if inParent := head.GetID() == pull.GetBase().GetRepo().GetID(); inParent || fork == nil {
		return inParent && fork == nil
	}
	owner, _, _ := strings.Cut(head.GetFullName(), "/")
	if strings.EqualFold(owner, c.repo.Owner) {
		return strings.EqualFold(head.GetFullName(), fork.fullName())
	}
	return strings.EqualFold(owner, fork.Owner)
}

// findOpen returns nil if there is none. It checks what it is given, because
// GitHub ignores a head filter that it cannot resolve.
func (c *Client) findOpen(ctx context.Context, p Proposal) (*github.PullRequest, error) {
	options := &github.PullRequestListOptions{State: "open", Head: cmp.Or(p.Fork, &c.repo).Owner + ":" + p.Head, Base: p.Base, ListOptions: github.ListOptions{PerPage: 100}}
	for pull, err := range c.pulls.ListIter(ctx, c.repo.Owner, c.repo.Name, options) {
		if err != nil {
			return nil, err
		}
		head, base := pull.GetHead(), pull.GetBase()
		if head.GetRef() == p.Head && base.GetRef() == p.Base && c.comesFrom(pull, p.Fork) {
			return pull, nil
		}
	}
	return nil, nil
}

// The summary stands between these lines. People may write around them.
const (
	summaryStart = "<!-- agentmesh: each push rewrites what follows -->"
	summaryEnd   = "<!-- agentmesh: end -->"
)

func composeBody(current string, p Proposal) string {
	before, after := current, ""
	if start, end := strings.Index(current, summaryStart), strings.LastIndex(current, summaryEnd); start >= 0 && end > start {
		before, after = current[:start], current[end+len(summaryEnd):]
	}
	before = cmp.Or(strings.ReplaceAll(p.Text, summaryStart, ""), before)
	if before = strings.TrimRight(before, " \r\n"); before != "" {
		before += "\n\n"
	}
	return before + summaryStart + "\n" + p.Summary + summaryEnd + after
}
