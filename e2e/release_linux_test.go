package e2e

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

var release = flag.Bool("release", false, "build the release archive and test it, which compiles everything anew")

func TestTheArchiveRunsTheMainJob(t *testing.T) {
	if !*release {
		t.Skip("takes minutes: run with -release")
	}
	needSandbox(t)
	const version = "v0.0.0-test"
	build := exec.Command("../.ci/release", version, t.TempDir())
	build.Stderr = os.Stderr
	archive, err := build.Output()
	check(t, err)
	dir := t.TempDir()
	check(t, exec.Command("tar", "-C", dir, "-xzf", strings.TrimSpace(string(archive))).Run())
	dir = filepath.Join(dir, "agentmesh-"+version+"-linux-"+runtime.GOARCH)

	checkout, err := filepath.Abs("..")
	check(t, err)
	program, err := os.ReadFile(filepath.Join(dir, "agentmesh"))
	check(t, err)
	if strings.Contains(string(program), checkout+"/node/") {
		t.Error("the binary names the checkout")
	}
	_, err = os.Stat(filepath.Join(dir, "licenses/github.com/hashicorp/raft/LICENSE"))
	check(t, err)

	r := followGuide(t, filepath.Join(dir, "docs/guide.md"), dir, "/usr/bin:/bin")
	wantText(t, r.ok("agentmesh version"), "agentmesh "+version+" ")
	wantText(t, r.ok("agentmesh demo"), "CONFLICT in Discount", "landed as v9")
}
