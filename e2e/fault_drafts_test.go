package e2e

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"
)

// drafts keeps a session open on each node, with edits that are never submitted, so that the node's disk has their only copy.
// It belongs to the test's own goroutine.
type drafts struct {
	load *workload
	open map[*process]*draft
}

type draft struct {
	id string
	// files is what the node has acknowledged.
	files  map[string][]byte
	writes int
	harmed bool
}

// ensure opens a session on a node that has none.
func (ds *drafts) ensure(p *process) {
	if ds.open[p] == nil {
		ds.open[p] = &draft{id: p.agent("drafter").ID, files: map[string][]byte{}}
		ds.extend(p)
	}
}

// extend writes one of six files again. Every seventh write is large enough for Badger's value log.
func (ds *drafts) extend(p *process) {
	d := ds.open[p]
	if d == nil {
		return
	}
	d.writes++
	size := 100
	if d.writes%7 == 0 {
		size = 300 << 10
	}
	path, content := fmt.Sprint("drafts/", d.writes%6), []byte(hex.EncodeToString(noise(size)))
	ds.use(p, func(ctx context.Context, s *client.Session) error {
		_, err := s.Write(ctx, path, content)
		if err == nil {
			d.files[path] = content
		}
		return err
	})
}

// check holds the session to "whole, or refused with the cause". Only damage to its store excuses a refusal.
func (ds *drafts) check(p *process) {
	d := ds.open[p]
	if d == nil {
		return
	}
	ds.use(p, func(ctx context.Context, s *client.Session) error {
		if _, err := s.Status(ctx); err != nil {
			return err
		}
		for path, want := range d.files {
			got, err := s.Read(ctx, path)
			if err != nil {
				return err
			}
			if !bytes.Equal(got, want) {
				return fmt.Errorf("%s holds %.20q, and should hold %.20q", path, got, want)
			}
		}
		ds.load.note("open sessions found whole")
		return nil
	})
}

func (ds *drafts) use(p *process, calls func(context.Context, *client.Session) error) {
	t, d := ds.load.t, ds.open[p]
	t.Helper()
	var err error
	eventually(t, "an open session answers", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		if err = calls(ctx, p.client.Attach(d.id)); !p.running() {
			t.Fatalf("node %s has stopped by itself: %v", p.info.NodeID, p.cmd.ProcessState)
		}
		return status.Code(err) != codes.Unavailable && status.Code(err) != codes.ResourceExhausted
	})
	switch {
	case err == nil:
	case d.harmed && strings.Contains(err.Error(), "damaged"):
		ds.load.note("damaged sessions refused with the cause")
		ds.close(p)
	default:
		t.Fatalf("a session on node %s has lost an acknowledged write: %v", p.info.NodeID, err)
	}
}

func (ds *drafts) mayBeRefused(p *process) { ds.open[p].harmed = true }

func (ds *drafts) close(p *process) {
	if d := ds.open[p]; d != nil {
		_ = p.client.Attach(d.id).Close(ds.load.ctx) // it may have been lost whole
		delete(ds.open, p)
	}
}
