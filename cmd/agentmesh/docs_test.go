package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// page is what the tests read of one Markdown file.
type page struct {
	anchors, links []string
	// code has each code span, and each line of a block of shell.
	code []string
	// programs are the blocks of Go.
	programs []string
}

// manual is a checkout with its pages.
type manual struct {
	fs.FS
	pages map[string]*page
}

func readManual(t *testing.T, checkout fs.FS) manual {
	m := manual{checkout, map[string]*page{}}
	for _, name := range slices.Concat(m.glob("*.md"), m.glob("docs/*.md")) {
		source, err := fs.ReadFile(checkout, name)
		if err != nil {
			t.Fatal(err)
		}
		m.pages[name] = readPage(source)
	}
	if m.pages["README.md"] == nil {
		t.Fatal("there is no README.md")
	}
	return m
}

func (m manual) glob(pattern string) []string {
	names, _ := fs.Glob(m.FS, pattern) // only a bad pattern fails
	return names
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

func readPage(source []byte) *page {
	p := &page{}
	root := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			title := notInAnchor.ReplaceAllString(strings.ToLower(plainText(node, source)), "")
			p.anchors = append(p.anchors, strings.ReplaceAll(title, " ", "-"))
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.CodeSpan:
			p.code = append(p.code, plainText(node, source))
		case *ast.CodeBlock:
			p.addScript(string(node.Lines().Value(source)))
		case *ast.FencedCodeBlock:
			switch content := string(node.Lines().Value(source)); string(node.Language(source)) {
			case "go":
				p.programs = append(p.programs, content)
			case "", "sh", "console", "ini":
				p.addScript(content)
			}
		}
		return ast.WalkContinue, nil
	})
	return p
}

func (p *page) addScript(script string) {
	p.code = append(p.code, strings.Split(strings.ReplaceAll(script, "\\\n", ""), "\n")...)
}

func plainText(node ast.Node, source []byte) (plain string) {
	if leaf, ok := node.(*ast.Text); ok {
		return strings.ReplaceAll(string(leaf.Value(source)), "\n", " ")
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		plain += plainText(child, source)
	}
	return plain
}

// brokenLinks also finds the pages that the README does not list.
func brokenLinks(m manual) (faults []string) {
	for name, p := range m.pages {
		if path.Dir(name) == "docs" && !slices.Contains(m.pages["README.md"].links, name) {
			faults = append(faults, "README.md does not list "+name)
		}
		for _, link := range p.links {
			if strings.Contains(link, "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(m, target); err != nil {
				faults = append(faults, fmt.Sprintf("%s: %s: no such file", name, link))
			} else if to := m.pages[target]; anchor != "" && (to == nil || !slices.Contains(to.anchors, anchor)) {
				faults = append(faults, fmt.Sprintf("%s: %s: no such heading", name, link))
			}
		}
	}
	return faults
}

func brokenPrograms(t *testing.T, m manual) (faults []string) {
	for name, p := range m.pages {
		for _, program := range p.programs {
			file := filepath.Join(t.TempDir(), "main.go")
			if err := os.WriteFile(file, []byte(program), 0o600); err != nil {
				t.Fatal(err)
			}
			// This compiles it against this module, and spares the link.
			if out, err := exec.Command("go", "list", "-export", file).CombinedOutput(); err != nil {
				faults = append(faults, fmt.Sprintf("%s: %s", name, out))
			}
		}
	}
	return faults
}

func faultsOf(t *testing.T, checkout fs.FS) []string {
	m := readManual(t, checkout)
	return slices.Concat(brokenLinks(m), unknownCommands(m), unknownTests(m), brokenPrograms(t, m))
}

func TestTheDocsMatchTheProduct(t *testing.T) {
	t.Parallel()
	for _, fault := range faultsOf(t, os.DirFS("../..")) {
		t.Error(fault)
	}
}

func TestFaultsInDocsAreFound(t *testing.T) {
	t.Parallel()
	for readme, want := range map[string]string{
		"[a](docs/b.md)":     "no such file",
		"[a](docs/a.md#two)": "no such heading",
		"[a](#one)":          "no such heading",
		"`agentmesh lands`":  "no command lands",
		"| a |\n|---|\n| `agentmesh items drop ID` |":  "no command drop",
		"```sh\nopen \"$(agentmesh dashbord)\"\n```":   "no command dashbord",
		"```sh\nagentmesh up . \\\n  --workers 2\n```": "no flag --workers",
		"    (cd a && agentmesh land -x)":              "no flag -x",
		"`push [--at v1] [--forced]`":                  "no flag --forced",
		"`--no-such N`":                                "no command has the flag --no-such",
		"`go test ./e2e -run Gone`":                    "no test matches Gone",
		"`go test ./e2e -run '^$' -bench Here`":        "no benchmark matches Here",
		"`go test ./e2e -run Here -quick`":             "no flag -quick",
		"```go\npackage main\n\nimport \"github.com/agentmesh/agentmesh/node/client\"\n\nfunc main() { client.Gone() }\n```": "undefined: client.Gone",
	} {
		faults := faultsOf(t, fstest.MapFS{
			"README.md":     {Data: []byte("[a](docs/a.md) [b](docs/a.md#one-up) `agentmesh items list --json`\n\n" + readme)},
			"docs/a.md":     {Data: []byte("## One: `up`\n\n`go test ./e2e -v -run Here -long`")},
			"e2e/a_test.go": {Data: []byte("var long = flag.Bool(\"long\", false, \"\")\nfunc TestHere(t *testing.T) {}")},
		})
		if len(faults) != 1 || !strings.Contains(faults[0], want) {
			t.Errorf("%q: found %q, want %q", readme, faults, want)
		}
	}
}
