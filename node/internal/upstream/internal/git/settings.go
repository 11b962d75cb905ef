package git

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// Setting is one value of git's configuration.
type Setting struct{ Key, Value string }

// travelling matches the settings that say how to reach a remote, who commits, and how to sign.
const travelling = `^(core\.(sshcommand|gitproxy|askpass)|commit\.gpgsign|(ssh|url|http|credential|protocol|user|author|committer|gpg)\..*)$`

func (r Repo) settings(ctx context.Context) (settings []Setting, err error) {
	output, err := r.Run(ctx, "config", "--null", "--get-regexp", travelling)
	if Exited(err, 1) {
		return nil, nil
	}
	for _, entry := range Split(output, 0) {
		key, value, hasValue := strings.Cut(entry, "\n")
		if !hasValue {
			value = "true"
		}
		settings = append(settings, Setting{key, value})
	}
	return settings, err
}

// SettingsBeyond lists what a clone adds to the settings that a plain repository has. That includes
// the user's own files where they apply to the clone alone, by includeIf.
func (r Repo) SettingsBeyond(ctx context.Context, plain Repo) ([]Setting, error) {
	common, err := plain.settings(ctx)
	if err != nil {
		return nil, err
	}
	own, err := r.settings(ctx)
	for len(own) > 0 && len(common) > 0 && own[0] == common[0] {
		own, common = own[1:], common[1:]
	}
	return own, err
}

// WithSettings returns the repository with further settings. They go by the environment, since one may hold a secret.
func (r Repo) WithSettings(settings ...Setting) Repo {
	r.settingsAdded = slices.Concat(r.settingsAdded, settings)
	return r
}

// settingsEnv puts the added settings after those that the node's own environment has.
func (r Repo) settingsEnv() (env []string) {
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for _, s := range r.settingsAdded {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, s.Key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, s.Value))
		count++
	}
	return append(env, fmt.Sprint("GIT_CONFIG_COUNT=", count))
}

// Ask returns what git prints, or "" if it fails, as it does for what is not set.
func (r Repo) Ask(ctx context.Context, args ...string) string {
	answer, err := r.Run(ctx, args...)
	if err != nil {
		return ""
	}
	return answer
}

// Author is who git would name in a commit, or the zero Person if it could only guess.
func (r Repo) Author(ctx context.Context) gitobj.Person { return r.person(ctx, "GIT_AUTHOR_IDENT") }

// Committer is like Author.
func (r Repo) Committer(ctx context.Context) gitobj.Person {
	return r.person(ctx, "GIT_COMMITTER_IDENT")
}

func (r Repo) person(ctx context.Context, variable string) gitobj.Person {
	person, _ := gitobj.ParsePerson(strings.ToValidUTF8(r.With("-c", "user.useConfigOnly=true").Ask(ctx, "var", variable), "?"))
	return person
}

// Signs reports whether `git commit` would sign.
func (r Repo) Signs(ctx context.Context) (bool, error) {
	answer, err := r.Run(ctx, "config", "--type=bool", "--default=false", "commit.gpgsign")
	return answer == "true", err
}

// Sign has git write a commit and sign it. The repository must hold its tree and parents.
func (r Repo) Sign(ctx context.Context, c gitobj.Commit) (gitobj.Hash, error) {
	args := []string{"commit-tree", "-S", c.Tree.String()}
	for _, parent := range c.Parents {
		args = append(args, "-p", parent.String())
	}
	date := func(t time.Time) string { return fmt.Sprintf("@%d +0000", t.Unix()) }
	r = r.With("-c", "i18n.commitEncoding=UTF-8").WithEnv(
		"GIT_AUTHOR_NAME="+c.Name, "GIT_AUTHOR_EMAIL="+c.Email, "GIT_AUTHOR_DATE="+date(c.Time),
		"GIT_COMMITTER_NAME="+c.Committer.Name, "GIT_COMMITTER_EMAIL="+c.Committer.Email, "GIT_COMMITTER_DATE="+date(c.Committed))
	output, err := r.Feed(ctx, c.Message, args...)
	if err != nil {
		return gitobj.Hash{}, err
	}
	return ParseHash(output)
}

// SSHHost asks ssh for the host that an alias stands for. It tries the command that git would run, then plain ssh.
func (r Repo) SSHHost(ctx context.Context, alias string) string {
	if strings.HasPrefix(alias, "-") {
		return alias
	}
	for _, command := range slices.Compact([]string{r.sshCommand(ctx), "ssh"}) {
		if host := r.askSSH(ctx, command, alias); host != "" {
			return host
		}
	}
	return alias
}

// sshCommand is a command for the shell, by git's order of precedence.
func (r Repo) sshCommand(ctx context.Context) string {
	if command := os.Getenv("GIT_SSH_COMMAND"); command != "" {
		return command
	}
	if command := r.Ask(ctx, "config", "core.sshCommand"); command != "" {
		return command
	}
	if os.Getenv("GIT_SSH") != "" {
		return `"$GIT_SSH"`
	}
	return "ssh"
}

func (r Repo) askSSH(ctx context.Context, command, alias string) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", command+` "$@"`, "ssh", "-G", alias)
	cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = cmp.Or(r.WorkDir, r.Dir), &syscall.SysProcAttr{Setsid: true}, time.Second
	output, _ := cmd.Output() // a command that does not know -G names no host
	for line := range strings.Lines(string(output)) {
		if host, found := strings.CutPrefix(line, "hostname "); found {
			return strings.TrimSpace(host)
		}
	}
	return ""
}
