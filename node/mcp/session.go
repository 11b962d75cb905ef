package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const maxSessions = 64

// session is a node's session with what the bridge runs for it in the background.
type session struct {
	*client.Session
	codebase, changeset string
	// life ends when the bridge lets go of the session.
	life context.Context
	end  context.CancelFunc

	events, dependencies eventBuffer

	mu sync.Mutex
	// A push sends what has landed, so it goes on beside the session's own landing.
	landing, pushing *job
	// landed means that the agent's last act was a merge.
	landed  bool
	calls   int // under way
	reading map[string]*pages
	// offered are the changesets of earlier runs that the agent was told of when it opened this session.
	offered []string
}

func (b *bridge) session(ctx context.Context, id string) (*session, error) {
	if b.folder != nil {
		return b.folder.session(ctx)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case id != "" && b.sessions[id] == nil:
		return nil, errors.New("this connection has no such session: take it over with dk_connect and resume_session_id")
	case id != "":
		return b.sessions[id], nil
	case len(b.sessions) == 0:
		return nil, errors.New("there is no session yet: call dk_connect first")
	case len(b.sessions) > 1:
		return nil, errors.New("several sessions are open: pass the session_id that dk_connect gave you")
	}
	return slices.Collect(maps.Values(b.sessions))[0], nil
}

// keep takes a session on.
func (b *bridge) keep(opened *client.Session, codebase, changeset string) *session {
	s := &session{Session: opened, codebase: codebase, changeset: changeset, reading: map[string]*pages{}}
	s.life, s.end = context.WithCancel(context.Background())
	b.mu.Lock()
	b.sessions[s.ID] = s
	b.mu.Unlock()
	_ = s.events.listen(s, outcomesFilter) // dk_watch tries again, and says why it cannot
	return s
}

func (b *bridge) forget(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.sessions[id]; s != nil {
		s.end()
		delete(b.sessions, id)
	}
}

func (b *bridge) open() []*session {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.sessions))
}

// release lets go of every session, and closes those that hold no work.
func (b *bridge) release() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for _, s := range b.open() {
		b.forget(s.ID)
		if b.folder == nil && s.isEmpty(ctx) {
			_ = s.Close(ctx) // if this fails, it lapses by itself
		}
	}
}

type connectInput struct {
	Repo   string `json:"repo,omitempty" jsonschema:"the codebase, as owner/repo or repo; may be left out if there is only one"`
	Intent string `json:"intent" jsonschema:"what you set out to do, in a sentence; other agents see it"`
	Agent  string `json:"agent_name,omitempty" jsonschema:"the name that commits and conflicts show"`
	Resume string `json:"resume_session_id,omitempty" jsonschema:"takes over an earlier session, or work that this tool has offered"`
}

type abandonInput struct {
	SessionID string `json:"session_id" jsonschema:"a session that has lapsed"`
}

func (b *bridge) addSessionTools() {
	add(b, "dk_connect", writes, "Open a private session on a codebase. Call this first, unless you are in a work folder.", b.connect)
	addInSession(b, "dk_status", reads, "Show what this session has changed, and its conflicts with the head.", b.sessionStatus)
	addInSession(b, "dk_watch", reads, "Show what other agents have done since the last call.", watch)
	addInSession(b, "dk_close", discards, "End the session. Work that has not been merged is discarded, unless it is held for a grant.", func(ctx context.Context, s *session, _ inSession) (string, error) {
		if b.folder != nil {
			return "A work folder keeps its session and its files, so there is nothing to close.", nil
		}
		var held report
		s.addHeld(ctx, &held)
		switch err := s.Close(ctx); status.Code(err) {
		case codes.OK:
			b.forget(s.ID)
			return strings.TrimSpace("The session is closed.\n" + held.String()), nil
		case codes.NotFound, codes.FailedPrecondition, codes.Unauthenticated:
			b.forget(s.ID)
			return "This connection has let go of the session, which it could no longer use: " + status.Convert(err).Message(), nil
		default:
			return "", err
		}
	})
	add(b, "dk_abandon", discards, "Discard a session that has lapsed, with its work.", func(ctx context.Context, in abandonInput) (string, error) {
		if err := b.Client.Attach(in.SessionID).Abandon(ctx); err != nil {
			return "", err
		}
		b.forget(in.SessionID)
		return "The session is abandoned.", nil
	})
}

func (b *bridge) connect(ctx context.Context, in connectInput) (string, error) {
	if b.folder != nil {
		return b.folder.connect(ctx, in)
	}
	if b.outside != nil {
		<-b.outside.noted
	}
	// dkod's agents connect anew after each merge, and never close.
	for _, earlier := range b.open() {
		if earlier.ID != in.Resume && earlier.isDone(ctx, in.Resume) {
			b.forget(earlier.ID)
			_ = earlier.Close(ctx) // if this fails, it lapses by itself
		}
	}
	if len(b.open()) >= maxSessions {
		return "", fmt.Errorf("this connection has %d sessions open, its limit: dk_close one first", maxSessions)
	}
	opened, err := b.Client.Connect(ctx, client.Options{Codebase: in.Repo, Agent: cmp.Or(in.Agent, b.Agent), Intent: in.Intent, Resume: in.Resume})
	if err != nil {
		return "", err
	}
	b.forget(in.Resume)
	s := b.keep(opened, in.Repo, opened.Info.ChangesetId)
	offer, _ := s.Offer(ctx) // the session works without it
	left := offer.GetLeft()
	s.mu.Lock()
	for _, work := range left {
		s.offered = append(s.offered, work.ChangesetId)
	}
	s.mu.Unlock()

	var r report
	info := opened.Info
	r.add("session_id: %s\nchangeset_id: %s", s.ID, info.ChangesetId)
	r.add("The codebase is at %s: %d files, %d symbols (%s).", info.CodebaseVersion, info.Summary.GetTotalFiles(), info.Summary.GetTotalSymbols(), strings.Join(info.Summary.GetLanguages(), ", "))
	others := slices.DeleteFunc(info.Concurrency.GetOtherSessions(), func(o *dkodv1.ActiveSessionSummary) bool {
		return slices.ContainsFunc(left, func(work *agentmeshv1.LeftWork) bool {
			return o.Intent == work.Intent && (o.AgentId == work.Agent || strings.HasPrefix(o.AgentId, work.Agent+"."))
		})
	})
	list(&r, others, 10, func(o *dkodv1.ActiveSessionSummary) string {
		return fmt.Sprintf("Also at work: %s, %.120q %s", o.AgentId, o.Intent, strings.Join(o.ActiveFiles[:min(len(o.ActiveFiles), 5)], " "))
	})
	if in.Resume != "" {
		s.addHeld(ctx, &r)
		status, _ := s.Status(ctx) // dk_status says why it cannot
		list(&r, status.GetFilesModified(), 20, func(path string) string { return "Edited and not landed: " + path })
	}
	list(&r, left, 5, func(work *agentmeshv1.LeftWork) string {
		return fmt.Sprintf("Your token has unlanded work from an earlier run of %s, %.120q, in %s. To go on with it, call dk_connect with the resume_session_id %s.",
			work.Agent, work.Intent, strings.Join(work.Files[:min(len(work.Files), 5)], " "), work.ChangesetId)
	})
	b.addEarlierHolds(&r, offer)
	r.add("Next: dk_context to find code, or mesh_orient for the rules here.")
	return r.String(), nil
}

// use keeps the session from counting as done during a call.
func (s *session) use() (end func()) {
	count := func(step int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls += step
	}
	count(+1)
	return func() { count(-1) }
}

// isDone reports that the session holds nothing and is not in use, and that the agent has merged, or now takes up work that it offered.
func (s *session) isDone(ctx context.Context, resumed string) bool {
	s.mu.Lock()
	idle := (s.landed || slices.Contains(s.offered, resumed)) && s.calls == 0 && s.pushing == nil
	s.mu.Unlock()
	return idle && s.isEmpty(ctx)
}

func (s *session) isEmpty(ctx context.Context) bool {
	status, err := s.Status(ctx)
	return err == nil && len(status.FilesModified) == 0
}

func (b *bridge) sessionStatus(ctx context.Context, s *session, _ inSession) (string, error) {
	status, err := s.Status(ctx)
	if err != nil {
		return "", err
	}
	preview, err := s.Check(ctx)
	if err != nil {
		return "", err
	}
	var r report
	if b.folder != nil {
		r.WriteString(b.folder.describe())
	} else {
		r.add("Based on commit %.10s, with %d files changed. %d other sessions are at work.", status.BaseCommit, len(status.FilesModified), status.ActiveOtherSessions)
		list(&r, status.FilesModified, 50, func(path string) string { return "file: " + path })
		s.addHeld(ctx, &r)
	}
	list(&r, status.SymbolsModified, 50, func(name string) string { return "symbol: " + name })
	list(&r, preview.PotentialConflicts, 20, func(c *dkodv1.SemanticConflict) string {
		return fmt.Sprintf("conflict %s::%s: you %s it, and they %s it", c.FilePath, c.SymbolName, c.OurChange, c.TheirChange)
	})
	return r.String(), nil
}
