package main

import (
	"testing"
	"time"
)

func TestSinceIsReadInTheUsersZone(t *testing.T) {
	now := time.Date(2026, 3, 10, 16, 30, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"90m":                  "2026-03-10T13:00:00Z",
		"2h ago":               "2026-03-10T12:30:00Z",
		"2d":                   "2026-03-08T14:30:00Z",
		"13:00":                "2026-03-10T11:00:00Z",
		"9:05":                 "2026-03-10T07:05:00Z",
		"2026-03-01":           "2026-02-28T22:00:00Z",
		"2026-03-01 13:00":     "2026-03-01T11:00:00Z",
		"2026-03-01T13:00:00Z": "2026-03-01T13:00:00Z",
		"":                     "",
		"0":                    "",
		"-2h":                  "",
		"13":                   "",
		"yesterday":            "",
	} {
		got := ""
		if when, err := parseSince(text, now); err == nil {
			got = when.UTC().Format(time.RFC3339)
		}
		if got != want {
			t.Errorf("%q is read as %q, want %q", text, got, want)
		}
	}
}
