package node_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const attributesPath = ".gitattributes"

func dos(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func renaming(from, to string) *agentmeshv1.FileEdit {
	return &agentmeshv1.FileEdit{Path: []byte(to), Part: &agentmeshv1.FileEdit_RenameFrom{RenameFrom: []byte(from)}}
}

func resolveWith(a agent, id, text string) error {
	_, err := a.Resolve(a.T.Context(), &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_MANUAL, ConflictId: &id, ManualContent: &text})
	return err
}

func TestTypedTextIsStoredAsGitWould(t *testing.T) {
	t.Parallel()
	const rules = "*.bat text eol=crlf\n*.go text\n*.txt text=auto\n"
	n := startProject(t, map[string]string{
		policyPath: structural, attributesPath: rules, "price.go": priceSource, "plain": dos("a\nb\n"), "old.txt": dos("a\nb\n"),
	})
	a, rival, early := n.Agent("a"), n.Agent("rival"), n.Agent("early")
	rival.Replace("price.go", "cents / 5", "cents / 4")
	rival.MustLand()

	a.MustWrite("run.bat", dos("one\ntwo\n"))
	a.Apply(
		&agentmeshv1.FileEdit{Path: []byte("run.bat"), Part: &agentmeshv1.FileEdit_Replace{Replace: &agentmeshv1.TextReplacement{OldText: []byte("one\r\n"), NewText: []byte(dos("1\n2\n"))}}},
		renaming("plain", "moved.bat"), creation("old.txt", dos("a\nc\n")), creation("new.txt", dos("a\n")), creation("image.txt", dos("\x00\n")),
		creation("other", dos("a\n")), creation("before.ini", dos("a\n")),
	)
	a.MustWrite(attributesPath, rules+"*.ini text\n")
	a.MustWrite("price.go", dos(replaced(t, priceSource, "cents / 5", "cents / 6")))
	reply := a.WantSubmit(conflicted, modify("price.go", "Tip", dos("func Tip(cents int) int {\n\treturn cents / 11\n}")))
	wantText(t, reply.String(), "Tax")
	check(t, resolveWith(a, "price.go::Tax", dos("func Tax(cents int) int {\n\treturn cents / 7\n}")))
	a.MustMerge()
	// This session began before the rule for *.ini had landed.
	early.MustWrite("early.ini", dos("a\n"))
	early.MustLand()

	head := n.Agent("reader")
	for path, want := range map[string]string{
		"run.bat": "1\n2\ntwo\n", "moved.bat": "a\nb\n", "new.txt": "a\n", "before.ini": "a\n", "early.ini": "a\n",
		"old.txt": dos("a\nc\n"), "image.txt": dos("\x00\n"), "other": dos("a\n"),
	} {
		wantSame(t, path, head.MustRead(path), want)
	}
	wantText(t, head.MustRead("price.go"), "{\n\treturn cents / 7\n}", "{\n\treturn cents / 11\n}")
	clone := n.clone(t, "ann")
	clone.Git("add", "--renormalize", ":!old.txt")
	wantSame(t, "what git would store in another form", clone.Git("status", "--porcelain"), "")
}

func TestNothingLandsRawUnderAFilter(t *testing.T) {
	t.Parallel()
	const rules, sealed = "secret/** filter=git-crypt\n*.own filter=own\n", "\x00GITCRYPT\x00"
	n := startProject(t, map[string]string{policyPath: structural, attributesPath: rules, "secret/old": sealed + "1", "plain": "plain\n"})
	a := n.Agent("a")
	for _, edit := range []*agentmeshv1.FileEdit{creation("secret/new", "plain"), creation("a.own", "plain"), renaming("plain", "secret/new"), renaming("secret/old", "open")} {
		_, err := a.Edit(t.Context(), edit)
		wantCode(t, err, codes.FailedPrecondition, "unfiltered", string(edit.Path), "agentmesh work")
	}
	wantText(t, a.Rejected(modify("secret/old", "", "plain")), "unfiltered", "secret/old")
	tools := n.MCP(t)
	tools.OK("dk_connect", map[string]any{"intent": "Add a secret"})
	tools.Refused("dk_file_write", map[string]any{"path": "secret/new", "content": "plain"}, "unfiltered", "agentmesh work")

	// A conflict is no way in, nor is a rule that comes after the write.
	rival := n.Agent("rival")
	rival.MustWrite("secret/old", sealed+"2")
	a.MustWrite("secret/old", sealed+"3")
	rival.MustLand()
	a.WantSubmit(conflicted)
	wantCode(t, resolveWith(a, "secret/old::<entire file>", "plain"), codes.FailedPrecondition, "unfiltered")
	a = n.Agent("a")
	a.MustWrite("late", "plain")
	a.MustWrite(attributesPath, rules+"late filter=own\n")
	wantText(t, a.Rejected(), "unfiltered", "late")

	// The head gains a filter while one change is written and another is submitted.
	written, submitted := n.Agent("written"), n.Agent("submitted")
	written.MustWrite("a.new", "plain")
	submitted.MustWrite("b.new", "plain")
	submitted.Ready()
	rival.MustWrite(attributesPath, rules+"*.new filter=own\n")
	rival.MustLand()
	wantText(t, written.Rejected(), "unfiltered", "a.new")
	_, err := written.Sync(t.Context())
	check(t, err)
	wantText(t, written.Rejected(), "unfiltered", "a.new")
	wantText(t, submitted.Forced(codes.FailedPrecondition), "unfiltered", "b.new")

	ann := n.clone(t, "ann")
	ann.Git("config", "filter.own.clean", "tr a-z A-Z")
	ann.Commit("Add secrets", map[string]string{"secret/new": "plain", "a.own": "own"})
	ann.refused(forMain, "unfiltered", "secret/new", "git add --renormalize")
	ann.Git("config", "filter.git-crypt.clean", `printf '\000GITCRYPT\000'; tr a-z n-za-m`)
	ann.Git("add", "--renormalize", "secret/new")
	ann.Git("commit", "--quiet", "--message", "Encrypt")
	ann.lands("as v4")
	a = n.Agent("a")
	wantSame(t, "the secret", a.MustRead("secret/new"), sealed+"cynva")

	// What was stored can be moved within its filter, and brought back.
	a.Apply(renaming("a.own", "b.own"))
	a.MustLand()
	_, err = a.Revert(t.Context(), "v5")
	check(t, err)
	a.MustLand()
	wantSame(t, "a.own", a.MustRead("a.own"), "OWN")
}
