package consensus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"testing"
)

func TestCallsCarryRepliesErrorsAndCancellation(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, nil)
	server, client := c.members[0], c.members[1]
	began, ended := make(chan struct{}), make(chan struct{})
	server.Handle("hang", func(ctx context.Context, _ string, _ []byte) ([]byte, error) {
		close(began)
		<-ctx.Done()
		close(ended)
		return nil, ctx.Err()
	})
	server.Handle("echo", func(_ context.Context, from string, body []byte) ([]byte, error) {
		if len(body) == 0 {
			return nil, fmt.Errorf("nothing from %s: %w", from, ErrNoQuorum)
		}
		return body, nil
	})

	ctx, cancel := context.WithCancel(t.Context())
	go client.Call(ctx, server.id, "hang", nil) //nolint:errcheck // the handler's end is what is checked
	<-began
	large := bytes.Repeat([]byte("0123456"), 1<<20)
	if got := must(client.Call(t.Context(), server.id, "echo", large)); !bytes.Equal(got, large) {
		t.Error("the large message changed")
	}
	cancel()
	<-ended

	_, err := client.Call(t.Context(), server.id, "echo", nil)
	if want := fmt.Sprintf("nothing from %s: %v", client.id, ErrNoQuorum); !errors.Is(err, ErrNoQuorum) || err.Error() != want {
		t.Errorf("got %v", err)
	}
	if _, err := client.Call(t.Context(), server.id, "unknown", nil); !errors.Is(err, errNoHandler) {
		t.Errorf("an unknown method: %v", err)
	}
	if _, err := client.Call(t.Context(), server.id, "echo", make([]byte, MaxCallSize+1)); err == nil {
		t.Error("a request over the limit was sent")
	}
}

func TestCallLeaderMovesOnFromALeaderThatHangs(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	first, caller := c.leader(), c.followers()[0]
	var refusals atomic.Int32
	for _, m := range c.members {
		m.Handle("work", func(ctx context.Context, _ string, body []byte) ([]byte, error) {
			if refusals.Add(1) == 1 {
				return nil, ErrNotLeader
			}
			if m == first {
				m.mute.Lock()
				defer m.mute.Unlock()
				<-t.Context().Done()
				return nil, errors.New("too late")
			}
			return m.Propose(ctx, body)
		})
	}
	result, err := caller.CallLeader(t.Context(), "work", []byte("job"))
	if err != nil || string(result) != "1" || caller.ledger.number([]byte("job")) != 1 {
		t.Errorf("got %q, %v", result, err)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(request{method: "m", leaderOnly: true, body: []byte("body")}.encode())
	f.Add(reply{position: position{1, 2}, err: ErrNotLeader}.encode())
	f.Fuzz(func(t *testing.T, message []byte) {
		if r, err := decodeRequest(message); err == nil && !bytes.Equal(r.encode(), message) {
			t.Errorf("request %+v encodes otherwise", r)
		}
		if r, err := decodeReply(message); err == nil && !reflect.DeepEqual(must(decodeReply(r.encode())), r) {
			t.Errorf("reply %+v encodes otherwise", r)
		}
	})
}
