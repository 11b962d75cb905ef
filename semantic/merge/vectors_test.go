package merge

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"
)

type vector struct {
	Name, Path, Base, Ours, Theirs, Expect, Why string
	Strict                                      bool
	Accept                                      []string
}

func vectors(t testing.TB) []vector {
	t.Helper()
	var all []vector
	for _, name := range []string{"merge-cases.jsonl", "merge-cases-agents.jsonl"} {
		content, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(content) {
			var v vector
			if err := json.Unmarshal(line, &v); err != nil {
				t.Fatal(err)
			}
			all = append(all, v)
		}
	}
	return all
}

func TestVectors(t *testing.T) {
	for _, v := range vectors(t) {
		t.Run(v.Name, func(t *testing.T) {
			for _, pair := range [][2]string{{v.Ours, v.Theirs}, {v.Theirs, v.Ours}} {
				result := Files(v.Path, []byte(v.Base), []byte(pair[0]), []byte(pair[1]), Options{WithinSymbols: !v.Strict})
				got := string(result.Markers("ours", "theirs"))
				if result.Clean() != (v.Expect == "clean") || result.Clean() && !slices.Contains(v.Accept, got) {
					t.Errorf("want %s: %s\n%s", v.Expect, v.Why, got)
				}
			}
		})
	}
}
