package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const fingerprintLength = 32

// ValidChannel reports whether name matches [a-z0-9][a-z0-9_-]{0,63}.
func ValidChannel(name string) bool {
	return madeOf(name, 64, "_-") && madeOf(name[:1], 1, "")
}

// ValidPeerID reports whether id matches [a-z0-9][a-z0-9._-]{0,127}.
func ValidPeerID(id string) bool {
	return madeOf(id, 128, "._-") && madeOf(id[:1], 1, "")
}

// IsHandle reports whether id is a signer's identity, nickname@fingerprint.
// Handles exist only in v1.
func IsHandle(id string) bool {
	nickname, fingerprint, _ := strings.Cut(id, "@")
	return validNickname(nickname) &&
		len(fingerprint) == fingerprintLength &&
		strings.Trim(fingerprint, "0123456789abcdef") == ""
}

func validNickname(nickname string) bool {
	return madeOf(nickname, 32, "_-")
}

// madeOf reports whether s has 1 to limit bytes, each a lower-case letter, a
// digit or one of the punctuation marks.
func madeOf(s string, limit int, punctuation string) bool {
	if s == "" || len(s) > limit {
		return false
	}
	for _, c := range []byte(s) {
		alphanumeric := 'a' <= c && c <= 'z' || '0' <= c && c <= '9'
		if !alphanumeric && strings.IndexByte(punctuation, c) < 0 {
			return false
		}
	}
	return true
}

// BroadcastSubject returns the NATS subject, which is also the gossipsub topic,
// of a channel's broadcasts in one protocol version.
func BroadcastSubject(protocol, channel string) string {
	return subjectPrefix(protocol) + channel + ".broadcast"
}

// PeerSubject returns the NATS subject of the envelopes directed to a peer.
func PeerSubject(protocol, channel, peer string) string {
	return subjectPrefix(protocol) + channel + ".peer." + routeToken(peer)
}

// Subject returns the NATS subject on which e travels.
func (e *Envelope) Subject() string {
	if e.To == "" {
		return BroadcastSubject(e.Protocol, e.Channel)
	}
	return PeerSubject(e.Protocol, e.Channel, e.To)
}

func subjectPrefix(protocol string) string {
	if protocol == V1 {
		return "agh.network.v1."
	}
	return "agh.network.v0."
}

func routeToken(peer string) string {
	if IsHandle(peer) {
		return peer[len(peer)-fingerprintLength:]
	}
	return hashHex([]byte(peer))[:fingerprintLength]
}

func hashHex(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
