package web

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/gitpush"
)

const (
	landingRef = "refs/for/main"
	pushAdvice = "land commits with `git push REMOTE HEAD:" + landingRef + "`"

	keepAliveInterval = 10 * time.Second
	// lingering is how long a refused client may go on sending. Cut off at once, it might never read why.
	lingering = 5 * time.Second
)

func (h *Git) advertisePush(reply *gitReply, r *http.Request, name string) error {
	codebase, err := h.cfg.Upstream.Current(r.Context(), name)
	if err != nil {
		return err
	}
	commits, err := h.cfg.Upstream.Landmarks(codebase)
	if err != nil {
		return err
	}
	reply.contentType = "application/x-git-receive-pack-advertisement"
	return advertise(reply, commits)
}

// receivePush answers in git's protocol once it knows the refs, since git does not show the text of an HTTP error here.
func (h *Git) receivePush(w *gitReply, r *http.Request, codebase string, push gitpush.Push) error {
	body := h.body(w.w, r, h.limits.pack)
	request, err := readPushRequest(body)
	if err != nil {
		return cmp.Or(body.refusal(), err)
	}
	w.contentType = "application/x-git-receive-pack-result"
	if len(request.refs) == 0 {
		// Before a large push, git tries its credentials with an empty one.
		_, err := w.Write(nil)
		return err
	}
	// A refusal leaves the rest of the body unread.
	w.w.Header().Set("Connection", "close")
	// HTTP/2 needs no asking.
	_ = body.control.EnableFullDuplex()
	reply := &pushReply{request: request, to: w}
	report, err := h.land(r, body, reply, codebase, push)
	if err == nil {
		reply.say(report)
		reply.finish("")
		return nil
	}
	reply.say("Not landed: " + err.Error())
	reply.finish(cmp.Or(fault.CodeOf(err), "not landed"))
	if !errors.Is(body.err, io.EOF) {
		_ = body.control.SetReadDeadline(time.Now().Add(min(lingering, h.limits.stall)))
		_, _ = io.Copy(io.Discard, r.Body)
	}
	return err
}

func (h *Git) checkPush(request pushRequest, size int64) error {
	switch {
	case len(request.refs) > 1:
		return fault.New(fault.Invalid, "a node takes one ref at a time, and keeps no branches or tags: %s", pushAdvice)
	case request.tip == gitobj.Hash{}:
		return fault.New(fault.Denied, "nothing can be deleted from a node: take a landing back with `agentmesh revert`")
	case request.refs[0] != landingRef:
		return fault.New(fault.Denied, "%.200q cannot be pushed to, since only landings move a node's history: %s", request.refs[0], pushAdvice)
	case size > h.limits.pack:
		return errTooLarge(h.limits.pack)
	}
	return nil
}

func (h *Git) land(r *http.Request, body *requestBody, reply *pushReply, codebase string, push gitpush.Push) (string, error) {
	if err := h.checkPush(reply.request, r.ContentLength); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(r.Context(), h.limits.total,
		fault.New(fault.Limit, "a push may wait %v: see why with `agentmesh queue`, and push again, which never lands anything twice", h.limits.total))
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	reading := time.AfterFunc(h.limits.upload, func() {
		giveUp(fault.New(fault.Limit, "a push must be sent and read within %v: push fewer commits at a time", h.limits.upload))
	})
	defer reading.Stop()
	release, err := h.takePlace(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	push.Objects, err = h.cfg.Upstream.Quarantine(ctx, codebase)
	if err != nil {
		return "", err
	}
	defer push.Objects.Close()
	err = push.Objects.Receive(ctx, body, reply.request.shallow)
	if err := cmp.Or(body.refusal(), err); err != nil {
		return "", err
	}

	push.Tip = reply.request.tip
	push.Waiting = func(place string) {
		reading.Stop()
		release() // a wait for the gates must not keep clones out
		reply.say("Waiting to land: " + place)
	}
	defer keepAlive(ctx, reply)()
	report, err := h.cfg.Pushes.Land(ctx, push)
	if err != nil && ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	return report, err
}

// keepAlive sends nothing after stop has returned.
func keepAlive(ctx context.Context, reply *pushReply) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var sending sync.WaitGroup
	sending.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(keepAliveInterval):
				reply.keepAlive()
			}
		}
	})
	return func() {
		cancel()
		sending.Wait()
	}
}
