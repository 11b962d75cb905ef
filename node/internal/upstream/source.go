package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// A path means something only on one machine, and a clone's settings can name a program to run.
// So neither is replicated, and only an operator's call to this node sets them.

func (s *Service) sourceFile(codebase string) string {
	return filepath.Join(s.config.Dir, "sources", fmt.Sprintf("%x", sha256.Sum256([]byte(codebase))))
}

func (s *Service) settingsFile(codebase string) string { return s.sourceFile(codebase) + ".settings" }

func (s *Service) forgetSource(codebase string) error {
	return errors.Join(os.RemoveAll(s.sourceFile(codebase)), os.RemoveAll(s.settingsFile(codebase)), os.RemoveAll(s.pushesFile(codebase)))
}

// rememberSource notes the folder whose settings serve a codebase. A URL has none.
func (s *Service) rememberSource(ctx context.Context, codebase, source string) error {
	if err := s.forgetSource(codebase); err != nil || isURL(source) {
		return err
	}
	file := s.sourceFile(codebase)
	dir, err := resolveFolder(source)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700)); err != nil {
		return err
	}
	if err := atomicfile.Write(file, []byte(dir), 0o600); err != nil {
		return err
	}
	scratch, err := s.scratch(ctx)
	if err != nil {
		return err
	}
	defer s.remove(scratch.Dir)
	_, err = s.likeSource(ctx, codebase, scratch)
	return errors.Join(err, s.noteSourcePushes(ctx, codebase))
}

// Source is the folder that this node imported a codebase from, or "".
func (s *Service) Source(codebase string) string {
	dir, _ := os.ReadFile(s.sourceFile(codebase)) // another node may have imported it
	return string(dir)
}

// lasting matches the settings that outlive their clone. The others may hold a credential.
var lasting = regexp.MustCompile(`^(core\.sshcommand$|(commit|ssh|user|author|committer|gpg)\.)`)

// likeSource gives a scratch repository the settings of a codebase's clone. If that has gone, it gives those
// last seen, so that deleting a folder does not turn signing off.
func (s *Service) likeSource(ctx context.Context, codebase string, scratch git.Repo) (git.Repo, error) {
	var kept []git.Setting
	data, err := os.ReadFile(s.settingsFile(codebase))
	if err == nil {
		err = json.Unmarshal(data, &kept)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	dir := s.Source(codebase)
	if dir == "" || (git.Repo{Dir: dir}).Ask(ctx, "rev-parse", "--git-dir") == "" {
		return scratch.WithSettings(kept...), err
	}
	repo, settings, err := likeClone(ctx, scratch, dir)
	settings = slices.DeleteFunc(settings, func(s git.Setting) bool { return !lasting.MatchString(s.Key) })
	if err != nil || slices.Equal(settings, kept) {
		return repo, err
	}
	if data, err = json.Marshal(settings); err != nil {
		return repo, err
	}
	return repo, atomicfile.Write(s.settingsFile(codebase), data, 0o600)
}

// likeClone also runs git in the clone's folder, from which a setting's relative path starts.
func likeClone(ctx context.Context, scratch git.Repo, dir string) (git.Repo, []git.Setting, error) {
	settings, err := git.Repo{Dir: dir}.SettingsBeyond(ctx, scratch)
	scratch = scratch.WithSettings(settings...)
	scratch.WorkDir = dir
	return scratch, settings, err
}
