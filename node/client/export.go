package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"syscall"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Exported says what Export wrote.
type Exported struct {
	Codebase, Version, Commit string
	Files                     int
}

// Export writes a version's files into a folder that is new or empty. It writes
// nothing outside that folder, and leaves nothing in it if it fails.
func (c *Client) Export(ctx context.Context, req *agentmeshv1.ExportRequest, dir string) (Exported, error) {
	entries, err := os.ReadDir(dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if len(entries) > 0 || errors.Is(err, syscall.ENOTDIR) {
		return Exported{}, fmt.Errorf("%s exists and is not an empty folder: name a new one", dir)
	}
	if err != nil && !isNew {
		return Exported{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.codebases().Export(ctx, req)
	if err != nil {
		return Exported{}, err
	}
	head, err := stream.Recv()
	if err != nil {
		return Exported{}, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return Exported{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Exported{}, err
	}
	defer root.Close()

	w := folderWriter{root: root, made: map[string]bool{".": true}}
	if err = w.writeAll(head, received(stream)); err == nil {
		return Exported{head.Codebase, head.Version, head.Commit, w.files}, nil
	}
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%w: two paths may differ only in case, which this file system folds", err)
	}
	if isNew {
		return Exported{}, errors.Join(err, os.RemoveAll(dir))
	}
	entries, _ = os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return Exported{}, err
}

// The modes of an export's chunks, besides an ordinary file's.
const (
	exportedExecutable = 0o100755
	exportedSymlink    = 0o120000
	exportedSubmodule  = 0o160000
)

// folderWriter makes the symlinks last of all, so that nothing is written
// through one, even where the file system folds two names into one.
type folderWriter struct {
	root     *os.Root
	made     map[string]bool
	open     *os.File
	symlinks []*agentmeshv1.ExportChunk
	files    int
}

func (w *folderWriter) writeAll(first *agentmeshv1.ExportResponse, rest iter.Seq2[*agentmeshv1.ExportResponse, error]) (err error) {
	defer func() { err = errors.Join(err, w.closeFile()) }()
	if err := w.write(first.Chunks); err != nil {
		return err
	}
	for message, err := range rest {
		if err != nil {
			return err
		}
		if err := w.write(message.Chunks); err != nil {
			return err
		}
	}
	for _, link := range w.symlinks {
		if err := w.root.Symlink(string(link.Data), string(link.Path)); err != nil {
			return err
		}
	}
	return nil
}

func (w *folderWriter) write(chunks []*agentmeshv1.ExportChunk) error {
	for _, chunk := range chunks {
		if len(chunk.Path) > 0 {
			if err := w.start(chunk); err != nil {
				return err
			}
			if w.open == nil {
				continue
			}
		}
		if w.open == nil {
			return errors.New("a symlink's target is too long for any file system")
		}
		if _, err := w.open.Write(chunk.Data); err != nil {
			return err
		}
	}
	return nil
}

func (w *folderWriter) start(chunk *agentmeshv1.ExportChunk) (err error) {
	if err := w.closeFile(); err != nil {
		return err
	}
	w.files++
	name := string(chunk.Path)
	if parent := path.Dir(name); !w.made[parent] {
		if err := w.root.MkdirAll(parent, 0o777); err != nil {
			return err
		}
		w.made[parent] = true
	}
	permissions := fs.FileMode(0o666)
	switch chunk.Mode {
	case exportedSubmodule:
		return w.root.Mkdir(name, 0o777)
	case exportedSymlink:
		w.symlinks = append(w.symlinks, chunk)
		return nil
	case exportedExecutable:
		permissions = 0o777
	}
	w.open, err = w.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	return err
}

func (w *folderWriter) closeFile() error {
	if w.open == nil {
		return nil
	}
	file := w.open
	w.open = nil
	return file.Close()
}
