package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var newFixture = flag.String("write-fixture", "", "write testdata/compat/`NAME`.zip with this build")

// A fixture is a zip of these. Its keys and tokens were made for it, and open nothing else.
const (
	fixtureDir    = "testdata/compat"
	fixtureData   = "data"
	fixtureWork   = "work"
	fixtureBackup = "cluster.backup"
	fixtureFacts  = "facts.json"

	// dataPlaceholder stands for the data folder's path in the work folder's state.
	dataPlaceholder = "@DATA@"
)

const (
	tillSource = "package shop\n\nfunc Total(cents int) int { return cents + Tax(cents) }\n\nfunc Tax(cents int) int { return cents / 5 }\n"
	draftText  = "never submitted\n"
	folderText = "edited in a work folder\n"
)

// facts is what the build that wrote a fixture said of it.
type facts struct {
	NodeID string `json:"node_id"`
	// Head is the codebase as `status --json` has it.
	Head any `json:"head"`
	// Replicated and Local hold the output of commands, by their arguments. A backup has only the first.
	Replicated map[string]any `json:"replicated"`
	Local      map[string]any `json:"local"`

	DraftSession      string `json:"draft_session"`
	ConflictedSession string `json:"conflicted_session"`
	SubmittedSession  string `json:"submitted_session"`
	ScopedToken       string `json:"scoped_token"`
	RevokedToken      string `json:"revoked_token"`
}

func (p *process) jsonOf(arguments string) (value any) {
	p.t.Helper()
	check(p.t, json.Unmarshal([]byte(p.run(append(strings.Fields(arguments), "--json")...).ok(p.t)), &value))
	return value
}

func (p *process) headJSON() any {
	return p.jsonOf("status").(map[string]any)["codebases"].([]any)[0]
}

// includes reports whether now has all that then had. A later build may add keys, and a node adds to the end of lists.
func includes(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		object, _ := now.(map[string]any)
		for key, value := range then {
			if !includes(object[key], value) {
				return false
			}
		}
		return true
	case []any:
		list, _ := now.([]any)
		for i, item := range then {
			if i >= len(list) || !includes(list[i], item) {
				return false
			}
		}
		return true
	}
	return reflect.DeepEqual(now, then)
}

func (p *process) wantOutputs(outputs map[string]any) {
	p.t.Helper()
	for arguments, then := range outputs {
		if now := p.jsonOf(arguments); !includes(now, then) {
			p.t.Errorf("`%s` gives\n%v\nand gave\n%v", arguments, now, then)
		}
	}
}

func inDir(dir string) func(*exec.Cmd) { return func(cmd *exec.Cmd) { cmd.Dir = dir } }

func startIn(t *testing.T, dir string) *process {
	p := &process{t: t, dir: dir}
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Log(p.log())
		}
	})
	p.start()
	return p
}

// Once a fixture is released it is never changed: if this fails, the build has broken a stored format.
func TestEarlierBuildsDataOpensWhole(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, filepath.Join(fixtureDir, *newFixture+".zip"))
	}
	fixtures, err := filepath.Glob(filepath.Join(fixtureDir, "*.zip"))
	if check(t, err); len(fixtures) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, fixture := range fixtures {
		archive, err := zip.OpenReader(fixture)
		check(t, err)
		root := t.TempDir()
		check(t, os.CopyFS(root, archive))
		check(t, archive.Close())
		var f facts
		text, err := os.ReadFile(filepath.Join(root, fixtureFacts))
		check(t, err)
		// The fixtures' landings are structural, which the first build called verified.
		check(t, json.Unmarshal(regexp.MustCompile(`"verified": *true`).ReplaceAll(text, []byte(`"verified": false`)), &f))

		t.Run(filepath.Base(fixture)+"/backup", func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "data")
			run(t, nil, "restore", filepath.Join(root, fixtureBackup), "--data", dir).ok(t)
			p := startIn(t, dir)
			f.wantReplicated(t, p)
			p.resumeAs(t, f.SubmittedSession).merge()
			p.wantGraphOfAnImport(t)
			wantText(t, p.agent("reader").read("till.go"), "cents / 4", "Tax(cents) + 1")
		})
		t.Run(filepath.Base(fixture)+"/folders", func(t *testing.T) { f.openFolders(t, root) })
	}
}

func (p *process) resumeAs(t *testing.T, id string) agent {
	t.Helper()
	s, err := p.client.Connect(t.Context(), client.Options{Resume: id})
	check(t, err)
	return agent{s, t}
}

func (f facts) wantReplicated(t *testing.T, p *process) {
	// A reindex changes these two.
	delete(f.Head.(map[string]any), "graph_digest")
	delete(f.Head.(map[string]any), "symbols")
	if head := p.headJSON(); !includes(head, f.Head) {
		t.Errorf("the head is %v, and was %v", head, f.Head)
	}
	p.wantOutputs(f.Replicated)
	wantText(t, p.run("fsck").ok(t), "problems 0")
	wantText(t, p.run("outline", "till.go").ok(t), "Total", "Tax")
	_, err := p.withToken(t, f.RevokedToken).Status(t.Context())
	wantCode(t, err, codes.Unauthenticated, "revoked")
	_, err = p.withToken(t, f.ScopedToken).Status(t.Context())
	check(t, err)
}

func (f facts) openFolders(t *testing.T, root string) {
	p, work := startIn(t, filepath.Join(root, fixtureData)), filepath.Join(root, fixtureWork)
	if p.info.NodeID != f.NodeID {
		t.Errorf("the node is %s, and was %s", p.info.NodeID, f.NodeID)
	}
	f.wantReplicated(t, p)
	p.wantOutputs(f.Local)

	conflict := agent{p.client.Attach(f.ConflictedSession), t}.submit(dkodv1.SubmitStatus_CONFLICT).ConflictBlock
	wantText(t, fmt.Sprint(conflict), "cents / 6", "cents / 4")
	agent{p.client.Attach(f.SubmittedSession), t}.merge()
	agent{p.client.Attach(f.DraftSession), t}.land()
	replaceInFile(t, workState(work), dataPlaceholder, p.dir)
	run(t, inDir(work), "land").ok(t)
	head := p.agent("reader")
	if head.read("draft.txt") != draftText || head.read("notes.txt") != folderText {
		t.Errorf("the edits landed as %q and %q", head.read("draft.txt"), head.read("notes.txt"))
	}
	till, err := os.ReadFile(filepath.Join(work, "till.go"))
	check(t, err)
	wantText(t, string(till), "cents / 4", "Tax(cents) + 1")
}

// workState is where a folder of any format keeps its state.
func workState(work string) string {
	if _, err := os.Stat(filepath.Join(work, ".git")); err != nil {
		return filepath.Join(work, ".agentmesh-work/state.json")
	}
	return filepath.Join(work, ".git/agentmesh/state.json")
}

func replaceInFile(t *testing.T, file, old, replacement string) {
	text, err := os.ReadFile(file)
	check(t, err)
	check(t, os.WriteFile(file, []byte(replaced(t, string(text), old, replacement)), 0o600))
}

// writeFixture leaves a node with something of everything that it stores.
func writeFixture(t *testing.T, file string) {
	root := t.TempDir()
	data, work, backup := filepath.Join(root, fixtureData), filepath.Join(root, fixtureWork), filepath.Join(root, fixtureBackup)
	// A node that begins from a backup has a Raft snapshot as well as a log.
	padding := strings.Repeat("\n// This file is long enough for its later versions to be stored as deltas.", 8) + "\n"
	first := startNode(t, writeProject(t, map[string]string{
		policyPath: structural + "protected_paths: [locked.txt]\n", "till.go": tillSource + padding, "notes.txt": "notes\n", "tool.py": "def run():\n    return 1\n",
	}), "--name", "example/shop")
	first.run("backup", backup).ok(t)
	run(t, nil, "restore", backup, "--data", data).ok(t)
	p := startIn(t, data)

	p.run("work", work, "--intent", "Keep notes").ok(t)
	writeFiles(t, work, map[string]string{"notes.txt": folderText})
	winner, loser, submitter, drafter := p.agent("winner"), p.agent("loser"), p.agent("submitter"), p.agent("drafter")
	winner.edit("till.go", "cents / 5", "cents / 4")
	loser.edit("till.go", "cents / 5", "cents / 6")
	submitter.edit("till.go", "Tax(cents) }", "Tax(cents) + 1 }")
	winner.land()
	loser.submit(dkodv1.SubmitStatus_CONFLICT)
	submitter.ready()
	drafter.write("draft.txt", draftText)
	trespasser := p.agent("trespasser")
	trespasser.write("locked.txt", "mine\n")
	wantText(t, fmt.Sprint(trespasser.submit(dkodv1.SubmitStatus_REJECTED)), "Escalation")
	p.run("peers", "join", "reader").ok(t)
	p.run("send", "reader", "Kept in the inbox", "--as", "writer").ok(t)
	p.run("say", "Kept in the channel", "--as", "writer").ok(t)
	f := facts{
		NodeID: p.info.NodeID, Head: p.headJSON(), Replicated: map[string]any{}, Local: map[string]any{},
		DraftSession: drafter.ID, ConflictedSession: loser.ID, SubmittedSession: submitter.ID,
		ScopedToken:  strings.TrimSpace(p.run("token", "create", "docs-bot", "--codebase", "shop", "--path", "docs/**").ok(t)),
		RevokedToken: strings.TrimSpace(p.run("token", "create", "former").ok(t)),
	}
	p.run("token", "revoke", "former").ok(t)
	for _, arguments := range []string{"log", "show v2", "audit", "audit --cluster", "token list", "escalations list"} {
		f.Replicated[arguments] = p.jsonOf(arguments)
	}
	f.Local["inbox --as reader"] = p.jsonOf("inbox --as reader")
	wantText(t, fmt.Sprint(f.Local), "Kept in the inbox", "Kept in the channel")
	p.run("backup", backup).ok(t)
	p.stop()

	text, err := json.MarshalIndent(f, "", "  ")
	check(t, err)
	writeFiles(t, root, map[string]string{fixtureFacts: string(text) + "\n"})
	replaceInFile(t, workState(work), data, dataPlaceholder)
	replaceInFile(t, workState(work), work, "/elsewhere")
	for _, derived := range []string{data + ".log", filepath.Join(data, "git"), filepath.Join(data, "verify"), filepath.Join(data, "p2p.port"), filepath.Join(data, "RESERVE"),
		// Git's samples are not ours, and its logs name the user.
		filepath.Join(work, ".git/hooks"), filepath.Join(work, ".git/info"), filepath.Join(work, ".git/description"), filepath.Join(work, ".git/logs")} {
		check(t, os.RemoveAll(derived))
	}
	wantNothingOfThisMachine(t, root)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	check(t, archive.AddFS(os.DirFS(root)))
	check(t, archive.Close())
	check(t, os.MkdirAll(fixtureDir, 0o755))
	if _, err := os.Stat(file); err == nil {
		t.Fatalf("%s exists, and a fixture is never replaced: give another name", file)
	}
	check(t, os.WriteFile(file, packed.Bytes(), 0o644))
}

func wantNothingOfThisMachine(t *testing.T, root string) {
	home, err := os.UserHomeDir()
	check(t, err)
	here, err := os.Getwd()
	check(t, err)
	check(t, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(name)
		for _, folder := range []string{os.TempDir(), home, filepath.Dir(here)} {
			if bytes.Contains(content, []byte(filepath.Clean(folder)+"/")) {
				t.Fatalf("%s holds a path in %s", name, folder)
			}
		}
		return err
	}))
}
