package workspace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

func TestAWriteThatWasNotReadUndoesNobodysChange(t *testing.T) {
	const path, conflict = "f.py", "a conflict"
	// A text is words, one a line. "-" is no file, and a text that starts with "*" is the agent's own change.
	growing := func(count int, mark string) (texts []string) {
		text := "a b c d e"
		for i := range count {
			text = fmt.Sprint("n", i, " ", text)
			texts = append(texts, mark+text)
		}
		return append([]string{"a b c d e"}, texts...)
	}
	long := growing(20, "")
	for name, c := range map[string]struct {
		history     []string
		write, want string
	}{
		"the imported file":                 {[]string{"a b"}, "x", "x"},
		"from the head of a long history":   {long, long[20] + " z", long[20] + " z"},
		"from a few changes ago":            {long, long[15] + " z", long[20] + " z"},
		"from too long ago to tell":         {long, long[2] + " z", conflict},
		"the lines that changed":            {[]string{"a b c", "a B c"}, "a x c", conflict},
		"what they removed":                 {[]string{"a b c d e", "b c d e"}, "a b c d E", "b c d E"},
		"after what they removed":           {[]string{"a b c d e", "b c d e"}, "B c d e", "B c d e"},
		"what they moved":                   {[]string{"a b c d e f", "b c a d e f"}, "a b c d e F", "b c a d e F"},
		"over a file that they added":       {[]string{"-", "a b c"}, "x y", conflict},
		"an edit of a file they added":      {[]string{"-", "a b c"}, "a b x", "a b x"},
		"with the header of one they added": {[]string{"-", "#a #b #c #d x=1"}, "#a #b #c #d y=1", conflict},
		"a file that they deleted":          {[]string{"a b c", "-"}, "a b x", conflict},
		"another in its place":              {[]string{"a b c", "-"}, "x y", "x y"},
		"over its own file":                 {[]string{"-", "*a b"}, "x", "x"},
		"over many changes of its own":      {growing(70, "*"), "x", "x"},
		"over its own rewrite of theirs":    {[]string{"-", "a", "*b"}, "x", "x"},
		"its own change, as it had it":      {[]string{"a b c d e", "A b c d e", "*A b c d e f g"}, "a b C d e f g", "A b C d e f g"},
		"its own change, as it has landed":  {[]string{"a b c d e", "A b c d e", "*A b c d e f g"}, "A b c d e f", "A b c d e f"},
	} {
		t.Run(name, func(t *testing.T) {
			lines := func(text string) string { return strings.ReplaceAll(text, " ", "\n") + "\n" }
			r := newRig(nil)
			tree := r.versions[0]
			r.versions, r.own = nil, map[uint64]bool{}
			for _, text := range c.history {
				put := gitobj.Put{Path: path}
				if text, r.own[uint64(len(r.versions)+1)] = strings.CutPrefix(text, "*"); text != "-" {
					put = gitobj.PutFile(path, gitobj.ModeFile, []byte(lines(text)))
				}
				tree = must(tree.With([]gitobj.Put{put}))
				r.versions = append(r.versions, tree)
			}
			head := uint64(len(r.versions))
			r.Workspace = workspace.New(source{r}, workspace.Header{Origin: head, Base: head})
			if err := r.write(workspace.Write{Path: path, Content: []byte(lines(c.write))}); err != nil {
				t.Fatal(err)
			}
			got := conflict
			if _, view := r.trees(); !r.HasConflicts() {
				got = strings.Join(strings.Fields(string(must(view.Read(path)))), " ")
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
