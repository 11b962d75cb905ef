package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"sync"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"

	"github.com/agentmesh/agentmesh/envelope"
)

const (
	gossipProtocol = "/agentmesh/gossip/guest/1"
	streamProtocol = "/agentmesh/agh/1"
)

// link is one peer's connection to one channel.
type link struct {
	mesh    *mesh
	channel string
	signer  *envelope.Signer
	topic   *pubsub.Topic
	joined  chan struct{} // a node has begun to listen
	inbox   chan message  // directed envelopes
	seen    sync.Map      // their IDs; a runtime that stays would let them expire
}

type message struct {
	*envelope.Envelope
	data []byte
}

type result struct {
	Outcome envelope.Outcome `json:"outcome"`
	Reason  envelope.Reason  `json:"reason,omitempty"`
	Detail  string           `json:"detail,omitempty"`
	Retry   bool             `json:"retry,omitempty"`
}

type batchHeader struct {
	Count int `json:"count"`
}

type batchResults struct {
	Results []result `json:"results"`
}

func openChannel(ctx context.Context, m *mesh, channel string, signer *envelope.Signer) (*link, error) {
	l := &link{mesh: m, channel: channel, signer: signer, joined: make(chan struct{}, 1), inbox: make(chan message)}
	m.host.SetStreamHandler(streamProtocol, func(stream network.Stream) {
		defer stream.Close()
		if slices.Contains(m.members, stream.Conn().RemotePeer()) {
			_ = l.serve(stream) // the member sends again whatever has no result
		}
	})
	features := func(feature pubsub.GossipSubFeature, _ protocol.ID) bool {
		return pubsub.GossipSubDefaultFeatures(feature, pubsub.GossipSubID_v12)
	}
	router, err := pubsub.NewGossipSub(ctx, m.host,
		pubsub.WithGossipSubProtocols([]protocol.ID{gossipProtocol}, features),
		pubsub.WithFloodPublish(true),
		pubsub.WithMaxMessageSize(envelope.MaxSize+72<<10),
	)
	if err != nil {
		return nil, err
	}
	// This peer only speaks on the topic. One that wants says and greets subscribes to it, and to v0's.
	if l.topic, err = router.Join(envelope.BroadcastSubject(envelope.V1, channel)); err != nil {
		return nil, err
	}
	events, err := l.topic.EventHandler()
	if err != nil {
		return nil, err
	}
	go func() {
		for event, err := events.NextPeerEvent(ctx); err == nil; event, err = events.NextPeerEvent(ctx) {
			if event.Type == pubsub.PeerJoin && len(l.joined) == 0 {
				l.joined <- struct{}{}
			}
		}
	}()
	return l, nil
}

func (l *link) compose(body envelope.Body) *envelope.Envelope {
	return envelope.New(l.channel, l.signer.Handle(), body, time.Now())
}

func (l *link) broadcast(ctx context.Context, e *envelope.Envelope) error {
	data, err := l.signer.Sign(e)
	if err != nil {
		return err
	}
	return l.topic.Publish(ctx, data)
}

// send offers a directed envelope to the members until one takes it on.
func (l *link) send(ctx context.Context, e *envelope.Envelope) error {
	data, err := l.signer.Sign(e)
	if err != nil {
		return err
	}
	for time.Now().Before(e.Deadline()) && ctx.Err() == nil {
		for _, member := range l.mesh.members {
			switch r, err := l.offer(ctx, member, data); {
			case err != nil:
				log.Printf("cannot send through %s: %v", member, err)
			case r.Outcome != envelope.OutcomeRejected || r.Reason == envelope.Duplicate:
				return nil
			case !r.Retry && r.Reason != envelope.NotTarget:
				return fmt.Errorf("%s: %s", r.Reason, r.Detail)
			}
		}
		time.Sleep(retryInterval)
	}
	return errors.New("no member could reach " + e.To)
}

func (l *link) offer(ctx context.Context, member peer.ID, data []byte) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	stream, err := l.mesh.open(ctx, member, streamProtocol)
	if err != nil {
		return result{}, err
	}
	defer stream.Close()
	var answer batchResults
	if err := errors.Join(writeJSON(stream, batchHeader{Count: 1}), writeFrame(stream, data), readJSON(stream, &answer)); err != nil {
		return result{}, err
	}
	if len(answer.Results) != 1 {
		return result{}, errors.New("the member sent no result")
	}
	return answer.Results[0], nil
}

func (l *link) serve(stream io.ReadWriter) error {
	if _, err := stream.Write([]byte{1}); err != nil {
		return err
	}
	for {
		var header batchHeader
		if err := readJSON(stream, &header); err != nil {
			return err
		}
		var answer batchResults
		for range header.Count {
			data, err := readFrame(stream)
			if err != nil {
				return err
			}
			answer.Results = append(answer.Results, l.receive(data))
		}
		if err := writeJSON(stream, answer); err != nil {
			return err
		}
	}
}

func (l *link) receive(data []byte) result {
	e, _, err := envelope.Receiver{}.Check(data, time.Now())
	if err != nil {
		return result{Outcome: envelope.OutcomeRejected, Reason: envelope.ReasonOf(err), Detail: err.Error()}
	}
	if e.Channel != l.channel || e.To != l.signer.Handle() {
		return result{Outcome: envelope.OutcomeRejected, Reason: envelope.NotTarget}
	}
	if _, repeated := l.seen.LoadOrStore(e.ID, true); repeated {
		return result{Outcome: envelope.OutcomeRejected, Reason: envelope.Duplicate}
	}
	l.inbox <- message{e, data}
	return result{Outcome: envelope.OutcomeAccepted}
}

func writeFrame(w io.Writer, data []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...))
	return err
}

func readFrame(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > envelope.MaxSize {
		return nil, fmt.Errorf("a frame of %d bytes is too large", size)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}

func writeJSON(w io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFrame(w, data)
}

func readJSON(r io.Reader, value any) error {
	data, err := readFrame(r)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}
