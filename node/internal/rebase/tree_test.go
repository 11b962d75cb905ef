package rebase_test

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

type files = map[string]string

const poem = "one for sorrow\ntwo for mirth\nthree for a funeral\nfour for a birth\nfive for heaven\nsix for hell\n"

var (
	firstEdited = strings.Replace(poem, "sorrow", "joy", 1)
	lastEdited  = strings.Replace(poem, "hell", "gold", 1)
	bothEdited  = strings.Replace(firstEdited, "hell", "gold", 1)
)

func TestTrees(t *testing.T) {
	for name, c := range map[string]struct {
		ours, theirs files
		// want is the result with the sides either way round; nil for a conflict.
		want files
	}{
		"separate files":         {files{"a": poem, "b": "b"}, files{"a": poem, "c": "c"}, files{"a": poem, "b": "b", "c": "c"}},
		"one file":               {files{"a": firstEdited}, files{"a": lastEdited}, files{"a": bothEdited}},
		"both delete":            {files{}, files{"b": "b"}, files{"b": "b"}},
		"rename and edit":        {files{"dir/b": poem}, files{"a": lastEdited}, files{"dir/b": lastEdited}},
		"edited rename and edit": {files{"b": firstEdited}, files{"a": lastEdited}, files{"b": bothEdited}},
		"the same rename":        {files{"b": firstEdited}, files{"b": lastEdited}, files{"b": bothEdited}},
		"file becomes a folder":  {files{"a/x": poem}, files{"a": lastEdited}, files{"a/x": lastEdited}},
		"delete and edit":        {files{}, files{"a": lastEdited}, nil},
		"replace and edit":       {files{"b": "something else entirely\n"}, files{"a": lastEdited}, nil},
		"two copies and an edit": {files{"b": poem, "c": poem}, files{"a": lastEdited}, nil},
		"rename and delete":      {files{"b": poem}, files{}, nil},
		"two renames":            {files{"b": poem}, files{"c": poem}, nil},
		"both add":               {files{"a": poem, "b": "1\n"}, files{"a": poem, "b": "2\n"}, nil},
		"file and folder":        {files{"a": poem, "b": "1"}, files{"a": poem, "b/c": "2"}, nil},
		"binary":                 {files{"a": "\x00" + poem}, files{"a": poem + "\x00"}, nil},
	} {
		for _, sides := range [][2]files{{c.ours, c.theirs}, {c.theirs, c.ours}} {
			head := gitobj.MemoryTree(sides[1])
			got, err := rebase.Trees(gitobj.MemoryTree(files{"a": poem}), gitobj.MemoryTree(sides[0]), head, rebase.Rules{})
			switch {
			case err != nil:
				t.Errorf("%s: %v", name, err)
			case c.want != nil && (len(got.Conflicted) > 0 || got.Tree.Hash() != gitobj.MemoryTree(c.want).Hash()):
				t.Errorf("%s: ours %q gave conflicts in %q and %q", name, sides[0], slices.Collect(maps.Keys(got.Conflicted)), contents(t, got.Tree))
			case c.want == nil && len(got.Conflicted) == 0:
				t.Errorf("%s: ours %q merged silently into %q", name, sides[0], contents(t, got.Tree))
			case c.want == nil:
				// Until it is settled, nothing of theirs is gone.
				for path, content := range sides[1] {
					if shown := contents(t, got.Tree)[path]; shown != content {
						t.Errorf("%s: their %s shows as %q", name, path, shown)
					}
				}
			}
		}
	}
}

func contents(t *testing.T, tree gitobj.Tree) files {
	found := files{}
	err := tree.Walk("", func(path string, e gitobj.Entry) error {
		content, err := tree.Blob(e.Hash)
		found[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestModes(t *testing.T) {
	file := func(mode gitobj.Mode, content string) rebase.File { return rebase.NewFile(mode, []byte(content)) }
	base := file(gitobj.ModeFile, poem)
	merged := rebase.Merge("a", rebase.Sides{Base: base, Ours: file(gitobj.ModeExecutable, poem), Theirs: file(gitobj.ModeFile, lastEdited)}, merge.Options{})
	if got := merged.Result(nil); !merged.Clean() || got.Entry != file(gitobj.ModeExecutable, lastEdited).Entry {
		t.Errorf("chmod and an edit gave %o %q", got.Mode, got.Content)
	}
	for name, sides := range map[string]rebase.Sides{
		"a link and an edit": {Base: base, Ours: file(gitobj.ModeSymlink, "b"), Theirs: file(gitobj.ModeFile, lastEdited)},
		"added in two modes": {Ours: file(gitobj.ModeExecutable, poem), Theirs: base},
	} {
		merged := rebase.Merge("a", sides, merge.Options{})
		if kept := merged.Result(map[string]rebase.Choice{merge.EntireFile: {Side: rebase.Ours}}); merged.Clean() || kept.Entry != sides.Ours.Entry {
			t.Errorf("%s: conflicts %v, and keeping ours gave %o", name, merged.Conflicts, kept.Mode)
		}
	}
}

func TestAttributesSayHowAFileIsMerged(t *testing.T) {
	with := func(news, lock, image string) gitobj.Tree {
		return gitobj.MemoryTree(files{".gitattributes": "NEWS merge=union\n*.lock -merge\n*.svg binary\n", "NEWS": news, "a.lock": lock, "a.svg": image, "b.lock": news})
	}
	base, ours := with("a\n", poem, poem), with("a\nb\n", firstEdited, firstEdited)
	head := with("a\nc\n", lastEdited, lastEdited)
	head, err := head.With([]gitobj.Put{gitobj.PutFile("b.lock", gitobj.ModeExecutable, []byte("a\n"))})
	if err != nil {
		t.Fatal(err)
	}
	got, err := rebase.Trees(base, ours, head, rebase.Rules{Attributes: attributes.NewReader()})
	if err != nil {
		t.Fatal(err)
	}
	if conflicted := slices.Sorted(maps.Keys(got.Conflicted)); !slices.Equal(conflicted, []string{"a.lock", "a.svg"}) {
		t.Errorf("conflicts in %q", conflicted)
	}
	if news := contents(t, got.Tree)["NEWS"]; news != "a\nb\nc\n" {
		t.Errorf("NEWS is %q", news)
	}
}

func TestAMergeOfTreesEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	with := func(text string) gitobj.Tree { return gitobj.MemoryTree(files{"a": text}) }
	if _, err := rebase.Trees(with(poem), with(firstEdited), with(lastEdited), rebase.Rules{}.Until(ctx)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestLayoutClashes(t *testing.T) {
	tree := func(names string) gitobj.Tree {
		all := files{}
		for name := range strings.FieldsSeq(names) {
			all[name] = path.Base(name)
		}
		return gitobj.MemoryTree(all)
	}
	for _, c := range []struct{ base, one, other, want string }{
		{"db/0002_a.sql", "db/0002_a.sql db/0003_b.sql", "db/0002_a.sql db/0003_c.sql", "one number"},
		{"x", "x V1_1__b.sql", "x V1.1__c.sql", "one number"},
		{"m/1_a/up.sql", "m/1_a/up.sql m/2_b/up.sql", "m/1_a/up.sql m/2_c/up.sql", "one number"},
		{"x", "x adr-007-b.md", "x adr-007-c.md", "one number"},
		{"db/0002_a.sql", "db/0002_a.sql db/0003_b.sql", "db/0002_a.sql db/0004_c.sql", ""},
		{"x", "x 0003_b.up.sql", "x 0003_b.down.sql", ""},
		{"x", "x a/0003_b.py", "x b/0003_c.py", ""},
		{"x", "x 0003_b.sql 0003_c.sql", "x y", ""},
		{"404-page.html", "404-page.html 500-page.html", "404-page.html 500-art.svg", ""},
		{"icon-16-a.png", "icon-16-a.png icon-32-dark.png", "icon-16-a.png icon-32-light.png", ""},
		{"2029-plan.md", "2029-plan.md 2030-plan.md", "2029-plan.md 2030-budget.md", ""},
		{"x", "x 20300101120000_a.rb", "x 20300101120000_b.rb", "one number"},
		{"x", "x 404_page.html", "x 404_test.py", ""},
		{"2030-01-01-a.md", "2030-01-01-a.md 2030-01-02-b.md", "2030-01-01-a.md 2030-01-02-c.md", ""},
		{"10-a.conf 10-b.conf", "10-a.conf 10-b.conf 20-c.conf", "10-a.conf 10-b.conf 20-d.conf", ""},
		{"db/old/a db/old/s/b", "db/new/a db/new/s/b", "db/old/a db/old/s/b db/old/c", "renamed db/old/ to db/new/"},
		{"old/a old/s/b", "x/new/a x/new/s/b", "old/a old/s/b old/s/t/c", "renamed old/s/ to x/new/s/"},
		{"old/a old/b", "old/a new/b", "old/a old/b old/c", ""},
		{"old/a x", "x", "old/a old/c x", ""},
		{"old/a x", "new/a old/c x", "old/a x y", ""},
	} {
		for _, sides := range [][2]string{{c.one, c.other}, {c.other, c.one}} {
			base, head := tree(c.base), tree(sides[1])
			result, treesErr := rebase.Trees(base, tree(sides[0]), head, rebase.Rules{})
			changes, diffErr := head.Diff(result.Tree)
			clashes, err := rebase.LayoutClashes(base, head, result.Tree, changes)
			if err := errors.Join(treesErr, diffErr, err); err != nil {
				t.Fatal(err)
			}
			if c.want == "" && len(clashes) > 0 || c.want != "" && (len(clashes) != 1 || !strings.Contains(clashes[0].Reason, c.want)) {
				t.Errorf("%q onto %q: %+v, want %q", sides[0], sides[1], clashes, c.want)
			}
		}
	}
}
