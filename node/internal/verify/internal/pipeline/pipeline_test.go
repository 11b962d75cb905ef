package pipeline

import (
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"time"
)

const sample = `stages:
  - name: checks
    parallel: true
    steps:
      - name: test
        run: cargo test --all
        timeout: 5m
        changeset_aware: true
      - name: api
        type: semantic
        required: false
        check: signature-stable
pipeline:
  name: ci
  allowed_commands: [cargo test]
`

func load(text string) (*Pipeline, error) {
	return Load(func(path string) ([]byte, error) {
		if path != Path {
			return nil, fs.ErrNotExist
		}
		return []byte(text), nil
	}, []string{"no-unsafe-added", "signature-stable"})
}

func TestLoad(t *testing.T) {
	want := &Pipeline{Name: "ci", Timeout: 10 * time.Minute, Stages: []Stage{{Name: "checks", Parallel: true, Steps: []Step{
		{Name: "test", Type: Command, Run: "cargo test --all", Timeout: 5 * time.Minute, Required: true, ChangesetAware: true},
		{Name: "api", Type: Semantic, Timeout: 2 * time.Minute, Checks: []string{"signature-stable"}},
	}}}}
	for _, text := range []string{sample, "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")} {
		if got, err := load(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestLoadRefuses(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"parallel", "in_parallel", `:3: unknown key "in_parallel"; the nearest known key is "parallel"`},
		{"name: ci", "timeout: 1m", "pipeline.name is missing"},
		{sample, "pipeline: {name: ci}", "has no stages"},
		{"pipeline:", "  - name: empty\npipeline:", `:13: the stage "empty" has no steps`},
		{"run: cargo test --all", "required: true", `:5: the step "test" has no command`},
		{"test --all", "testify", "allowed_commands"},
		{"test --all", "test && make", "allowed_commands"},
		{"check: signature-stable", "check: stable", `:12: check cannot be "stable"`},
		{"check: signature-stable", "run: cargo test", "would never run"},
	} {
		if _, err := load(strings.Replace(sample, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.new, err, c.want)
		}
	}
}
