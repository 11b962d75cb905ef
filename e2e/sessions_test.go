package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"
	"github.com/agentmesh/agentmesh/node/client"
)

type listedSession struct {
	Alias, Agent, State, Detail string
	LastActive                  string `json:"last_active"`
}

// awaitSessions waits until the output of `sessions`, with single spaces, has each of the phrases. One that starts with ! must be missing.
func (p *process) awaitSessions(t *testing.T, phrases ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("sessions says %q", phrases), func() bool {
		text := strings.Join(strings.Fields(p.run("sessions").ok(t)), " ")
		for _, phrase := range phrases {
			if bare, unwanted := strings.CutPrefix(phrase, "!"); strings.Contains(text, bare) == unwanted {
				return false
			}
		}
		return true
	})
}

// No command runs in the folders but those that an agent needs to land.
func TestALeadSeesWorkFoldersFromAnotherNode(t *testing.T) {
	t.Parallel()
	near := startNode(t, writeProject(t, map[string]string{"price.go": priceSource, policyPath: structural}))
	lead := startNode(t, "--join", near.invite(), "--role", "replica")
	ada, bo := near.workFolder(t, "ada"), near.workFolder(t, "bo")
	ada.edit("price.go", "cents / 5", "cents / 4")
	bo.edit("price.go", "cents / 5", "cents / 6")
	bo.write(".env", "KEY=1\n")
	lead.awaitSessions(t, "Overlap in price.go::Tax ada: the work of ada bo: the work of bo")

	ada.run("land").ok(t)
	bo.run("land").fails(t, 1, "conflict")
	// The markers reach the node as text, and the conflict stays.
	bo.write("notes.txt", "ask ada\n")
	lead.awaitSessions(t, "notes.txt", "bo, conflict: a conflict in price.go::Tax, with ada agentmesh diff --session ",
		"Conflict in price.go::Tax bo: the work of bo ada (landed): the work of ada", "landed v2")
	var listed struct{ Sessions []listedSession }
	check(t, json.Unmarshal([]byte(lead.run("sessions", "--json").ok(t)), &listed))
	if s := listed.Sessions; len(s) != 2 || s[0].State != "conflict" || s[1].State != "idle" || s[1].Detail != "landed v2" || s[1].LastActive == "" {
		t.Fatalf("the sessions are %+v", s)
	}

	alias := listed.Sessions[0].Alias
	wantSame(t, "the file", lead.run("cat", "--session", alias, "price.go").ok(t), bo.read("price.go"))
	wantText(t, lead.run("diff", "--session", "bo").ok(t), "+ask ada")
	wantSame(t, "its files", lead.run("ls", "--session", alias).ok(t), policyPath+"\nnotes.txt\nprice.go\n")
	lead.run("grep", "--session", alias, "Tax").fails(t, 2, "cat, ls and diff")
	token, err := client.ReadToken(lead.dir, client.AgentToken)
	check(t, err)
	asAgent := func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "AGENTMESH_TOKEN="+token) }
	run(t, asAgent, "cat", "--data", lead.dir, "--session", alias, "price.go").fails(t, 2, "only an operator")

	// The follower goes along with a move, and ends with its folder.
	claim, err := os.Open(bo.path(".git/agentmesh/follow"))
	check(t, err)
	defer claim.Close()
	moved := folder{t, filepath.Join(t.TempDir(), "moved")}
	check(t, os.Rename(bo.dir, moved.dir))
	moved.write("price.go", replaced(t, priceSource, "cents / 5", "cents / 7"))
	lead.awaitSessions(t, "working", "!onflict")
	check(t, os.RemoveAll(moved.dir))
	lead.awaitSessions(t, "its work folder was deleted", "!working", "!price.go")
	eventually(t, "the follower ends", func() bool { return syscall.Flock(int(claim.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil })
	wantText(t, lead.run("cat", "--session", alias, "price.go").ok(t), "cents / 7")
}

func TestTheDocsExampleTellsAChat(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"jq", "curl"} {
		if _, err := exec.LookPath(tool); err != nil {
			missing(t, tool)
		}
	}
	posts := make(chan []byte, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- body
	}))
	defer chat.Close()
	page, err := os.ReadFile("../docs/sessions.md")
	check(t, err)
	settings := writeProject(t, map[string]string{"config.yaml": nodetest.Captured(t, "(?s)```yaml\n(.*?)```", string(page))})
	n := startNodeWith(t, []string{"CHAT_WEBHOOK=" + chat.URL + "/the-secret", "no_proxy=127.0.0.1"},
		writeProject(t, map[string]string{policyPath: structural}), "--config", filepath.Join(settings, "config.yaml"))
	const name = `<!channel> "$(id)"`
	a := n.agent(name)
	a.write(policyPath, structural+"same_symbol: merge\n")
	a.rejected()
	eventually(t, "the chat hears", func() bool { return len(posts) > 0 })
	var post struct {
		Text   string
		Blocks []struct{ Text struct{ Type, Text string } }
	}
	check(t, json.Unmarshal(<-posts, &post))
	wantSame(t, "what the chat takes for markup", post.Text+", "+post.Blocks[0].Text.Type, "agentmesh: escalation, plain_text")
	wantText(t, post.Blocks[0].Text.Text, name+" waits for a decision", "\nagentmesh escalations show e-", "\nhttp://"+n.info.HTTP+"/#")
	if strings.Contains(n.log(), "the-secret") {
		t.Error("the node has logged the chat's address")
	}
}
