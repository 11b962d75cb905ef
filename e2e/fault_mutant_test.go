package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

// TestFaultCheckerCatchesADoubleLanding runs the fault test against a build that forgets what has landed.
func TestFaultCheckerCatchesADoubleLanding(t *testing.T) {
	longTest(t)
	alreadyMerged := regexp.MustCompile(`[\w.]+\.State == (state\.)?Merged`)
	var forgetful []mutation
	for _, file := range []string{"session/merge.go", "landing/lane.go", "state/apply_changeset.go"} {
		forgetful = append(forgetful, mutation{"node/internal/" + file, alreadyMerged, "$0 && false"})
	}
	// Which landing the agent was told of decides which of the two the commits show first.
	wantCaught(t, buildMutant(t, forgetful), nil, `the history is not linearizable.*`, `changeset \S+ (landed twice|was acknowledged as).*`)
}

// wantCaught runs the fault test against a mutant, which it must fail with each of the verdicts.
func wantCaught(t *testing.T, mutant string, flags []string, verdicts ...string) {
	again := testAgain("TestFaultsOnLoopback", mutant)
	again.Args = append(again.Args, flags...)
	output, err := again.CombinedOutput()
	if err == nil {
		t.Error("the fault test passed")
	}
	for _, verdict := range verdicts {
		found := regexp.MustCompile(verdict).Find(output)
		if found == nil {
			t.Fatalf("want %q in:\n%s", verdict, output)
		}
		t.Logf("%s", found)
	}
}

// mutation replaces what matches in one of the module's files.
type mutation struct {
	file        string
	find        *regexp.Regexp
	replacement string
}

// buildMutant returns a changed binary. The changes exist only in an overlay, so no released binary has a switch for them.
func buildMutant(t testing.TB, mutations []mutation) string {
	dir, overlay := t.TempDir(), map[string]string{}
	for _, m := range mutations {
		path, err := filepath.Abs("../" + m.file)
		check(t, err)
		source, err := os.ReadFile(path)
		check(t, err)
		if !m.find.Match(source) {
			t.Fatalf("%s no longer has %s: name the code that has taken its place", m.file, m.find)
		}
		overlay[path] = filepath.Join(dir, m.file)
		writeFiles(t, dir, map[string]string{m.file: m.find.ReplaceAllString(string(source), m.replacement)})
	}
	listing, err := json.Marshal(map[string]any{"Replace": overlay})
	check(t, err)
	writeFiles(t, dir, map[string]string{"overlay.json": string(listing)})
	mutant := filepath.Join(dir, "agentmesh")
	build := slices.Concat([]string{"build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", mutant}, buildFlags, []string{"../cmd/agentmesh"})
	if output, err := exec.Command("go", build...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return mutant
}
