package strictyaml

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// maxItems bounds a list, and with it the work that nested aliases can cause.
const maxItems = 1000

// Value is a place in a settings file.
type Value struct {
	path  string
	lines []string // of the whole file
	name  string   // the key that holds it, for messages
	node  *yaml.Node
}

// Reader stores one value, or says what is wrong with it.
type Reader func(Value) error

// Keys maps each known key of a mapping to its reader.
type Keys map[string]Reader

func (v Value) child(name string, node *yaml.Node) Value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return Value{path: v.path, lines: v.lines, name: name, node: node}
}

// Errorf returns an error at the value's line.
func (v Value) Errorf(format string, args ...any) error {
	fault := &Error{Path: v.path, Cause: fmt.Sprintf(format, args...)}
	if v.node != nil {
		fault.Line = v.node.Line
	}
	return fault
}

// IsEmpty reports whether nothing is written here.
func (v Value) IsEmpty() bool { return v.node == nil || v.node.ShortTag() == "!!null" }

// IsText reports whether the value is neither a list nor a mapping.
func (v Value) IsText() bool { return !v.IsEmpty() && v.node.Kind == yaml.ScalarNode }

// Read hands each key's value to its reader. A key with no value counts as left out.
func (v Value) Read(keys Keys) error {
	if v.IsEmpty() {
		return nil
	}
	known := slices.Sorted(maps.Keys(keys))
	if v.node.Kind != yaml.MappingNode {
		return v.Errorf("%s must hold \"key: value\" lines, with a space after the colon; its keys are %s", v.name, strings.Join(known, ", "))
	}
	firstLine := map[string]int{}
	for i := 0; i+1 < len(v.node.Content); i += 2 {
		key := v.child(v.name, v.node.Content[i])
		name := key.node.Value
		read, ok := keys[name]
		if !ok {
			return key.Errorf("unknown key %.60q; the nearest known key is %q", name, nearest(name, known))
		}
		if line, repeated := firstLine[name]; repeated {
			return key.Errorf("%s is already set on line %d; keep one of the two", name, line)
		}
		firstLine[name] = key.node.Line
		if value := v.child(name, v.node.Content[i+1]); !value.IsEmpty() {
			if err := read(value); err != nil {
				return err
			}
		}
	}
	return nil
}

// Each reads a list. A single value counts as a list of one.
func Each(read Reader) Reader {
	return func(v Value) error {
		if v.node.Kind != yaml.SequenceNode {
			return read(v)
		}
		if len(v.node.Content) > maxItems {
			return v.Errorf("%s has %d entries, and the limit is %d", v.name, len(v.node.Content), maxItems)
		}
		for _, node := range v.node.Content {
			if item := v.child(v.name, node); !item.IsEmpty() {
				if err := read(item); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// Text returns a single value as it is written, without surrounding space.
func (v Value) Text() (string, error) {
	if !v.IsText() {
		return "", v.Errorf("%s must be text here; put it in quotes if it holds a colon or brackets", v.name)
	}
	// YAML would drop the "!" of `run: ! grep TODO` and so invert the command.
	if v.startsWithBang() {
		return "", v.Errorf("a value that starts with ! needs quotes")
	}
	text := strings.TrimSpace(v.node.Value)
	if strings.HasPrefix(text, "“") || strings.HasPrefix(text, "‘") {
		return "", v.Errorf("%s is in curly quotes; use straight ones", v.name)
	}
	return text, nil
}

// startsWithBang looks at the source, since the parser keeps no trace of a lone "!".
func (v Value) startsWithBang() bool {
	if v.node.Line < 1 || v.node.Line > len(v.lines) {
		return false
	}
	column := 0
	for _, r := range v.lines[v.node.Line-1] {
		if column++; column == v.node.Column {
			return r == '!'
		}
	}
	return false
}

// String reads text.
func String(into *string) Reader {
	return func(v Value) (err error) {
		*into, err = v.Text()
		return err
	}
}

// OneOf reads one of the given lower-case words, in any letter case.
func OneOf[T ~string](into *T, choices ...T) Reader {
	return func(v Value) error {
		text, err := v.Text()
		if err != nil {
			return err
		}
		words := make([]string, len(choices))
		for i, choice := range choices {
			if strings.EqualFold(text, string(choice)) {
				*into = choice
				return nil
			}
			words[i] = string(choice)
		}
		return v.Errorf("%s cannot be %.60q; use one of %s", v.name, text, strings.Join(words, ", "))
	}
}

// Bool reads true or false, and their usual other spellings.
func Bool(into *bool) Reader {
	return func(v Value) error {
		text, err := v.Text()
		if err != nil {
			return err
		}
		switch strings.ToLower(text) {
		case "true", "yes", "y", "on", "1":
			*into = true
		case "false", "no", "n", "off", "0":
			*into = false
		default:
			return v.Errorf("%s cannot be %.60q; use true or false", v.name, text)
		}
		return nil
	}
}

var unitWords = strings.NewReplacer(" ", "",
	"seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m",
	"hours", "h", "hour", "h")

// Duration reads a positive length of time. A bare number is refused: it could be seconds or minutes.
func Duration(into *time.Duration) Reader {
	return func(v Value) error {
		text, err := v.Text()
		if err != nil {
			return err
		}
		duration, err := time.ParseDuration(unitWords.Replace(strings.ToLower(text)))
		if err != nil || duration <= 0 {
			return v.Errorf("%s cannot be %.60q; give a positive number with a unit, such as 90s, 5m or 1h", v.name, text)
		}
		*into = duration
		return nil
	}
}

func nearest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), 60)])
	return slices.MinFunc(known, func(a, b string) int {
		return editDistance(word, a) - editDistance(word, b)
	})
}

// editDistance counts insertions and deletions only, so that an abbreviation
// ("mode") is nearer to the key that contains it than to a short unrelated one.
func editDistance(a, b string) int {
	previous := make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := range len(a) {
		row := make([]int, len(b)+1)
		row[0] = i + 1
		for j := range len(b) {
			if a[i] == b[j] {
				row[j+1] = previous[j]
			} else {
				row[j+1] = min(previous[j+1], row[j]) + 1
			}
		}
		previous = row
	}
	return previous[len(b)]
}
