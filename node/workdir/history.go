package workdir

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// linkMirror shares the packs of a node on this machine, and returns the commit that the folder then has.
// Hard links take no room, and unlike git's alternates they outlast the mirror. Where they cannot be made it returns "".
func (f *Folder) linkMirror(ctx context.Context, s *client.Session) (commit string) {
	if f.state.Node.Addr != "" {
		return ""
	}
	mirror, err := folderService(s).GetMirror(ctx, &agentmeshv1.GetMirrorRequest{SessionId: s.ID})
	if err != nil {
		return ""
	}
	from, to := string(mirror.Packs), filepath.Join(f.git.gitDir, "objects", "pack")
	before, err := filepath.Glob(filepath.Join(from, "pack-*.idx"))
	for _, index := range before {
		// Git ignores a pack until its index is there.
		for _, file := range []string{strings.TrimSuffix(index, ".idx") + ".pack", index} {
			if linkErr := linkOrCopy(file, filepath.Join(to, filepath.Base(file))); !errors.Is(linkErr, fs.ErrExist) {
				err = errors.Join(err, linkErr)
			}
		}
	}
	if err != nil || len(before) == 0 || f.addCuts(mirror.Cuts) != nil {
		return ""
	}
	return mirror.Commit
}

func linkOrCopy(from, to string) error {
	err := os.Link(from, to)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// On another file system. The name comes last, so that a copy which is cut short is not taken for a pack.
	partial := filepath.Join(filepath.Dir(to), "tmp_copy")
	if err := copyFile(from, partial, 0o644); err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return os.Rename(partial, to)
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// fetch brings in the history after the commit have, up to a version, or to the head if that is "". It returns the version's commit.
func (f *Folder) fetch(ctx context.Context, s *client.Session, have, version string) (commit string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := folderService(s).GetHistory(ctx, &agentmeshv1.GetHistoryRequest{SessionId: s.ID, Have: have, Want: version})
	if err != nil {
		return "", err
	}
	first, err := stream.Recv()
	if err != nil {
		return "", err
	}
	if err := f.addCuts(first.Cuts); err != nil {
		return "", err
	}
	pack := &packReader{next: stream.Recv}
	// A pack starts with its name, its version and the number of its objects.
	header := make([]byte, 12)
	if _, err := io.ReadFull(pack, header); errors.Is(err, io.EOF) {
		return first.Commit, nil
	} else if err != nil {
		return "", err
	}
	// As in git's own fetch, a few objects are not worth a pack.
	args := []string{"unpack-objects", "-q"}
	if binary.BigEndian.Uint32(header[8:]) >= 100 {
		args = []string{"index-pack", "--stdin", "--fix-thin"}
	}
	if _, err = f.git.stream(ctx, io.MultiReader(bytes.NewReader(header), pack), nil, args...); pack.failure != nil {
		err = pack.failure
	}
	return first.Commit, err
}

// catchUp is fetch from the newest commit that the folder has.
func (f *Folder) catchUp(ctx context.Context, s *client.Session, version string) (commit string, err error) {
	if f.fetched == "" {
		f.fetched = f.state.Commit
	}
	if version == f.fetched {
		return version, nil
	}
	if commit, err = f.fetch(ctx, s, f.fetched, version); err == nil {
		f.fetched = commit
	}
	return commit, err
}

type packReader struct {
	next    func() (*agentmeshv1.GetHistoryResponse, error)
	rest    []byte
	failure error
}

func (p *packReader) Read(into []byte) (int, error) {
	for len(p.rest) == 0 {
		message, err := p.next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				p.failure = err
			}
			return 0, err
		}
		p.rest = message.Pack
	}
	n := copy(into, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

// addCuts tells git of commits whose parents the codebase does not have.
func (f *Folder) addCuts(cuts []string) error {
	file := filepath.Join(f.git.gitDir, "shallow")
	text, _ := os.ReadFile(file) // there is none in a whole history
	known := strings.Fields(string(text))
	return appendLines(file, slices.DeleteFunc(cuts, func(cut string) bool { return slices.Contains(known, cut) }))
}

func appendLines(name string, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	return errors.Join(err, file.Close())
}
