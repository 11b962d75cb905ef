package hosttools

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// ShowCommand makes a command line work in the sandbox, from any folder, and returns it with absolute paths.
// It shows the program and the files that the arguments name, but not the folders that they are in.
func (t *Tools) ShowCommand(args []string) ([]string, error) {
	program, err := t.lookPath(args[0])
	if err != nil {
		return nil, err
	}
	line := []string{t.showFile(program)}
	for _, arg := range args[1:] {
		flag, name := "", arg
		if before, after, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(arg, "-") {
			flag, name = before+"=", after
		}
		// A plain word is a subcommand, even where a file has that name.
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && strings.ContainsAny(name, "./") {
			arg = flag + t.showFile(name)
		}
		line = append(line, arg)
	}
	return line, nil
}

// lookPath prefers the program that a version manager's shim leads to.
func (t *Tools) lookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return exec.LookPath(name)
	}
	for _, dir := range t.Path {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found, nil
		}
	}
	return exec.LookPath(name)
}

// showFile shows a file with what it loads, and returns the name to use for it.
func (t *Tools) showFile(name string) string {
	name, _ = filepath.Abs(name) // it has been found from the current folder
	target, err := filepath.EvalSymlinks(name)
	if err != nil || slices.Contains(t.Visible, target) {
		return name
	}
	// A link in such a folder must stay one: Python finds its environment by it.
	if dir := filepath.Dir(name); filepath.Base(dir) == "bin" || slices.Contains(t.Path, dir) {
		t.show(dir)
		t.showLinked(dir, 2)
	} else {
		name = target
	}
	if packages, _, ok := strings.Cut(target, "/node_modules/"); ok {
		t.show(packages + "/node_modules")
	}
	t.show(target)
	t.showLoaded(target)
	return name
}

var (
	codeExtensions = []string{".sh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".pm"}
	absolutePath   = regexp.MustCompile(`[\s!'"=](/[^\s'";)]+)`)
)

func isCode(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular() && (info.Mode()&0o111 != 0 || slices.Contains(codeExtensions, filepath.Ext(name)))
}

// showLoaded shows the programs and the code that a script names, such as its interpreter, and the packages that Node would find for it.
func (t *Tools) showLoaded(script string) {
	text := scriptText(script)
	if !strings.HasPrefix(text, "#!") && !slices.Contains(codeExtensions, filepath.Ext(script)) {
		return
	}
	dir := filepath.Dir(script)
	entries, _ := os.ReadDir(dir) // the script itself may still be readable
	for _, entry := range entries {
		name, stem := filepath.Join(dir, entry.Name()), strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name()))
		_, notPackage := os.Stat(filepath.Join(name, "__init__.py"))
		switch {
		case stem == "" || !hasWord(text, stem):
		case entry.IsDir() && (notPackage == nil || hasWord(text, "./"+entry.Name())):
			t.show(name)
		case isCode(name):
			t.showFile(name)
		}
	}
	for _, name := range absolutePath.FindAllStringSubmatch(text, 100) {
		if isCode(name[1]) {
			t.showFile(name[1])
			t.show(name[1])
		}
	}
	if first, _, _ := strings.Cut(text, "\n"); hasWord(first, "node") || strings.HasSuffix(script, "js") || strings.HasSuffix(script, ".ts") {
		for ; dir != "/"; dir = filepath.Dir(dir) {
			t.show(filepath.Join(dir, "package.json"))
			t.show(filepath.Join(dir, "node_modules"))
		}
	}
}

// scriptText returns the start of a file, or nothing for a binary one.
func scriptText(name string) string {
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, 256<<10)) // running it will show the error
	if bytes.IndexByte(text, 0) >= 0 {
		return ""
	}
	return string(text)
}

func hasWord(text, word string) bool {
	found, _ := regexp.MatchString(`(^|[^\w-])`+regexp.QuoteMeta(word)+`($|[^\w-])`, text) // a name that is not UTF-8 is in no script
	return found
}
