package envelope

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"maps"
	"strings"

	"github.com/gowebpki/jcs"
)

// Trust is what a receiver knows of an envelope's sender.
type Trust string

// The trust states.
const (
	Verified   Trust = "verified"
	Unverified Trust = "unverified"
	Rejected   Trust = "rejected"
)

const algorithm = "Ed25519"

type proof struct {
	Profile   string `json:"profile"`
	Algorithm string `json:"alg"`
	KeyID     string `json:"key_id"`
	PublicKey string `json:"pubkey"`
	Signature string `json:"sig,omitempty"`
}

// Signer signs envelopes under TrustProfile.
type Signer struct {
	key    ed25519.PrivateKey
	handle string
	proof  proof
}

// NewSigner returns the signer for a key and a nickname, [a-z0-9_-]{1,32}.
func NewSigner(nickname string, key ed25519.PrivateKey) (*Signer, error) {
	if !validNickname(nickname) {
		return nil, malformed("the nickname %.60q does not match [a-z0-9_-]{1,32}", nickname)
	}
	if len(key) != ed25519.PrivateKeySize {
		return nil, malformed("an Ed25519 private key has %d bytes, not %d", ed25519.PrivateKeySize, len(key))
	}
	public := key.Public().(ed25519.PublicKey)
	hash := hashHex(public)
	return &Signer{
		key:    key,
		handle: nickname + "@" + hash[:fingerprintLength],
		proof: proof{
			Profile:   TrustProfile,
			Algorithm: algorithm,
			KeyID:     "sha256:" + hash,
			PublicKey: base64.RawURLEncoding.EncodeToString(public),
		},
	}, nil
}

// Handle returns the signer's identity, nickname@fingerprint.
func (s *Signer) Handle() string {
	return s.handle
}

// Sign makes e a v1 envelope from the signer's handle, sets its proof and
// serializes it as Marshal does. The signature covers the RFC 8785 form of the
// whole envelope without proof.sig.
func (s *Signer) Sign(e *Envelope) ([]byte, error) {
	e.Protocol, e.From, e.Proof = V1, s.handle, encodePlain(s.proof)
	unsigned, err := encode(e.wire())
	if err != nil {
		return nil, malformed("cannot be written as JSON: %v", err)
	}
	input, err := jcs.Transform(unsigned)
	if err != nil {
		return nil, malformed("has no canonical form to sign: %v", err)
	}
	signed := s.proof
	signed.Signature = base64.RawURLEncoding.EncodeToString(ed25519.Sign(s.key, input))
	e.Proof = encodePlain(signed)
	return e.Marshal()
}

// verify judges the proof of e, which was parsed from data.
func verify(e *Envelope, data []byte) (Trust, *Error) {
	if e.Protocol != V1 {
		return Unverified, nil
	}
	claimed := readProof(e.Proof)
	if claimed.Profile != TrustProfile {
		if IsHandle(e.From) {
			return Rejected, Refuse(VerificationFailed, "a handle needs a proof of the profile %s", TrustProfile)
		}
		return Unverified, nil
	}
	if problem := claimed.problem(e.From, data); problem != "" {
		return Rejected, Refuse(VerificationFailed, "%s", problem)
	}
	return Verified, nil
}

// readProof leaves members of a wrong type empty, so that their checks fail.
func readProof(object []byte) proof {
	if object == nil {
		return proof{}
	}
	f := readFields("proof.", object, new(*Error))
	return proof{f.text("profile"), f.text("alg"), f.text("key_id"), f.text("pubkey"), f.text("sig")}
}

// problem returns the first check that the proof fails, or "".
func (p proof) problem(from string, data []byte) string {
	key, signature := decodeBase64(p.PublicKey), decodeBase64(p.Signature)
	hash := hashHex(key)
	switch {
	case p.Algorithm != algorithm:
		return "proof.alg is not " + algorithm
	case len(key) != ed25519.PublicKeySize:
		return "proof.pubkey is not 32 bytes in base64url without padding"
	case p.KeyID != "sha256:"+hash:
		return "proof.key_id is not the hash of proof.pubkey"
	case !IsHandle(from) || !strings.HasSuffix(from, hash[:fingerprintLength]):
		return "from is not a handle with the fingerprint of proof.pubkey"
	case len(signature) != ed25519.SignatureSize:
		return "proof.sig is not 64 bytes in base64url without padding"
	}
	input, err := signingInput(data)
	if err != nil {
		return "the envelope has no canonical form: " + err.Error()
	}
	if !ed25519.Verify(key, input, signature) {
		return "the signature does not match the envelope's RFC 8785 form"
	}
	return ""
}

// decodeBase64 returns nil unless s is the one unpadded spelling of its bytes.
func decodeBase64(s string) []byte {
	decoded, err := base64.RawURLEncoding.DecodeString(s)
	if err != nil || base64.RawURLEncoding.EncodeToString(decoded) != s {
		return nil
	}
	return decoded
}

// signingInput works on the JSON as it arrived, since nulls, unknown members
// and padding are all signed.
func signingInput(data []byte) ([]byte, error) {
	top := maps.Collect(members(bytes.TrimSpace(data)))
	unsigned := maps.Collect(members(top["proof"]))
	delete(unsigned, "sig")
	var err error
	if top["proof"], err = json.Marshal(unsigned); err != nil {
		return nil, err
	}
	encoded, err := encode(top)
	if err != nil {
		return nil, err
	}
	return jcs.Transform(encoded)
}
