package node_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// In each file the two edits are on adjacent lines, where git would conflict,
// or else far apart in a file with no grammar.
func testDifferentSymbolsMerge(t *testing.T, s shop) {
	for name, source := range map[string]string{
		"a.go":  "package a\n\nfunc One() int { return 111 }\nfunc Two() int { return 222 }\n",
		"a.py":  "class A:\r\n    def one(self): return 111\r\n    def two(self): return 222",
		"a.ts":  "\ufeffexport const one = (): number => 111;\nexport function two(): number { return 222; }\n",
		"a.js":  "class A {\n\tone() { return 111 }\n\ttwo() { return 222 }\n}\n",
		"a.txt": "111\n\xff\n\n\n222\n",
	} {
		path := s.file(t, name, source)
		left, right := s.pair(t)
		left.Replace(path, "111", "1")
		if warnings := right.MustWrite(path, replaced(t, right.MustRead(path), "222", "2")).ConflictWarnings; (len(warnings) > 0) != (name == "a.txt") {
			t.Errorf("%s: the warnings are %v", name, warnings)
		}
		left.MustLand()
		if landed := right.MustLand(); !landed.AutoRebased || !slices.Equal(landed.AutoRebasedFiles, []string{path}) {
			t.Errorf("%s landed as %v", name, landed)
		}
		s.wantHead(t, path, strings.NewReplacer("111", "1", "222", "2").Replace(source))
	}
}

func testConflictAtSubmit(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	left, right := s.pair(t)
	left.Replace(path, "cents / 5", "cents / 4")
	ours := strings.NewReplacer("cents / 5", "cents / 6", "cents / 10", "cents / 11").Replace(priceSource)
	if warnings := right.MustWrite(path, ours).ConflictWarnings; len(warnings) != 1 || warnings[0].SymbolName != "Tax" ||
		warnings[0].ConflictingAgent != "left" || warnings[0].ConflictingSessionId == left.ID {
		t.Errorf("the warnings are %v", warnings)
	}
	left.MustLand()
	preview, err := right.Check(ctx)
	check(t, err)
	if !preview.HasConflicts || preview.PotentialConflicts[0].SymbolName != "Tax" || preview.SymbolsChanged != 2 || right.MustRead(path) != ours {
		t.Errorf("PreSubmitCheck gave %v", preview)
	}

	reply := right.WantSubmit(conflicted)
	c := reply.ConflictBlock.ConflictingSymbols[0]
	if len(reply.Errors) != 1 || c.QualifiedName != "Tax" || c.Kind != "function" || c.ConflictingAgent != "left" || c.BaseVersion.ChangeType != "base" {
		t.Errorf("the conflict is %v", reply)
	}
	wantText(t, c.BaseVersion.Body, "cents / 5")
	wantText(t, c.TheirChange.Body, "cents / 4")
	wantText(t, c.YourChange.Body, "cents / 6")
	wantText(t, c.YourChange.Signature, "func Tax(cents int) int")

	// No way of saying the same again overwrites the other side, nor does a new
	// guess that is made without looking.
	right.WantSubmit(conflicted)
	right.MustWrite(path, ours)
	right.WantSubmit(conflicted)
	right.MustWrite(path, replaced(t, ours, "cents / 6", "cents / 7"))
	right.WantSubmit(conflicted, modify(path, "Tax", "func Tax(cents int) int {\n\treturn cents / 6\n}"))
	shown := right.MustRead(path)
	wantText(t, shown, "cents / 4", "cents / 11")
	right.WantSubmit(conflicted, modify(path, "", ours))

	settled := right.Replace(path, "cents / 4", "cents / 8")
	right.MustLand()
	s.wantHead(t, path, settled)
}

func testConflictAtMerge(t *testing.T, s shop) {
	path := s.file(t, "price.go", priceSource)
	first, second := s.AgentOn(t, "", "twin"), s.AgentOn(t, "", "twin")
	first.Replace(path, "cents / 5", "cents / 4")
	second.Replace(path, "cents / 5", "cents / 6")
	second.Ready()
	first.MustLand()
	for range 2 {
		reply, err := s.raw().Merge(t.Context(), &dkodv1.MergeRequest{SessionId: second.ID, Force: true})
		check(t, err)
		conflicts := reply.GetConflict().GetConflicts()
		if len(conflicts) != 1 || conflicts[0].YourAgent != "twin" || !strings.HasPrefix(conflicts[0].TheirAgent, "twin.") || conflicts[0].Symbols[0] != "Tax" {
			t.Fatalf("Merge gave %v", reply)
		}
		wantText(t, conflicts[0].Description, "cents / 5", "cents / 4", "cents / 6", path+"::Tax")
	}
	// Reading the symbol through Context is enough to replace it.
	_, err := second.Context(t.Context(), &dkodv1.ContextRequest{Query: path, Depth: dkodv1.ContextDepth_FULL})
	check(t, err)
	second.MustLand(modify(path, "Tax", "func Tax(cents int) int {\n\treturn cents / 7\n}"))
	s.wantHead(t, path, replaced(t, priceSource, "cents / 5", "cents / 7"))
}

func testWriteFromMemory(t *testing.T, s shop) {
	path, unread := s.file(t, "price.go", priceSource), s.file(t, "notes.txt", "a\nb\nc\nd\ne\n")
	left, right := s.pair(t)
	memory := right.Replace(path, "cents / 10", "cents / 11")
	left.Replace(path, "cents / 5", "cents / 4")
	left.Replace(unread, "a", "A")
	left.MustLand()
	right.MustLand()

	// The session is on the head now, but the agent has not seen left's work.
	for _, next := range []string{"return cents + 1\n", "return cents + 2\n"} {
		right.MustWrite(path, replaced(t, memory, "return cents\n", next))
		right.MustWrite(unread, "a\nb\nc\nd\nE\n")
		right.MustLand()
		s.wantHead(t, path, strings.NewReplacer("cents / 5", "cents / 4", "return cents\n", next).Replace(memory))
		s.wantHead(t, unread, "A\nb\nc\nd\nE\n")
	}

	warnings := right.MustWrite(path, replaced(t, memory, "cents / 5", "cents / 6")).ConflictWarnings
	if len(warnings) != 1 || warnings[0].ConflictingAgent != "left" {
		t.Errorf("a blind write over a landed edit warned %v", warnings)
	}
	right.WantSubmit(conflicted)

	// Once it has read their edit, it may take it back on purpose.
	informed := s.AgentOn(t, "", "informed")
	informed.Replace(unread, "A", "a")
	informed.MustLand()
	s.wantHead(t, unread, "a\nb\nc\nd\nE\n")
}

func testSymbolFromMemory(t *testing.T, s shop) {
	path := s.file(t, "price.go", priceSource)
	left, right := s.pair(t)
	left.MustLand(modify(path, "Tax", "func Tax(cents int) int { return 4 }"))
	right.MustLand(modify(path, "Tip", "func Tip(cents int) int { return 1 }"))
	right.MustLand(modify(path, "Tip", "func Tip(cents int) int { return 2 }"))
	reply := right.WantSubmit(conflicted, modify(path, "Tax", "func Tax(cents int) int { return 6 }"))
	if got := reply.ConflictBlock.ConflictingSymbols[0].ConflictingAgent; got != "left" {
		t.Errorf("the conflict is with %q", got)
	}
}

func testResolve(t *testing.T, s shop) {
	manual := "// Tax is a fifth of the price.\nfunc Tax(cents int) int {\n\treturn cents / 9\n}"
	for mode, want := range map[dkodv1.ResolutionMode]string{
		dkodv1.ResolutionMode_RESOLUTION_MODE_PROCEED:     "cents / 6",
		dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_YOURS:  "cents / 6",
		dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_THEIRS: "cents / 4",
		dkodv1.ResolutionMode_RESOLUTION_MODE_MANUAL:      "cents / 9",
	} {
		ctx, path := t.Context(), s.file(t, mode.String()+"/price.go", priceSource)
		left, right := s.pair(t)
		request := &dkodv1.ResolveRequest{Resolution: mode, ConflictId: new(path + "::Tax"), ManualContent: &manual}
		_, err := right.Resolve(ctx, request)
		wantCode(t, err, codes.FailedPrecondition, "no open conflict")

		left.Replace(path, "cents / 5", "cents / 4")
		left.Replace(path, "return cents\n", "return +cents\n")
		right.Replace(path, "cents / 5", "cents / 6")
		right.Replace(path, "cents / 10", "cents / 11")
		left.MustLand()
		right.WantSubmit(conflicted)
		reply, err := right.Resolve(ctx, request)
		check(t, err)
		if !reply.Success || reply.ConflictsResolved != 1 || reply.NewState != "submitted" {
			t.Errorf("%v gave %v", mode, reply)
		}
		right.MustMerge()
		s.wantHead(t, path, strings.NewReplacer("cents / 5", want, "return cents\n", "return +cents\n", "cents / 10", "cents / 11").Replace(priceSource))
	}
}

func testSeveralConflicts(t *testing.T, s shop) {
	ctx, path := t.Context(), s.file(t, "price.go", priceSource)
	left, right := s.pair(t)
	left.MustWrite(path, strings.NewReplacer("/ 5", "/ 4", "/ 10", "/ 9").Replace(priceSource))
	right.MustWrite(path, strings.NewReplacer("/ 5", "/ 6", "/ 10", "/ 11").Replace(priceSource))
	left.MustLand()
	right.WantSubmit(conflicted)

	keep := &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_YOURS}
	_, err := right.Resolve(ctx, keep)
	wantCode(t, err, codes.InvalidArgument, "conflict_id")
	keep.ConflictId = new(path + "::Net")
	_, err = right.Resolve(ctx, keep)
	wantCode(t, err, codes.NotFound, path+"::Tax")
	keep.ConflictId = new(path + "::Tax")
	reply, err := right.Resolve(ctx, keep)
	check(t, err)
	if reply.Success || reply.ConflictsResolved != 1 || reply.ConflictsRemaining != 1 {
		t.Errorf("settling one of two gave %v", reply)
	}
	right.MustRead(path)
	right.MustLand(modify(path, "Tip", "func Tip(cents int) int {\n\treturn cents / 12\n}"))
	s.wantHead(t, path, strings.NewReplacer("/ 5", "/ 6", "/ 10", "/ 12").Replace(priceSource))
}
