// Guest is a small AGH peer for a runtime that is not agentmesh. It joins a mesh
// with a guest invite, finds an agent by capability, hands it a piece of work,
// and prints each envelope that comes back as a line of JSON.
//
//	go run ./docs/examples/guest -invite "$(agentmesh invite --guest)" \
//		-channel shop -capability fix.go -text "Round prices to cents"
//
// It follows docs/agh.md, and uses nothing of agentmesh but the envelope package.
package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
)

const (
	greetInterval = 30 * time.Second
	retryInterval = 500 * time.Millisecond
)

type job struct {
	channel, capability, text, path string
}

func main() {
	var j job
	invite := flag.String("invite", "", "the line that `agentmesh invite --guest` printed")
	listen := flag.String("listen", "127.0.0.1:0", "the IP:PORT at which members reach this peer")
	timeout := flag.Duration("timeout", 10*time.Minute, "how long to wait for the work to end")
	flag.StringVar(&j.channel, "channel", "", "the channel; a codebase's is named after it")
	flag.StringVar(&j.capability, "capability", "", "the capability that the agent must have")
	flag.StringVar(&j.text, "text", "", "what to ask of it")
	flag.StringVar(&j.path, "path", "", "the path that the work is to keep to")
	flag.Parse()
	log.SetFlags(0)
	if *invite == "" || j.channel == "" || j.capability == "" || j.text == "" {
		log.Fatal("-invite, -channel, -capability and -text are required")
	}
	if err := run(*invite, *listen, *timeout, j); err != nil {
		log.Fatal(err)
	}
}

func run(invite, listen string, timeout time.Duration, j job) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	// A runtime that stays would keep its key: it is its seat in the mesh and its handle.
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	signer, err := envelope.NewSigner("guest", key)
	if err != nil {
		return err
	}
	mesh, err := join(ctx, key, invite, listen)
	if err != nil {
		return err
	}
	defer mesh.host.Close()
	link, err := openChannel(ctx, mesh, j.channel, signer)
	if err != nil {
		return err
	}
	go greet(ctx, link)

	agent, err := find(ctx, link, j.capability)
	if err != nil {
		return fmt.Errorf("find an agent that can %s: %w", j.capability, err)
	}
	return delegate(ctx, link, agent, j)
}

func greet(ctx context.Context, link *link) {
	card := envelope.PeerCard{
		PeerID:     link.signer.Handle(),
		Profiles:   []string{envelope.V0, envelope.V1, envelope.TrustProfile},
		TrustModes: []string{string(envelope.Verified)},
	}
	for ctx.Err() == nil {
		if err := link.broadcast(ctx, link.compose(envelope.Greet{Card: card})); err != nil {
			log.Print("cannot greet: ", err)
		}
		select {
		case <-link.joined:
		case <-time.After(greetInterval):
		case <-ctx.Done():
		}
	}
}

// find asks until somebody answers, since gossip may be lost.
func find(ctx context.Context, link *link, capability string) (string, error) {
	ask := time.NewTicker(retryInterval)
	defer ask.Stop()
	for {
		select {
		case <-ask.C:
			request := link.compose(envelope.Whois{Type: envelope.WhoisRequest, Query: capability})
			if err := link.broadcast(ctx, request); err != nil {
				return "", err
			}
		case m := <-link.inbox:
			if card, ok := m.Card(); ok && card.Matches(capability) {
				fmt.Println(string(m.data))
				return card.PeerID, nil
			}
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func delegate(ctx context.Context, link *link, agent string, j job) error {
	direct := link.compose(envelope.Direct{Text: j.text})
	direct.To, direct.InteractionID = agent, envelope.NewID()
	item := map[string]any{"title": j.text}
	if j.path != "" {
		item["paths"] = []string{j.path}
	}
	if err := direct.Ext.Set("agentmesh.work_item", item); err != nil {
		return err
	}
	if err := link.send(ctx, direct); err != nil {
		return err
	}
	work, _, _ := envelope.Interaction{}.Apply(direct)
	for !work.State.Terminal() {
		select {
		case m := <-link.inbox:
			if m.InteractionID != direct.InteractionID || !m.InInteraction() {
				continue
			}
			var outcome envelope.Outcome
			if work, outcome, _ = work.Apply(m.Envelope); outcome == envelope.OutcomeAccepted {
				fmt.Println(string(m.data))
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if work.State != envelope.Completed {
		return errors.New("the work ended as " + string(work.State))
	}
	return nil
}
