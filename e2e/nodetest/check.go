// Package nodetest drives a running node from a test, as its clients do. It serves
// the tests that start nodes in their own process, and those that run the binary.
package nodetest

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Patience is how long anything may take. It only bounds a failure.
const Patience = 3 * time.Minute

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually polls until something holds. It asks less often as the wait grows,
// since asking takes the processor from the nodes that it waits for.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); {
		waited := time.Since(start)
		if waited > Patience {
			t.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(min(max(waited/20, 10*time.Millisecond), 100*time.Millisecond))
	}
}

// WantText checks that text has each of the phrases.
func WantText(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

// WantSame compares two texts.
func WantSame(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// WantCode checks a call's status, and that its message has each of the phrases.
func WantCode(t testing.TB, err error, code codes.Code, phrases ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %v", err, code)
	}
	WantText(t, status.Convert(err).Message(), phrases...)
}

// WantTrailer checks that a trailer has the one value.
func WantTrailer(t testing.TB, trailer metadata.MD, key, want string) {
	t.Helper()
	if got := trailer.Get(key); len(got) != 1 || got[0] != want {
		t.Errorf("the trailer %s is %v, want %q", key, got, want)
	}
}

// WantStop checks that a refusal starts with the code of a stop.
func WantStop(t testing.TB, message, code string) {
	t.Helper()
	if !regexp.MustCompile(`^` + code + `: `).MatchString(message) {
		t.Fatalf("want a stop that starts with %s: %s", code, message)
	}
}

// StopOf checks a call's status, and returns its message.
func StopOf(t testing.TB, err error, code codes.Code) string {
	t.Helper()
	WantCode(t, err, code)
	return status.Convert(err).Message()
}

// Replaced replaces the first old, which must be there.
func Replaced(t testing.TB, text, old, replacement string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("there is no %q to replace in:\n%s", old, text)
	}
	return strings.Replace(text, old, replacement, 1)
}

// Captured returns the first group of a pattern that must match.
func Captured(t testing.TB, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("there is no %s in:\n%s", pattern, text)
	}
	return match[1]
}

// EscalationID finds the escalation that a stop names.
var EscalationID = regexp.MustCompile(`e-[0-9a-f]{12}\b`)
