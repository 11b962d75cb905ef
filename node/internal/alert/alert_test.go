package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

// network carries calls between members in one process.
type network struct {
	ids      []string
	handlers map[string]consensus.Handler // by node and method
	down     map[string]bool
	leader   string
}

type member struct {
	*network
	id string
}

func (m member) Servers() (servers []consensus.Server) {
	for _, id := range m.ids {
		servers = append(servers, consensus.Server{ID: id, Voter: id != "laptop"})
	}
	return servers
}
func (m member) LeaderID() string                          { return m.leader }
func (m member) Reachable(id string) bool                  { return !m.down[id] }
func (m member) Handle(method string, h consensus.Handler) { m.handlers[m.id+method] = h }
func (m member) Call(ctx context.Context, id, method string, body []byte) ([]byte, error) {
	if m.down[id] {
		return nil, errors.New("it is down")
	}
	return m.handlers[id+method](ctx, m.id, body)
}

func newNetwork(ids ...string) *network {
	return &network{ids: ids, handlers: map[string]consensus.Handler{}, down: map[string]bool{}, leader: ids[0]}
}

func (n *network) ledgers(t *testing.T) (ledgers []*Ledger) {
	for _, id := range n.ids {
		local, err := disk.OpenOrSalvage(t.TempDir(), slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { local.Close() })
		ledgers = append(ledgers, NewLedger(id, member{n, id}, local))
	}
	return ledgers
}

func TestOneNodeTellsEachNeed(t *testing.T) {
	net := newNetwork("a", "b", "c")
	ledgers := net.ledgers(t)
	winners := func(need Need, among ...*Ledger) int32 {
		var won atomic.Int32
		var racing sync.WaitGroup
		for _, l := range among {
			racing.Go(func() {
				if !l.isTold(need) && l.win(t.Context(), need) {
					won.Add(1)
				}
			})
		}
		racing.Wait()
		return won.Load()
	}
	for i := range 20 {
		need := newNeed(Escalation, "shop", i)
		if first, again := winners(need, ledgers...), winners(need, ledgers...); first != 1 || again != 0 {
			t.Fatalf("%d nodes told a need, and then %d", first, again)
		}
	}

	need := newNeed(Escalation, "shop", "while a is down")
	net.down["a"] = true
	first := winners(need, ledgers[1:]...)
	net.down = map[string]bool{"b": true}
	if again := winners(need, ledgers[0]); first != 1 || again != 0 {
		t.Errorf("%d nodes told a need, and %d that came back", first, again)
	}
	if restarted := NewLedger("c", member{net, "c"}, ledgers[2].local); !restarted.isTold(need) {
		t.Error("a restart forgets what was told")
	}
}

func TestTheCommandGetsTextOnlyAsJSONAndNoSecret(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("AGENTMESH_JWT_KEY", "the key")
	t.Setenv("CHAT", "the address")
	notifier := Notifier{Command: "cat >event; env >env", Timeout: time.Minute, Dashboard: url.URL{Scheme: "http", Host: "127.0.0.1:1", Path: "/"}}
	need := newNeed(Escalation, "team/shop", "e-1")
	need.Escalation, need.Next, need.Text = "e-1", "agentmesh escalations show e-1", "$(touch ran)\"\n'; touch ran \x1b[2J"
	need.Agent, need.Intent = "resume 5f0e8c1e-8a53-4f6b-9c1d-2b7a6e4d3c21", "use "+"ghp_"+"Zk3Qm8Lr2Vt7Xw1Yb5Nc9Hd4Jf6Gs0PaEuTi"
	if err := notifier.tell(t.Context(), need); err != nil {
		t.Fatal(err)
	}
	input, _ := os.ReadFile("event")
	env, _ := os.ReadFile("env")
	var got Need
	if err := json.Unmarshal(input, &got); err != nil || !strings.HasPrefix(got.Text, `$(touch ran)" '; touch ran `) || strings.Contains(got.Text, "\x1b") {
		t.Errorf("the command read %s: %v", input, err)
	}
	if got.Agent != "resume …" || !strings.HasPrefix(got.Intent, "(withheld") {
		t.Errorf("a secret has left the node: %s", input)
	}
	if got.URL != "http://127.0.0.1:1/#codebase=team%2Fshop&id=e-1&page=escalations" || got.Next != "agentmesh escalations show e-1 --codebase team/shop" {
		t.Errorf("the ways on are %q and %q", got.URL, got.Next)
	}
	if made, _ := filepath.Glob("*"); len(made) != 2 || bytes.Contains(env, []byte("the key")) || bytes.Contains(env, []byte("touch")) || !bytes.Contains(env, []byte("CHAT=the address")) {
		t.Errorf("the command made %q, with the environment %s", made, env)
	}
}

func TestACommandThatHangsOrFailsIsLoggedAndHoldsUpNoOther(t *testing.T) {
	t.Chdir(t.TempDir())
	var log bytes.Buffer
	notifier := Notifier{
		Command: `: secret-address; case $(cat) in *hang*) (sleep 1; touch outlived) & wait;; *fail*) yes no such channel | head -c 100000 >&2; exit 3;; *) echo >>told;; esac`,
		Timeout: 500 * time.Millisecond, Ledger: newNetwork("a").ledgers(t)[0], Logger: slog.New(slog.NewTextHandler(&log, nil)),
	}
	var needs []Need
	for _, text := range []string{"hang", "fail", "one", "one", "two", "three"} {
		need := newNeed(Escalation, "shop", text)
		need.Text = text
		needs = append(needs, need)
	}
	notifier.Sources = append(notifier.Sources, func(context.Context) ([]Need, error) { return slices.Clone(needs), nil })
	// The allowance is spent before the last need, and a wait for more would outlast the context.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	allowance := rate.NewLimiter(rate.Every(time.Hour), 4)
	for range 3 {
		notifier.tellSome(ctx, notifier.untold(ctx), allowance)
	}
	time.Sleep(700 * time.Millisecond)
	told, _ := os.ReadFile("told")
	if left := notifier.untold(ctx); len(told) != 2 || len(left) != 1 || left[0].Text != "three" {
		t.Errorf("%d needs were told, and these are left: %v", len(told), left)
	}
	if _, err := os.Stat("outlived"); err == nil {
		t.Error("the command's child has outlived it")
	}
	text := log.String()
	if !strings.Contains(text, "ended after 500ms") || !strings.Contains(text, "exit status 3: no such channel") || strings.Contains(text, "secret-address") || len(text) > 4<<10 {
		t.Errorf("the log is %.5000s", text)
	}
}

func TestAnyNodesTroubleIsANeedAndOnlyAVoterIsMissed(t *testing.T) {
	net := newNetwork("a", "b", "c", "laptop")
	NewHealth(member{net, "b"}, func() Troubles { return Troubles{DiskFull: true, Heads: []HeadTrouble{{Codebase: "shop", Version: 3}}} }, 0)
	h := NewHealth(member{net, "a"}, func() Troubles { return Troubles{} }, time.Hour)
	net.down["c"], net.down["laptop"] = true, true
	found := func(passed time.Duration) (kinds string) {
		h.asked = time.Time{}
		for node, since := range h.missing {
			h.missing[node] = since.Add(-passed)
		}
		needs, _ := h.Needs(t.Context())
		for _, n := range needs {
			kinds += fmt.Sprintf("%s %s;", n.Kind, n.Node)
		}
		return kinds
	}
	const always = "disk_full b;red_head ;"
	got := []string{found(0), found(time.Hour)}
	net.leader = ""
	got = append(got, found(0), found(time.Hour))
	if want := []string{always, always + "node_down c;", always, always + "no_quorum ;"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
