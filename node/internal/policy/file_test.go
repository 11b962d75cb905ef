package policy

import (
	"errors"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/agentmesh/agentmesh/node/internal/policy/strictyaml"
)

const samplePolicy = `# Rules for the café service
agent_mode: autonomous
evidence_profile: strict
same_symbol: merge
protected_paths: ["migrations/**"]
approval_paths:
  - auth/**
verify:
  - name: tests
    run: go test ./...
    required: false
    timeout: 5m
`

func loadFiles(files map[string]string) (Policy, error) {
	return Load(func(path string) ([]byte, error) {
		text, ok := files[path]
		if !ok {
			return nil, fs.ErrNotExist
		}
		return []byte(text), nil
	})
}

func TestLoadReadsEverySpellingAlike(t *testing.T) {
	want := Policy{
		AgentMode: Autonomous, EvidenceProfile: Strict, AgentModeSet: true, EvidenceProfileSet: true, SameSymbol: SameSymbolMerge,
		ProtectedPaths: []string{"migrations/**"}, ApprovalPaths: []string{"auth/**"},
		Verify: []Gate{{Name: "tests", Run: "go test ./...", Timeout: 5 * time.Minute}},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(samplePolicy)
	if err != nil {
		t.Fatal(err)
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(samplePolicy) }
	for name, text := range map[string]string{
		"clean":           samplePolicy,
		"BOM and CRLF":    "\ufeff" + edit("\n", "\r\n"),
		"UTF-16":          utf16,
		"Latin-1 comment": edit("é", "\xe9"),
		"letter case":     edit("strict", "STRICT", "merge", "Merge", "false", "No", "5m", "5 Minutes"),
		"string for list": edit(`["migrations/**"]`, "migrations/**"),
		"folder":          edit("migrations/**", "./migrations/", "auth/**", "/auth/**"),
		"document marks":  "---\n" + samplePolicy + "---\n",
		"tab-only line":   edit("verify:\n", "\t\nverify:\n"),
	} {
		for _, path := range []string{Path, ".agentmesh/policy.yml"} {
			got, err := loadFiles(map[string]string{path: text})
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s in %s: got %+v, %v", name, path, got, err)
			}
		}
	}
}

func TestLoadDefaults(t *testing.T) {
	for _, files := range []map[string]string{nil, {Path: ""}, {Path: "# nothing yet\nverify:\n"}} {
		got, err := loadFiles(files)
		if err != nil || !reflect.DeepEqual(got, Policy{AgentMode: Guided, EvidenceProfile: Standard, SameSymbol: SameSymbolTested}) {
			t.Errorf("%q: got %+v, %v", files, got, err)
		}
	}
	for text, want := range map[string][]Gate{
		"verify: []":        {},
		"verify: make test": {{Name: "gate-1", Run: "make test", Required: true, Timeout: DefaultGateTimeout}},
	} {
		got, err := loadFiles(map[string]string{Path: text})
		if err != nil || !reflect.DeepEqual(got.Verify, want) {
			t.Errorf("%q: got %#v, %v", text, got.Verify, err)
		}
	}
}

func TestLoadNamesLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"\nprotected_path: a":                     `:2: unknown key "protected_path"; the nearest known key is "protected_paths"`,
		"verify:\n- run: x\n  timout: 1s":         `:3: unknown key "timout"; the nearest known key is "timeout"`,
		"agent_mode: auto":                        `:1: agent_mode cannot be "auto"; use one of autonomous`,
		"verify: a\nverify: b":                    ":2: verify is already set on line 1",
		"verify:\n\t- run: x":                     ":2: this line is indented with a tab",
		"protected_paths:\n  - **/*.sql":          ":2: a value that starts with * needs quotes",
		"protected_paths: a/**, b/**":             "looks like several paths",
		"protected_paths: [“a/**”]":               "curly quotes",
		`protected_paths: a\b`:                    "backslash",
		"protected_paths: ../a":                   "not a path inside",
		"protected_paths: a/[b":                   "unclosed",
		"verify:\n- name: a":                      `:2: the gate "a" has no command`,
		"verify:\n- run: ! grep TODO":             ":2: a value that starts with ! needs quotes",
		"verify:\n- run: x\n  timeout: 30":        ":3: timeout cannot be",
		"verify: [{name: gate-2, run: a}, b]":     "two gates are named",
		"verify: a\n---\nverify: b":               ":3: a second YAML document",
		"agent_mode:\u00a0guided":                 ":1: this line has a no-break space",
		"```yaml\nverify: a\n```":                 ":1: this line is a Markdown code fence",
		"agent_mode:guided":                       "a space after the colon",
		strings.Repeat("#", strictyaml.MaxSize+1): "the limit is",
	} {
		_, err := loadFiles(map[string]string{Path: text})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
	_, err := loadFiles(map[string]string{Path: "", ".agentmesh/policy.yml": ""})
	if err == nil || !strings.Contains(err.Error(), "keep one") {
		t.Errorf("two policy files: got %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(samplePolicy)
	f.Add("verify: &a [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		p, err := loadFiles(map[string]string{Path: text})
		var fault *strictyaml.Error
		if err != nil && !errors.As(err, &fault) {
			t.Fatalf("the error has no place: %v", err)
		}
		if (err == nil) != (p.EvidenceProfile != "") {
			t.Fatalf("policy %+v with error %v", p, err)
		}
	})
}
