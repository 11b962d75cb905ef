// Package strictyaml reads hand-written YAML settings. It accepts the harmless
// ways in which people save them, and refuses anything ambiguous with the
// file, the line and the cause.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the largest settings file that is read.
const MaxSize = 256 << 10

// Error is a fault in a settings file. Line is 0 when it concerns the whole file.
type Error struct {
	Path  string
	Line  int
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %s", e.Path, e.Cause)
	}
	return fmt.Sprintf("%s:%d: %s", e.Path, e.Line, e.Cause)
}

// Load parses the file at path, which ends in ".yaml", or its ".yml" twin.
// found is false when there is neither.
func Load(read func(path string) ([]byte, error), path string) (root Value, found bool, err error) {
	var name string
	var data []byte
	for _, candidate := range []string{path, strings.TrimSuffix(path, ".yaml") + ".yml"} {
		content, err := read(candidate)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return Value{}, false, fmt.Errorf("read %s: %w", candidate, err)
		}
		if name != "" {
			return Value{}, true, &Error{Path: name, Cause: candidate + " exists as well; keep one of the two"}
		}
		name, data = candidate, content
	}
	if name == "" {
		return Value{}, false, nil
	}
	root, err = Parse(name, data)
	return root, true, err
}

// Parse reads one YAML document. An empty file gives an empty Value.
func Parse(path string, data []byte) (Value, error) {
	if len(data) > MaxSize {
		return Value{}, &Error{Path: path, Cause: fmt.Sprintf("the file has %d bytes, and the limit is %d", len(data), MaxSize)}
	}
	text, err := decodeText(path, data)
	if err != nil {
		return Value{}, err
	}
	root := Value{path: path, lines: strings.Split(text, "\n"), name: "the file"}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return root, nil
		}
		if err != nil {
			return Value{}, syntaxError(path, text, err)
		}
		next := root.child(root.name, document.Content[0])
		if next.IsEmpty() {
			continue
		}
		if !root.IsEmpty() {
			return Value{}, next.Errorf("a second YAML document starts here; remove the --- line above it")
		}
		root = next
	}
}

// decodeText returns data as UTF-8 with LF line ends.
func decodeText(path string, data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", &Error{Path: path, Cause: "the text cannot be decoded; save the file as UTF-8"}
	}
	data = bytes.TrimRight(bytes.TrimLeft(data, "\ufeff"), "\x1a")
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		content := strings.TrimLeft(line, " \t")
		switch {
		case content == "":
			lines[i] = ""
		case strings.HasPrefix(content, "#"):
			lines[i] = strings.ToValidUTF8(line, "?")
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			return "", &Error{Path: path, Line: i + 1, Cause: "this line is not UTF-8 text; save the file as UTF-8"}
		case misplacedNoBreakSpace.MatchString(content):
			return "", &Error{Path: path, Line: i + 1, Cause: "this line has a no-break space; use plain spaces"}
		case strings.HasPrefix(line, "```"):
			return "", &Error{Path: path, Line: i + 1, Cause: "this line is a Markdown code fence; remove it"}
		}
	}
	return strings.Join(lines, "\n"), nil
}

var (
	misplacedNoBreakSpace = regexp.MustCompile(`^(- )?([\w-]+:? ?)?\x{a0}`)

	linePrefix   = regexp.MustCompile(`^line (\d+): `)
	tabIndent    = regexp.MustCompile(`^ *\t`)
	unquotedStar = regexp.MustCompile(`^[^#"']*(?:- |: |\[|,) *\*`)
)

// syntaxError adds the usual causes to the parser's message, which rarely names them.
func syntaxError(path, text string, err error) *Error {
	fault := &Error{Path: path, Line: 1, Cause: strings.TrimPrefix(err.Error(), "yaml: ")}
	if match := linePrefix.FindStringSubmatch(fault.Cause); match != nil {
		fault.Line, _ = strconv.Atoi(match[1])
		fault.Cause = fault.Cause[len(match[0]):]
	}
	aboutAlias := strings.Contains(fault.Cause, "alphabetic") || strings.Contains(fault.Cause, "anchor")
	aboutTab := strings.Contains(fault.Cause, "tab character") || strings.Contains(fault.Cause, "cannot start any token")
	for i, line := range strings.Split(text, "\n") {
		if aboutTab && i+1 >= fault.Line && tabIndent.MatchString(line) {
			return &Error{Path: path, Line: i + 1, Cause: "this line is indented with a tab; YAML needs spaces"}
		}
		if aboutAlias && unquotedStar.MatchString(line) {
			return &Error{Path: path, Line: i + 1, Cause: `a value that starts with * needs quotes, as in "**/*.sql"`}
		}
	}
	fault.Cause = "not valid YAML: " + fault.Cause
	return fault
}
