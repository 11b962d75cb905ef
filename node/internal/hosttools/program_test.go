package hosttools

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestACommandShowsWhatItLoadsAndNoMore(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for name, text := range map[string]string{
		"mine/start.sh":          "#!/bin/sh\nexec " + dir + "/venv/bin/python \"$(dirname $0)/agent.py\" # not " + dir + "/mine/notes.txt\n",
		"mine/agent.py":          "import helper, tools\nopen('notes.txt')\n",
		"mine/helper.py":         "import agent\n",
		"mine/tools/__init__.py": "",
		"mine/notes.txt":         "",
		"mine/settings.py":       "",
		"mine/.env":              "",
		"venv/bin/python":        "\x00",
		"venv/lib/site.py":       "",
		"venv/private":           "",
		"js/src/agent.mjs":       "",
		"js/node_modules/x.js":   "",
		"js/.npmrc":              "",
		"plan.json":              "",
		"serve":                  "",
	} {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") || strings.Contains(name, "/bin/") {
			mode = 0o755
		}
		if os.MkdirAll(filepath.Dir(name), 0o755) != nil || os.WriteFile(name, []byte(text), mode) != nil {
			t.Fatal("cannot write", name)
		}
	}
	if err := os.Symlink("mine/start.sh", "start"); err != nil {
		t.Fatal(err)
	}
	var tools Tools
	line, err := tools.ShowCommand([]string{"./start", "serve", "--plan=plan.json", "js/src/agent.mjs", "mine", "no.such"})
	if want := []string{dir + "/mine/start.sh", "serve", "--plan=" + dir + "/plan.json", dir + "/js/src/agent.mjs", "mine", "no.such"}; err != nil || !slices.Equal(line, want) {
		t.Fatalf("got %q, %v", line, err)
	}
	for want, names := range map[bool]string{
		true:  "mine/start.sh mine/agent.py mine/helper.py mine/tools/__init__.py venv/bin/python venv/lib/site.py js/src/agent.mjs js/node_modules/x.js plan.json",
		false: "mine/notes.txt mine/settings.py mine/.env venv/private js/.npmrc serve",
	} {
		for name := range strings.FieldsSeq(names) {
			if path := filepath.Join(dir, name); (tools.shows(path) || slices.Contains(tools.Visible, path)) != want {
				t.Errorf("%s: want shown to be %v", name, want)
			}
		}
	}
}
