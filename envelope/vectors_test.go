package envelope

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"
)

type vector struct {
	Name         string
	Now          int64
	Envelope     string
	Reason       Reason
	Trust        Trust
	SigningInput string `json:"signing_input"`
	PrivateKey   string `json:"private_key_hex"`
}

func readVectors(t testing.TB, name string) []vector {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	var vectors []vector
	for line := range strings.Lines(string(data)) {
		var v vector
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			t.Fatal(err)
		}
		vectors = append(vectors, v)
	}
	if len(vectors) == 0 {
		t.Fatalf("%s is empty", name)
	}
	return vectors
}

func TestEnvelopeVectors(t *testing.T) {
	// AGH Runtime accepts these; we refuse them on purpose.
	deviations := map[string]Reason{
		"quirk/member-name-case-folded":   Malformed,
		"quirk/repeated-member-last-wins": Malformed,
		"quirk/lone-surrogate":            Malformed,
		"quirk/workspace-revision-say":    UnsupportedProfile,
	}
	receiver := Receiver{V0Only: true, RefuseCredentials: true}
	for _, v := range readVectors(t, "agh-envelopes.jsonl") {
		want, deviates := deviations[v.Name]
		if !deviates {
			want = v.Reason
		}
		if _, _, err := receiver.Check([]byte(v.Envelope), time.Unix(v.Now, 0)); ReasonOf(err) != want {
			t.Errorf("%s: got %v, want reason %q", v.Name, err, want)
		}
	}
}

func TestCredentialFilterIsOffByDefault(t *testing.T) {
	for _, v := range readVectors(t, "agh-envelopes.jsonl") {
		if _, err := Parse([]byte(v.Envelope)); strings.HasPrefix(v.Name, "secret/") && err != nil {
			t.Errorf("%s: %v", v.Name, err)
		}
	}
}

func TestProofVectors(t *testing.T) {
	for _, v := range readVectors(t, "agh-proofs.jsonl") {
		t.Run(v.Name, func(t *testing.T) {
			e, trust, err := Receiver{}.Check([]byte(v.Envelope), time.Unix(v.Now, 0))
			if trust != v.Trust || ReasonOf(err) != v.Reason {
				t.Fatalf("got %s, %v; want %s, %q", trust, err, v.Trust, v.Reason)
			}
			if trust != Verified {
				return
			}
			input, err := signingInput([]byte(v.Envelope))
			if err != nil || string(input) != v.SigningInput {
				t.Fatalf("signing input:\n%s, %v; want\n%s", input, err, v.SigningInput)
			}
			seed, _ := hex.DecodeString(v.PrivateKey)
			key := ed25519.NewKeyFromSeed(seed)
			signer, err := NewSigner("planner", key)
			if err != nil {
				t.Fatal(err)
			}
			want := signer.proof
			want.Signature = base64.RawURLEncoding.EncodeToString(ed25519.Sign(key, input))
			if got := readProof(e.Proof); got != want || signer.Handle() != e.From {
				t.Errorf("the vector has %s, %+v; we make %s, %+v", e.From, got, signer.Handle(), want)
			}
		})
	}
}

// The greet vector has exactly the members that we write, so the whole signer
// must reproduce its signature.
func TestSignReproducesVector(t *testing.T) {
	v := readVectors(t, "agh-proofs.jsonl")[2]
	e, err := Parse([]byte(v.Envelope))
	if err != nil {
		t.Fatal(err)
	}
	want := readProof(e.Proof)
	seed, _ := hex.DecodeString(v.PrivateKey)
	signer, _ := NewSigner("planner", ed25519.NewKeyFromSeed(seed))
	if _, err := signer.Sign(e); err != nil || readProof(e.Proof) != want {
		t.Errorf("got %s, %v; want %+v", e.Proof, err, want)
	}
}
