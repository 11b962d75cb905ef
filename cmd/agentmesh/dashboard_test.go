package main

import "testing"

func TestALinkNamesAHostThatABrowserCanReach(t *testing.T) {
	for _, c := range []struct{ link, addr, want string }{
		{"http://127.0.0.1:50052/#ticket=T", "node.example:50051", "http://127.0.0.1:50052/#ticket=T"},
		{"https://0.0.0.0:50052/#ticket=T", "https://node.example:50051", "https://node.example:50052/#ticket=T"},
		{"http://[::]:50052/#ticket=T", "[2001:db8::1]:50051", "http://[2001:db8::1]:50052/#ticket=T"},
		{"http://0.0.0.0:50052/#ticket=T", "", "http://localhost:50052/#ticket=T"},
	} {
		if got, err := reachableLink(c.link, c.addr); err != nil || got != c.want {
			t.Errorf("%s through %q: got %s, %v; want %s", c.link, c.addr, got, err, c.want)
		}
	}
}

func TestALinkTakesOnlyThePageOfAnAddress(t *testing.T) {
	if got, err := pageOf(" https://elsewhere.example/#page=merges&codebase=team%2Fshop&ticket=OLD\n"); err != nil || got != "&codebase=team%2Fshop&page=merges" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := pageOf("http://127.0.0.1:50052/"); err == nil {
		t.Error("an address with no page was taken")
	}
}
