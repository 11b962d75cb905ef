package git

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// Remote is another repository. A credential that came in its URL is kept
// apart, and reaches git through the environment alone.
type Remote struct {
	// URL is a URL or a path, safe to store and to show.
	URL                string
	username, password string
	// expanded means that git's settings have rewritten the URL already.
	expanded bool
}

func (r Remote) String() string { return r.URL }

// IsURL tells a URL, also in the form host:path, from a path, as git does.
func IsURL(address string) bool {
	before, _, found := strings.Cut(address, ":")
	return found && before != "" && !strings.Contains(before, "/")
}

// ParseRemote takes the credential out of an address. Its errors never quote
// the address.
func ParseRemote(address string) (Remote, error) {
	scheme, _, hasScheme := strings.Cut(address, "://")
	if !hasScheme || scheme == "file" || !IsURL(address) {
		return Remote{URL: address}, nil
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return Remote{}, fault.New(fault.Invalid,
			"the repository's URL is malformed: give one such as https://host/owner/repo.git, with no query, and percent-encode a password")
	}
	if parsed.User == nil {
		return Remote{URL: address}, nil
	}
	remote := Remote{username: parsed.User.Username()}
	remote.password, _ = parsed.User.Password()
	if strings.ContainsAny(remote.username+remote.password, "\r\n\x00") {
		return Remote{}, fault.New(fault.Invalid, "the credential in the repository's URL holds a control character")
	}
	// Over HTTP the user's name may be a token; over SSH it names an account.
	parsed.User = nil
	if strings.Contains(scheme, "ssh") {
		parsed.User = url.User(remote.username)
		remote = Remote{}
	}
	remote.URL = parsed.String()
	return remote, nil
}

// Expand gives the addresses that git would fetch from and push to for a URL, after insteadOf and pushInsteadOf.
// They may hold a credential.
func (r Repo) Expand(ctx context.Context, address string) (fetch, push string) {
	const name = "agentmesh-expanded"
	fetch, push = address, address
	for _, line := range Split(r.WithSettings(Setting{"remote." + name + ".url", address}).Ask(ctx, "remote", "--verbose"), '\n') {
		line, ours := strings.CutPrefix(line, name+"\t")
		if url, found := strings.CutSuffix(line, " (fetch)"); ours && found {
			fetch = url
		} else if url, found := strings.CutSuffix(line, " (push)"); ours && found {
			push = url
		}
	}
	return fetch, push
}

// ParseExpanded is ParseRemote for what Expand gave. git will not rewrite it again.
func ParseExpanded(address string) (Remote, error) {
	remote, err := ParseRemote(address)
	remote.expanded = true
	return remote, err
}

// OrToken returns the remote with a token to log in by, unless it has a password.
func (r Remote) OrToken(token string) Remote {
	if r.password == "" && token != "" {
		r.username, r.password = "x-access-token", token
	}
	return r
}

// StoredPassword asks the user's credential helpers for a URL's password, and
// returns "" if they have none.
func (r Repo) StoredPassword(ctx context.Context, address string) string {
	output, _ := r.Feed(ctx, "url="+address+"\n\n", "credential", "fill")
	for _, line := range Split(output, '\n') {
		if password, found := strings.CutPrefix(line, "password="); found {
			return password
		}
	}
	return ""
}

// Reaching returns the repository set up to authenticate to a remote.
func (r Repo) Reaching(remote Remote) Repo {
	if remote.expanded {
		// The longest match wins, and none is longer than the whole.
		r = r.WithSettings(Setting{"url." + remote.URL + ".insteadOf", remote.URL}, Setting{"url." + remote.URL + ".pushInsteadOf", remote.URL})
	}
	parsed, err := url.Parse(remote.URL)
	if err != nil || remote.username+remote.password == "" {
		return r
	}
	// The helper answers for this host alone, so a redirect cannot draw the
	// secret elsewhere.
	setting := "credential." + parsed.Scheme + "://" + parsed.Host
	r = r.WithEnv("AGENTMESH_GIT_USERNAME="+remote.username, "AGENTMESH_GIT_PASSWORD="+remote.password)
	const helper = `!answer() { printf 'username=%s\npassword=%s\n' "$AGENTMESH_GIT_USERNAME" "$AGENTMESH_GIT_PASSWORD"; }; answer`
	if remote.password == "" {
		// A bare name is a token, or else says whose password the user's helpers should find.
		return r.With("--config-env="+setting+".username=AGENTMESH_GIT_USERNAME", "-c", setting+".helper="+helper)
	}
	// The empty value drops the user's helpers, which would store the secret.
	return r.With("-c", setting+".helper=", "-c", setting+".helper="+helper)
}

// Branches is what a remote offers.
type Branches struct {
	Tips map[string]gitobj.Hash
	// Head is the branch that HEAD names, if it exists.
	Head string
}

// ErrSHA256 refuses a repository with the other object format.
var ErrSHA256 = fault.New(fault.Invalid,
	"the repository names its objects by SHA-256, and a codebase uses SHA-1: import a copy of its files without the .git folder")

// Branches asks a remote for its branches.
func (r Repo) Branches(ctx context.Context, remote Remote) (Branches, error) {
	output, err := r.Reaching(remote).Run(ctx, "ls-remote", "--symref", "--", remote.URL, "HEAD", "refs/heads/*")
	if err != nil {
		return Branches{}, remote.Failure(err)
	}
	branches := Branches{Tips: map[string]gitobj.Hash{}}
	for _, line := range Split(output, '\n') {
		value, ref, _ := strings.Cut(line, "\t")
		if target, symbolic := strings.CutPrefix(value, "ref: refs/heads/"); symbolic {
			if ref == "HEAD" {
				branches.Head = target
			}
			continue
		}
		if name, isBranch := strings.CutPrefix(ref, "refs/heads/"); isBranch {
			if len(value) == 64 {
				return Branches{}, ErrSHA256
			}
			if branches.Tips[name], err = ParseHash(value); err != nil {
				return Branches{}, err
			}
		}
	}
	return branches, nil
}

// Default names the branch that a clone would want, or "" if there are no
// branches. A bare repository's HEAD often names a branch nobody has pushed.
func (b Branches) Default() (string, error) {
	for _, name := range []string{b.Head, "main", "master"} {
		if _, found := b.Tips[name]; found {
			return name, nil
		}
	}
	names := slices.Sorted(maps.Keys(b.Tips))
	if len(names) > 1 {
		return "", fault.New(fault.Invalid, "the repository's HEAD names none of its branches (%.200s): set it with `git symbolic-ref HEAD refs/heads/BRANCH`",
			strings.Join(names, ", "))
	}
	return strings.Join(names, ""), nil
}

// Fetch brings a remote's branch to a local ref, and returns its tip.
func (r Repo) Fetch(ctx context.Context, remote Remote, branch, ref string, options ...string) (gitobj.Hash, error) {
	args := slices.Concat([]string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"},
		options, []string{"--", remote.URL, "+refs/heads/" + branch + ":" + ref})
	if _, err := r.Reaching(remote).Run(ctx, args...); err != nil {
		return gitobj.Hash{}, remote.Failure(err)
	}
	return r.Hash(ctx, "rev-parse", "--verify", ref)
}

// Failure explains a failed transfer to the user.
func (r Remote) Failure(err error) error {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	return fault.New(fault.Precondition, "git %s failed for %s: %s\nCheck that `git ls-remote` reaches it, without a prompt, as the user who runs the node",
		failure.Command, r.URL, r.Redact(failure.Stderr))
}

// Redact takes the remote's password out of what git has said.
func (r Remote) Redact(text string) string {
	if r.password == "" {
		return text
	}
	return strings.ReplaceAll(text, r.password, "***")
}
