package e2e

import (
	"bufio"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var jsPeers = flag.Bool("js-peers", false, "run the peers in docs/examples/js, which needs Node.js 22 and npm's registry")

// The examples share no code with a node, so they show that docs/agh.md is enough to write a peer.
func TestJavaScriptPeers(t *testing.T) {
	if !*jsPeers {
		t.Skip("installs packages: run with -js-peers")
	}
	dir := t.TempDir()
	files, _ := filepath.Glob("../docs/examples/js/*.js")
	for _, file := range append(files, "../docs/examples/js/package.json") {
		text, err := os.ReadFile(file)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, filepath.Base(file)), text, 0o600))
	}
	if out, err := exec.Command("npm", "install", "--prefix", dir, "--ignore-scripts", "--engine-strict").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	for _, name := range []string{"guest", "guest-signed", "nats", "nats-signed"} {
		t.Run(name, func(t *testing.T) {
			broker := startBroker(t)
			p := startNode(t, writeProject(t, map[string]string{policyPath: structural}), "--nats", broker.ClientURL())
			args := []string{"nats.js", "--server", broker.ClientURL()}
			if strings.HasPrefix(name, "guest") {
				args = []string{"guest.js", "--invite", p.invite("--guest"), "--key", name + ".key"}
			}
			// Each side's plain peer meets the other's handle.
			theirTrust, ours := "(unverified)", []string{"peers", "join", "fixer", "--capability", "fix.go"}
			if strings.HasSuffix(name, "signed") {
				theirTrust, args = "(verified)", append(args, "--signed")
			} else {
				ours = append(ours, "--signed")
			}
			fixer := strings.TrimSpace(p.run(ours...).ok(t))
			await := startJavaScriptPeer(t, dir, append(args, "--channel", "project", "--ask", "fix.go", "--text", "their direct"))
			awaitInbox := func(phrases ...string) {
				t.Helper()
				eventually(t, "the inbox has "+strings.Join(phrases, ", "), func() bool {
					inbox := p.run("inbox", "--as", fixer).ok(t)
					return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(inbox, phrase) })
				})
			}

			await(`"type":"response"`, `"fix.go"`)
			awaitInbox("Asking "+fixer, "their direct", theirTrust)
			var echo string
			eventually(t, "the peer answers a whois", func() bool {
				for word := range strings.FieldsSeq(p.run("whois", "echo").stdout) {
					if echo == "" && strings.HasPrefix(word, "echo") {
						echo = word
					}
				}
				return echo != ""
			})
			p.run("say", "our say").ok(t)
			await(`"kind":"say"`, "our say")
			p.run("send", echo, "our direct", "--as", fixer).ok(t)
			await(`"kind":"direct"`, "our direct")
			awaitInbox("accepted", "completed our direct")
			p.run("peers", "join", "latecomer").ok(t)
			await(`"kind":"greet"`, `"from":"latecomer"`)
		})
	}
}

// startJavaScriptPeer returns a function that waits until the peer prints an envelope with all of the phrases.
func startJavaScriptPeer(t *testing.T, dir string, args []string) (await func(phrases ...string)) {
	cmd := exec.CommandContext(t.Context(), "node", args...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	limit := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		limit.Stop()
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(stdout)
	return func(phrases ...string) {
		t.Helper()
		for lines.Scan() {
			if !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(lines.Text(), phrase) }) {
				return
			}
		}
		t.Fatalf("the peer got no envelope with %q", phrases)
	}
}
