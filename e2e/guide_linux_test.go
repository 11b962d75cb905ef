package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/client"
)

func TestTheGuide(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	followGuide(t, "../docs/guide.md", filepath.Dir(binary), os.Getenv("PATH"))
}

// followGuide does as the guide says, with the agentmesh in dir, and checks where that leads.
func followGuide(t *testing.T, page, dir, path string) *reader {
	origin := gittest.New(t, "--bare")
	github := gittest.NewGitHub(t, origin, "a-secret-token")
	r := newReader(t, dir+":"+path, origin, github)
	guide, err := os.ReadFile(page)
	check(t, err)
	for _, step := range guideStep.FindAllStringSubmatch(string(guide), -1) {
		r.follow(step[1], step[2])
	}

	pulls := github.Pulls()
	if len(pulls) != 1 {
		t.Fatalf("the guide has opened %d pull requests", len(pulls))
	}
	branch := pulls[0].Head
	wantText(t, origin.Git("show", branch+":price.py"), "(cents + 2) // 5", "max(500, grams)", "return 0\n")
	wantText(t, origin.Git("show", branch+":migrations/002_customer.sql"), "CREATE INDEX")
	wantSame(t, "the README, after the undo", origin.Git("show", branch+":README.md"), "# Shop")
	wantSame(t, "the authors", origin.Git("log", "--format=%an", "main.."+branch), "Ada Lead")
	wantText(t, r.ok("agentmesh history discount"), "coupons")
	wantText(t, r.ok("agentmesh gates"), policyPath)
	r.signIn()
	return r
}

// guideStep is a block of commands, and the block after it if that shows their output.
var guideStep = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```\n)?")

// reader is a new user's terminal: a home folder with a clone of the project, and no other variable than those that the guide names.
type reader struct {
	t         *testing.T
	home, dir string
	env       []string
	// seen maps an id or a version that the guide prints to the one that the reader got.
	seen map[string]string
}

func newReader(t *testing.T, path string, origin gittest.Repo, github *gittest.GitHub) *reader {
	home := t.TempDir()
	archive, err := txtar.ParseFile("testdata/guide_shop.txtar")
	check(t, err)
	files := map[string]string{
		".gitconfig": "[user]\nname = Ada Lead\nemail = ada@example.com\n",
		// The default ports may be taken. Every other setting is the default.
		".local/state/agentmesh/config.yaml": "grpc: 127.0.0.1:0\nhttp: 127.0.0.1:0\np2p: 127.0.0.1:0\n",
	}
	for _, file := range archive.Files {
		files["src/"+file.Name] = string(file.Data)
	}
	writeFiles(t, home, files)
	shop := gittest.At(t, filepath.Join(home, "src/shop"))
	shop.Git("init", "--initial-branch=main")
	shop.Commit("Open the shop", nil)
	shop.Git("remote", "add", "origin", origin.Dir)
	shop.Git("push", "--set-upstream", "origin", "main")
	shop.Git("remote", "set-url", "origin", github.URL)

	r := &reader{t: t, home: home, dir: home, seen: map[string]string{}, env: []string{
		"HOME=" + home, "PATH=" + home + "/src/bin:" + path, "EDITOR=editor", "GORACE=atexit_sleep_ms=0",
		"ANTHROPIC_API_KEY=not-a-real-key", "GH_HOST=" + github.Host, "GH_ENTERPRISE_TOKEN=" + github.Token,
	}}
	r.ok("chmod +x src/bin/* && chmod 700 .local/state/agentmesh")
	return r
}

func (r *reader) shell(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

// run keeps the folder that the script ends in.
func (r *reader) run(script string) result {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 3*patience)
	defer cancel()
	cmd := r.shell(ctx, "trap 'printf %s \"$PWD\" >~/folder' EXIT\n"+script)
	cmd.WaitDelay = patience
	out, _ := cmd.CombinedOutput() // the caller judges the exit code
	r.t.Logf("$ %s\n%s", strings.TrimSpace(script), out)
	dir, err := os.ReadFile(filepath.Join(r.home, "folder"))
	check(r.t, err)
	r.dir = string(dir)
	return result{stdout: string(out), code: cmd.ProcessState.ExitCode()}
}

func (r *reader) ok(script string) string {
	r.t.Helper()
	return r.run(script).ok(r.t)
}

// varying is a word with a digit: an id, a version, a time or a count.
var varying = regexp.MustCompile(`[\w.-]*\d(?:[\w.-]*\w)?`)

func (r *reader) follow(script, shown string) {
	r.t.Helper()
	if strings.HasPrefix(script, "agentmesh up ") {
		r.up(script)
		return
	}
	got := r.run(varying.ReplaceAllStringFunc(script, func(word string) string {
		if ours, ok := r.seen[word]; ok {
			return ours
		}
		return word
	}))
	if strings.Contains(script, "# exits with 1") {
		got.fails(r.t, 1)
	} else {
		got.ok(r.t)
	}
	for line := range strings.Lines(shown) {
		if err := r.find(line, got.stdout); err != nil {
			r.t.Fatal(err)
		}
	}
}

// find looks for a line of the guide in real output. Spacing and words with digits may differ, and … stands for any text.
func (r *reader) find(line, output string) error {
	line = strings.Join(strings.Fields(line), " ")
	var pattern []string
	for _, text := range varying.Split(line, -1) {
		pattern = append(pattern, strings.NewReplacer(" ", " +", "…", ".*").Replace(regexp.QuoteMeta(text)))
	}
	match := regexp.MustCompile(`(?m)^ *` + strings.Join(pattern, `([\w.-]+)`) + ` *$`).FindStringSubmatch(output)
	if match == nil {
		return fmt.Errorf("the guide shows %q, which is not in the output", line)
	}
	for i, word := range varying.FindAllString(line, -1) {
		if word[0] >= 'a' {
			r.seen[word] = match[i+1]
		}
	}
	return nil
}

// up leaves the node running, as in a terminal of its own.
func (r *reader) up(script string) {
	r.t.Helper()
	var log strings.Builder
	cmd := r.shell(r.t.Context(), "exec "+script)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &log, &log, patience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
	check(r.t, cmd.Start())
	r.t.Cleanup(func() {
		if _ = cmd.Wait(); r.t.Failed() || !cmd.ProcessState.Success() {
			r.t.Errorf("the node ended with %v:\n%s", cmd.ProcessState, &log)
		}
	})
	eventually(r.t, "the node is up", func() bool {
		info, _ := client.ReadNodeInfo(filepath.Join(r.home, ".local/state/agentmesh"))
		return info.PID == cmd.Process.Pid
	})
}

// signIn does what a browser would with the link that the guide has opened.
func (r *reader) signIn() {
	r.t.Helper()
	link, err := os.ReadFile(filepath.Join(r.home, "opened"))
	check(r.t, err)
	page, ticket, _ := strings.Cut(strings.TrimSpace(string(link)), "#ticket=")
	fetch := func(method, path, body string) string {
		request, err := http.NewRequestWithContext(r.t.Context(), method, page+path, strings.NewReader(body))
		check(r.t, err)
		reply, err := http.DefaultClient.Do(request)
		check(r.t, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		if err != nil || reply.StatusCode != http.StatusOK {
			r.t.Fatalf("%s: %s, %v\n%s", request.URL, reply.Status, err, text)
		}
		return string(text)
	}
	script := captured(r.t, `<script[^>]* src="([^"]+)"`, fetch(http.MethodGet, "", ""))
	wantText(r.t, fetch(http.MethodGet, script, ""), "import ")
	wantText(r.t, fetch(http.MethodPost, "dashboard/sign-in", `{"ticket":"`+ticket+`"}`), `"token"`)
}

func TestTheGuidesOutputIsCompared(t *testing.T) {
	t.Parallel()
	const output = "ID    STAGE    TITLE\nw-9a  landed   Round the tax\nw-7b  waiting  Index the orders\n"
	r := &reader{seen: map[string]string{}}
	check(t, r.find("w-1f waiting Index …", output))
	wantSame(t, "the item", r.seen["w-1f"], "w-7b")
	for _, line := range []string{"w-1f landed Index …", "ID STAGE", "w-1f ready …"} {
		if r.find(line, output) == nil {
			t.Errorf("%q was found", line)
		}
	}
}
