package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// wantJSONLog checks that every line is a record with a time and a level, and returns the messages.
func wantJSONLog(t *testing.T, log string) (messages []string) {
	t.Helper()
	for line := range strings.Lines(log) {
		var record struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Time == "" || record.Level == "" {
			t.Errorf("not a log record (%v): %s", err, line)
		}
		messages = append(messages, record.Level+" "+record.Msg)
	}
	return messages
}

func TestConfigFileSetsWhatTheFlagsLeave(t *testing.T) {
	t.Parallel()
	p := newProcess(t, nil, notesProject(t), "--name", "from-flag")
	// As an editor on Windows saves it.
	writeFiles(t, p.dir, map[string]string{"config.yaml": "\ufeff# Our node\r\nname: from-file\r\nmin-free-mib: 010\r\nlog-format: JSON\r\nverbose: yes\r\n" +
		"session-timeout: 2 hours\r\nrequire-verified:\r\n  - one\r\n  - two\r\nadvertise:\r\n"})
	p.start()
	if name := p.status().Codebases[0].Name; name != "from-flag" {
		t.Errorf("the codebase is named %s", name)
	}
	p.wantMetrics(map[string]float64{"disk_floor_bytes": 10 << 20})
	second := p.run(append([]string{"up", p.args[0], "--log-level", "error"}, freePorts...)...)
	second.fails(t, 2, "in use")
	if messages := wantJSONLog(t, second.stderr); !slices.Equal(messages, []string{"ERROR cannot go on"}) {
		t.Errorf("at the level error, the log has %q", messages)
	}
	p.stop()
	p.doctor().wantOnly(t, "data warning")
	wantText(t, strings.Join(wantJSONLog(t, p.log()), "\n"), "INFO read the settings", "INFO importing", "INFO node is up", "DEBUG ")

	folder := t.TempDir()
	file, unused := filepath.Join(folder, "node.yaml"), filepath.Join(folder, "state")
	for content, phrases := range map[string][]string{
		"role: voter\nmin_free_mb: 5\n":       {"node.yaml:2", `"min_free_mb"`, `nearest known key is "min-free-mib"`},
		"role: voter\nrole: replica\n":        {"node.yaml:2", "line 1"},
		"min-free-mib: 1 GB\n":                {"node.yaml:1", "whole number"},
		"min-free-mib: -1\n":                  {"node.yaml:1", `cannot be "-1"`},
		"\n\nretention: 90\n":                 {"node.yaml:3", "with a unit"},
		"log-level: loud\n":                   {"node.yaml:1", "debug, info, warn or error"},
		"role: [voter, replica]\n":            {"node.yaml:1", "must be text"},
		"require-verified: [fine, Not Fine]":  {`"Not Fine" is not a channel`},
		"tls-cert: c.pem\ntls-key: key.pem\n": {filepath.Join(folder, "c.pem")},
	} {
		writeFiles(t, folder, map[string]string{"node.yaml": content + "\ndata: state\n"})
		run(t, nil, append([]string{"up", "--config", file}, freePorts...)...).fails(t, 2, phrases...)
	}
	if _, err := os.Stat(filepath.Join(unused, "FORMAT")); err != nil {
		t.Errorf("the file's data folder is not beside it: %v", err)
	}
	run(t, nil, append([]string{"up", "--config", file + ".missing"}, freePorts...)...).fails(t, 2, "cannot read the config file")
	writeFiles(t, unused, map[string]string{"config.yml": "sandbx: none\n"})
	diagnose(t, nil, "--data", unused).want(t, "settings problem", "config.yml:1", `"sandbox"`)
}

func TestOperatorSetsTheLimitsOfGates(t *testing.T) {
	t.Parallel()
	project := writeProject(t, map[string]string{
		policyPath: "evidence_profile: strict\nverify: sh gate.sh\n",
		"gate.sh":  "test -e big || exit 0; held=$(head -c 100M /dev/zero | tr '\\0' x); sleep 300; true\n",
	})
	p := startNode(t, project, "--sandbox", "none", "--gate-memory-mib", "64", "--gate-runs", "1")
	a := p.agent("hungry")
	a.write("big", "")
	a.submit(accepted)
	steps, err := a.Verify(t.Context(), nil)
	check(t, err)
	wantText(t, fmt.Sprint(steps.Failed()), "used more than 64 MiB of memory")

	diagnose(t, nil, "--data", t.TempDir(), "--gate-memory-mib", "8").want(t, "settings problem", "--gate-memory-mib 8", "counts MiB")
	diagnose(t, nil, "--data", t.TempDir(), "--gate-runs", "-1").want(t, "settings problem", "--gate-runs -1")
}
