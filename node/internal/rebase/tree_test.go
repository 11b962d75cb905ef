package rebase_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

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
			got, err := rebase.Trees(gitobj.MemoryTree(files{"a": poem}), gitobj.MemoryTree(sides[0]), head, merge.Options{})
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
