// Package envelope is the wire format of AGH Network's interaction revision:
// envelopes and their seven kinds, Peer Cards, capability records, the
// Ed25519 trust profile and the interaction state machine.
//
// It does no I/O and reads no clock. It sends what both AGH's documentation and
// AGH Runtime allow, and accepts what AGH Runtime accepts, except for JSON that
// two parsers could read differently.
package envelope

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"
)

// The protocol versions, which a Peer Card also lists as profiles, and the
// other profiles of a Full Peer.
const (
	V0           = "agh-network/v0"
	V1           = "agh-network/v1"
	NATSProfile  = "agh-network.nats/v1"
	TrustProfile = "agh-network.trust.ed25519-jcs/v1"
)

const (
	// MaxSize is the most bytes that a serialized envelope may have.
	MaxSize = 1 << 20
	// MaxDepth is how deeply objects and arrays may nest, the envelope included.
	MaxDepth = 64
	// ReplayWindow is how far an envelope's time may be from the receiver's.
	ReplayWindow = 300 * time.Second
)

// Kind says what an envelope is for, and so which Body it has.
type Kind string

// The seven kinds.
const (
	KindGreet      Kind = "greet"
	KindWhois      Kind = "whois"
	KindSay        Kind = "say"
	KindDirect     Kind = "direct"
	KindCapability Kind = "capability"
	KindReceipt    Kind = "receipt"
	KindTrace      Kind = "trace"
)

// Envelope is one message. An empty string stands for an absent field.
type Envelope struct {
	Protocol      string
	ID            string
	Kind          Kind
	Channel       string
	From          string
	To            string // empty for a broadcast
	InteractionID string
	ReplyTo       string
	TraceID       string
	CausationID   string
	Time          int64  // the "ts" field, in Unix seconds
	ExpiresAt     *int64 // Unix seconds
	Body          Body
	Proof         json.RawMessage
	Ext           Ext
}

// Ext holds extensions by their namespaced keys.
type Ext map[string]json.RawMessage

// New returns a v0 broadcast with a fresh ID.
func New(channel, from string, body Body, now time.Time) *Envelope {
	return &Envelope{
		Protocol: V0,
		ID:       NewID(),
		Kind:     body.Kind(),
		Channel:  channel,
		From:     from,
		Time:     now.Unix(),
		Body:     body,
	}
}

// NewID returns a globally unique ID for an envelope or an interaction.
func NewID() string {
	return strings.ToLower(rand.Text())
}

// Reply returns an answer to e from the given peer, in e's protocol version,
// with the fields that correlate the two.
func (e *Envelope) Reply(from string, body Body, now time.Time) *Envelope {
	reply := New(e.Channel, from, body, now)
	reply.Protocol = e.Protocol
	reply.To = e.From
	reply.InteractionID = e.InteractionID
	reply.ReplyTo = e.ID
	reply.TraceID = e.TraceID
	reply.CausationID = e.ID
	return reply
}

// Deadline returns the first moment at which a receiver refuses e as expired.
func (e *Envelope) Deadline() time.Time {
	// Times near the top of int64 would overflow time.Time.
	const year9999 = 253402214400
	if e.ExpiresAt != nil {
		return time.Unix(min(*e.ExpiresAt, year9999), 0)
	}
	return time.Unix(min(e.Time, year9999)+1, 0).Add(ReplayWindow)
}

// Set stores value under key as JSON, and creates the map if it is nil.
func (x *Ext) Set(key string, value any) error {
	encoded, err := encode(value)
	if err != nil {
		return err
	}
	if *x == nil {
		*x = Ext{}
	}
	(*x)[key] = encoded
	return nil
}
