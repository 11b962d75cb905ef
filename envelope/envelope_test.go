package envelope

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

var testTime = time.Unix(1800000000, 0)

func testSigner(t testing.TB) *Signer {
	t.Helper()
	signer, err := NewSigner("planner", ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

// sayWith returns a v0 say with the given text literal and further members.
func sayWith(text, more string) []byte {
	const format = `{"protocol":"agh-network/v0","id":"m","kind":"say","channel":"c","from":"a","ts":1800000000,"body":{"text":%s}%s}`
	return fmt.Appendf(nil, format, text, more)
}

func TestCheckEdges(t *testing.T) {
	nest := func(n int) string { return `,"x":` + strings.Repeat("[", n) + strings.Repeat("]", n) }
	fill := func(size int) []byte {
		return sayWith(`"`+strings.Repeat("a", size-len(sayWith(`""`, "")))+`"`, "")
	}
	for _, test := range []struct {
		name   string
		data   []byte
		reason Reason
		detail string
	}{
		{"empty", nil, Malformed, "not JSON"},
		{"full size", fill(MaxSize), "", ""},
		{"one byte over", fill(MaxSize + 1), Malformed, "1048576"},
		{"deepest", sayWith(`"a"`, nest(MaxDepth-1)), "", ""},
		{"too deep", sayWith(`"a"`, nest(MaxDepth)), Malformed, "nested"},
		{"text after it", append(sayWith(`"a"`, ""), "{}"...), Malformed, "not JSON"},
		{"CRLF after it", append(sayWith(`"a"`, ""), "\r\n"...), "", ""},
		{"invalid UTF-8", sayWith("\"\xff\"", ""), Malformed, "UTF-8"},
		{"surrogate pair", sayWith(`"\ud83d\ude80"`, ""), "", ""},
		{"low surrogate alone", sayWith(`"\ude80"`, ""), Malformed, "surrogate"},
		{"escaped backslash", sayWith(`"\\ud83d"`, ""), "", ""},
		{"repeat by an escape", sayWith(`"a"`, `,"\u0069d":"n"`), Malformed, "repeated"},
		{"nested repeat", sayWith(`"a"`, `,"ext":{"a.b":{"k":1,"k":2}}`), Malformed, "repeated"},
		{"one name in two objects", sayWith(`"a"`, `,"x":[{"k":1},{"k":2}]`), "", ""},
		{"zero-width space", sayWith(`"\u200b"`, ""), "", ""},
		{"expiry of zero", sayWith(`"a"`, `,"expires_at":0`), Expired, "1970"},
		{"latest expiry", sayWith(`"a"`, fmt.Sprint(`,"expires_at":`, math.MaxInt64)), "", ""},
		{"expiry past 64 bits", sayWith(`"a"`, `,"expires_at":9223372036854775808`), Malformed, "expires_at"},
		{"workspace", sayWith(`"a"`, `,"workspace_id":"w"`), UnsupportedProfile, "workspace revision"},
		{"blank workspace", sayWith(`"a"`, `,"workspace_id":" "`), "", ""},
	} {
		_, _, err := Receiver{}.Check(test.data, testTime)
		if ReasonOf(err) != test.reason || err != nil && !strings.Contains(err.Error(), test.detail) {
			t.Errorf("%s: got %v, want %q with %q", test.name, err, test.reason, test.detail)
		}
	}
}

func TestCredentialFilter(t *testing.T) {
	for text, refused := range map[string]bool{
		"API-KEY = abc":                    true,
		"token=abc":                        true,
		"token: abc":                       false,
		`{'token': 'abc'}`:                 true,
		"password=[REDACTED]":              false,
		`"secret": "[REDACTED]"`:           false,
		"secret=[REDACTED] password=hello": true,
		"password: ;":                      false,
		"mypassword=abc":                   false,
		"AGH_CLAIM_abc":                    false,
	} {
		_, _, err := Receiver{RefuseCredentials: true}.Check(sayWith(string(encodePlain(text)), ""), testTime)
		if (err != nil) != refused {
			t.Errorf("%q: got %v, want refused = %t", text, err, refused)
		}
	}
}

func TestMarshalRefusesWhatOnlyLenientReceiversTake(t *testing.T) {
	for name, change := range map[string]func(*Envelope){
		"directed say":       func(e *Envelope) { e.To = "b" },
		"bare ext key in v1": func(e *Envelope) { e.Protocol, e.Ext = V1, Ext{"rank": []byte("1")} },
		"broadcast trace":    func(e *Envelope) { e.Kind, e.Body = KindTrace, Trace{State: Working} },
		"scalar result": func(e *Envelope) {
			e.Kind, e.To, e.Body = KindTrace, "b", Trace{State: Completed, Result: []byte("4")}
		},
	} {
		e := New("c", "a", Say{Text: "hello"}, testTime)
		e.InteractionID = "job"
		if _, err := e.Marshal(); err != nil {
			t.Fatal(err)
		}
		change(e)
		if _, err := e.Marshal(); ReasonOf(err) != Malformed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTrustStates(t *testing.T) {
	signer := testSigner(t)
	signed, err := signer.Sign(New("c", "", Say{Text: "a < b"}, testTime))
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		name         string
		replacements []string
		want         Trust
	}{
		{"as signed", nil, Verified},
		{"respelled", []string{"<", `\u003c`, `,"`, `, "`}, Verified},
		{"other nickname", []string{"planner@", "builder@"}, Rejected},
		{"other algorithm", []string{algorithm, "RS256"}, Rejected},
		{"other key ID", []string{"sha256:", "sha256:0"}, Rejected},
		{"padded key", []string{signer.proof.PublicKey, signer.proof.PublicKey + "="}, Rejected},
		{"handle, unknown profile", []string{TrustProfile, "org.example/x"}, Rejected},
		{"plain ID, our profile", []string{signer.Handle(), "planner"}, Rejected},
		{"plain ID, unknown profile", []string{signer.Handle(), "planner", TrustProfile, "org.example/x"}, Unverified},
		{"v0 with a proof", []string{signer.Handle(), "planner", V1, V0}, Unverified},
	} {
		data := strings.NewReplacer(test.replacements...).Replace(string(signed))
		if _, trust, err := (Receiver{}).Check([]byte(data), testTime); trust != test.want {
			t.Errorf("%s: got %s, %v; want %s", test.name, trust, err, test.want)
		}
	}
}

func TestSubjects(t *testing.T) {
	const fingerprint = "24419b6dca9beaf22626acf7b05b5b2c"
	for want, e := range map[string]Envelope{
		"agh.network.v0.forge.broadcast":                             {Protocol: V0},
		"agh.network.v0.forge.peer.fa43978df1de185df003e02c6d578350": {Protocol: V0, To: "builder.n2"},
		"agh.network.v1.forge.peer.fa43978df1de185df003e02c6d578350": {Protocol: V1, To: "builder.n2"},
		"agh.network.v1.forge.peer." + fingerprint:                   {Protocol: V1, To: "planner@" + fingerprint},
	} {
		if e.Channel = "forge"; e.Subject() != want {
			t.Errorf("got %s, want %s", e.Subject(), want)
		}
	}
}

func TestAnswerCarriesTheCatalogAskedFor(t *testing.T) {
	lint, err := Capability{ID: " lint.go", Summary: "Lint a Go module", Outcome: "A list of findings"}.Seal()
	if err != nil || lint.Digest != "sha256:ab512fad1fe96a8dc237a61333757dba561dd20db36786f88bba7e143f71a259" {
		t.Fatalf("sealed %+v, %v", lint, err)
	}
	records := []Capability{lint, {ID: "fix.go", Summary: "Fix", Outcome: "A commit"}}
	card := PeerCard{PeerID: "b"}.WithCatalog(records)
	both := []string{"lint.go", "fix.go"}
	for _, test := range []struct {
		ext           string
		card, catalog []string
	}{
		{`{}`, both, nil},
		{`{"agh.include":7}`, both, nil},
		{`{"agh.include":["x","capability_catalog"]}`, both, both},
		{`{"agh.include":["capability_catalog"],"agh.capability_ids":["fix.go","x"]}`, both[1:], both[1:]},
		{`{"agh.include":["capability_catalog"],"agh.capability_ids":"fix.go"}`, nil, []string{}},
	} {
		request := New("c", "a", Whois{Type: WhoisRequest}, testTime)
		if err := json.Unmarshal([]byte(test.ext), &request.Ext); err != nil {
			t.Fatal(err)
		}
		data, err := request.Answer(card, records, testTime).Marshal()
		if err != nil {
			t.Fatal(err)
		}
		response, _ := Parse(data)
		answered, _ := response.Card()
		var ids []string
		for _, record := range response.Catalog() {
			ids = append(ids, record.ID)
		}
		if !slices.Equal(answered.Capabilities, test.card) || len(answered.Briefs()) != len(test.card) ||
			!slices.Equal(ids, test.catalog) || (response.Catalog() == nil) != (test.catalog == nil) {
			t.Errorf("%s: got %s", test.ext, data)
		}
	}
}

// FuzzCheck holds the parser to encoding/json's reading of whatever it accepts,
// and to a stable round trip.
func FuzzCheck(f *testing.F) {
	for _, file := range []string{"agh-envelopes.jsonl", "agh-proofs.jsonl"} {
		for _, v := range readVectors(f, file) {
			f.Add([]byte(v.Envelope))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _, strict := Receiver{RefuseCredentials: true}.Check(data, testTime)
		e, err := Parse(data)
		if err != nil {
			if strict == nil || !slices.Contains(reasons, ReasonOf(err)) {
				t.Fatalf("Parse gives %v, and Check %v", err, strict)
			}
			return
		}
		var top map[string]json.RawMessage
		var id string
		if json.Unmarshal(data, &top) != nil || json.Unmarshal(top["id"], &id) != nil || strings.TrimSpace(id) != e.ID {
			t.Fatalf("read the ID %q; encoding/json reads %q", e.ID, id)
		}
		first, err := e.Marshal()
		if err != nil {
			return // one of the lenient forms
		}
		again, err := Parse(first)
		if err != nil {
			t.Fatal(err)
		}
		if second, err := again.Marshal(); err != nil || string(second) != string(first) {
			t.Fatalf("wrote %s, then %s, %v", first, second, err)
		}
	})
}
