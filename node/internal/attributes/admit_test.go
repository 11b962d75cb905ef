package attributes

import (
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

type files = map[string]string

var pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0a", 32) + "\nsize 12\n"

const sealed = "\x00GITCRYPT\x00abc"

func wantAdmitted(t *testing.T, what string, err error, admitted bool) {
	t.Helper()
	if admitted && err != nil || !admitted && fault.CodeOf(err) != Unfiltered {
		t.Errorf("%s gave %v, want admitted to be %v", what, err, admitted)
	}
}

func TestAdmit(t *testing.T) {
	t.Parallel()
	const rules = "*.lfs filter=lfs\n*.key filter=git-crypt-team\n*.own filter=own\n*.id ident\n*.16 working-tree-encoding=UTF-16\nopen.key -filter\n"
	reader := NewReader()
	for name, c := range map[string]struct {
		before, after  files
		typed, fromGit bool
	}{
		"a pointer":             {nil, files{"a.lfs": pointer}, true, true},
		"more than a pointer":   {nil, files{"a.lfs": pointer + "more"}, false, false},
		"an empty file":         {nil, files{"a.lfs": "", "a.own": ""}, true, true},
		"ciphertext":            {nil, files{"d/a.key": sealed}, true, true},
		"plain text":            {nil, files{"d/a.key": "plain"}, false, false},
		"an exception":          {nil, files{"open.key": "plain"}, true, true},
		"an unknown filter":     {nil, files{"a.own": "x"}, false, true},
		"a deletion":            {files{"a.own": "x"}, files{}, true, true},
		"a move within":         {files{"a.own": "x"}, files{"b.own": "x"}, true, true},
		"a move into":           {files{"a": "x"}, files{"b.own": "x"}, false, true},
		"a move out of":         {files{"a.key": sealed}, files{"b": sealed}, false, true},
		"a filter put on":       {nil, files{"d/" + FileName: "* filter=lfs\n", "d/a": "x"}, false, false},
		"a filter taken off":    {nil, files{"d/" + FileName: "* -filter\n", "d/a.key": "x"}, false, true},
		"an id":                 {nil, files{"a.id": "$Id$"}, true, true},
		"an expanded id":        {nil, files{"a.id": "$Id: 12 $"}, false, true},
		"the stored encoding":   {nil, files{"a.16": "é"}, true, true},
		"a checkout's encoding": {nil, files{"a.16": "\xff\xfea\x00"}, false, true},
	} {
		if c.before == nil {
			c.before = files{}
		}
		c.before[FileName], c.after[FileName] = rules, rules
		base, edited := gitobj.MemoryTree(c.before), gitobj.MemoryTree(c.after)
		changes, err := diff(c.before, c.after)
		check(t, err)
		wantAdmitted(t, name+", typed", reader.Admit(base, edited, changes, func(string) bool { return false }), c.typed)
		wantAdmitted(t, name+", from git", reader.Admit(base, edited, changes, func(string) bool { return true }), c.fromGit)
	}
}

func diff(before, after files) ([]gitobj.Change, error) {
	return gitobj.MemoryTree(before).Diff(gitobj.MemoryTree(after))
}

func TestAdmitMerged(t *testing.T) {
	t.Parallel()
	const own, lfs = "f filter=own\n", "f filter=lfs\n"
	for name, c := range map[string]struct {
		edited, merged files
		admitted       bool
	}{
		"other rules changed":    {files{FileName: own, "f": "x"}, files{FileName: own + "g text\n", "f": "x"}, true},
		"a new unknown filter":   {files{"f": "x"}, files{FileName: own, "f": "x"}, false},
		"a new filter":           {files{"f": "x"}, files{FileName: lfs, "f": "x"}, false},
		"a new filter that fits": {files{"f": pointer}, files{FileName: lfs, "f": pointer}, true},
		"moved under a filter":   {files{FileName: own, "g": "x"}, files{FileName: own, "f": "x"}, false},
	} {
		changes, err := diff(nil, c.merged)
		check(t, err)
		wantAdmitted(t, name, NewReader().AdmitMerged(gitobj.MemoryTree(c.edited), gitobj.MemoryTree(c.merged), changes), c.admitted)
	}
}
