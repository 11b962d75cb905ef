package checklist

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const sample = `# Release

Some words, and [x](a-link).

## The café

- [ ] Round prices
  They come in cents.

      keep(this)

  ~~~
  - [ ] not a task
  after: nothing
  ~~~
  - a plain point
  - **Priority:** 2
  paths: ` + "`a b/**`" + `, src/{x,y}/** docs
- [X] Done already
- [ ]
- a plain entry
  1. [ ] Nested, under no task
     After: Round prices
     needs: gpu
     * [ ] A part

<!--
- [ ] Put off
-->
`

const sampleTasks = `7 "Round prices" "They come in cents.\n\n    keep(this)\n\n~~~\n- [ ] not a task\nafter: nothing\n~~~\n- a plain point" in The café, ticked false, after [] 2  ["a b/**" "src/{x,y}/**" "docs"]
19 "Done already" "" in The café, ticked true, after [] 0  []
22 "Nested, under no task" "" in The café, ticked false, after [Round prices] 0 gpu []
25 "A part" "" in The café, ticked false, after [] 0  [] under 22
`

func describe(tasks []*Task) string {
	var out strings.Builder
	for _, t := range tasks {
		fmt.Fprintf(&out, "%d %q %q in %s, ticked %t, after %v %d %s %q", t.Line, t.Title, t.Body, t.Section, t.Ticked, t.After, t.Priority, t.Needs, t.Paths)
		if t.Parent != nil {
			fmt.Fprint(&out, " under ", t.Parent.Line)
		}
		out.WriteString("\n")
	}
	return out.String()
}

func TestAChecklistReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(sample, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{
		"plain":              sample,
		"by Notepad":         "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"by PowerShell":      utf16,
		"with CR alone":      strings.ReplaceAll(sample, "\n", "\r"),
		"with no last end":   strings.TrimSpace(sample),
		"with tight boxes":   strings.NewReplacer("[ ] R", "[] R", "[X] ", "[x]", "[ ] A", "[ ]A").Replace(sample),
		"with escaped boxes": strings.NewReplacer("[ ] R", `\[ \] R`).Replace(sample),
		"from a web page":    strings.NewReplacer("- [ ] R", "- [\u00a0]\u00a0R").Replace(sample),
	} {
		tasks, err := Read([]byte(file))
		if got := describe(tasks); err != nil || got != sampleTasks {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestNoTaskIsPassedOverInSilence(t *testing.T) {
	for file, want := range map[string]string{
		"- [ ] One\n-[ ] Two\n":                       "line 2 looks like a task",
		"- [ ] One\n\n[ ] Two\n":                      "line 3 looks like a task",
		"- [ ] One\n• [ ] Two\n":                      "line 2 looks like a task",
		"- [ ] One\n\n        - [ ] Too far in\n":     "line 3 looks like a task",
		"<details>\n- [ ] Hidden\n</details>\n":       "line 2 looks like a task",
		"- [ ] One\n- [-] Dropped, or half done\n":    "line 2 has the box [-]",
		"- [ ] One\n  priority: high\n":               "line 2: the priority",
		"- [ ] Caf\xe9\n":                             "not UTF-8",
		strings.Repeat("- ", 5000) + "[ ] Deep":       "nested too deep",
		strings.Repeat("- [ ] Long\n", MaxBytes/10+1): "the limit",
	} {
		if tasks, err := Read([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q gave %s%v", file, describe(tasks), err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add("> - [ ] Quoted\n>   ```\n")
	f.Fuzz(func(t *testing.T, file string) {
		tasks, _ := Read([]byte(file))
		seen := map[*Task]bool{nil: true}
		for i, task := range tasks {
			if !seen[task.Parent] || i > 0 && task.Line <= tasks[i-1].Line || strings.Contains(task.Title, "\n") {
				t.Fatalf("the tasks are out of order:\n%s", describe(tasks))
			}
			seen[task] = true
		}
	})
}

// BenchmarkRead has files at the limit on size: an ordinary one, and shapes that cost Markdown parsers most.
func BenchmarkRead(b *testing.B) {
	for name, piece := range map[string]string{"tasks": "- [ ] Round prices\n  to cents\n", "brackets": "[a](", "stars": "*a_ ", "ticks": "`a``", "definitions": "[a]: b\n"} {
		file := []byte("- [ ] One\n" + strings.Repeat(piece, (MaxBytes-10)/len(piece)))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Read(file); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
