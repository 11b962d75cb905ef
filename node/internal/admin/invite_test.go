package admin

import (
	"reflect"
	"testing"
)

var sampleInvite = invite{clusterID: "CLUSTER", secret: "SECRET", contacts: []Peer{{ID: "one", Addr: "127.0.0.1:1"}, {ID: "two", Addr: "[::1]:2"}}}

func TestInviteSurvivesCopying(t *testing.T) {
	text := sampleInvite.String()
	for _, copied := range []string{text, text + "\r\n", "\ufeff" + text, `"` + text + `"`, " " + text[:30] + "\n  " + text[30:]} {
		if got, err := parseInvite(copied); err != nil || !reflect.DeepEqual(got, sampleInvite) {
			t.Errorf("%q: got %+v, %v", copied, got, err)
		}
	}
}

func TestEverySlipInAnInviteIsNoticed(t *testing.T) {
	text := sampleInvite.String()
	for i := range text {
		changed := []byte(text)
		if changed[i] = 'A'; text[i] == 'A' {
			changed[i] = 'B'
		}
		for _, slip := range []string{string(changed), text[:i], text[:i] + text[i+1:]} {
			if CheckInvite(slip) == nil {
				t.Errorf("%q passed", slip)
			}
		}
	}
	wantError(t, CheckInvite("agentmesh2-AAAA"), "version 2")
}

func FuzzParseInvite(f *testing.F) {
	f.Add(sampleInvite.String())
	f.Add("agentmesh1-")
	f.Fuzz(func(t *testing.T, text string) {
		in, err := parseInvite(text)
		if err != nil {
			return
		}
		if again, err := parseInvite(in.String()); err != nil || !reflect.DeepEqual(again, in) {
			t.Errorf("%+v came back as %+v, %v", in, again, err)
		}
	})
}
