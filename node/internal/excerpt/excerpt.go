// Package excerpt tells in a few lines why a step failed. The node and its
// clients share it, so that a failure reads the same wherever it is met.
package excerpt

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const (
	// LogCheck marks the finding whose symbol is the id of its step's log. dkod's schema has no field for that.
	LogCheck = "agentmesh.log"
	// LogCommand prints a log when it is followed by an id.
	LogCommand = "agentmesh gates --log "
)

const (
	maxFindings    = 5
	maxNames       = 20 // of the tests beyond those
	maxSuggestions = 3
	maxTailLines   = 10
	maxLine        = 240 // bytes
	// A finding with a place needs little text. One without may hold the commands that mend a node.
	placedLines, unplacedLines = 4, 12
)

// Finding is one thing that a step has to say. Symbol names the test, for one that failed.
type Finding struct {
	Severity, Message, Path, Symbol, Suggestion string
	Line                                        int
}

func (f Finding) placed() bool { return f.Path != "" || f.Symbol != "" }

// Failure gives the findings, then each suggestion once. Where the findings neither
// name a place or a test nor quote the output, the output's last lines come first.
func Failure(found []Finding, output string) string {
	isError := func(f Finding) bool { return f.Severity == "error" }
	if slices.ContainsFunc(found, isError) {
		found = slices.DeleteFunc(slices.Clone(found), func(f Finding) bool { return !isError(f) })
	}
	var lines []string
	if !slices.ContainsFunc(found, func(f Finding) bool { return f.placed() || strings.Contains(f.Message, "\n") }) {
		lines = tail(output, found)
	}
	shown := min(len(found), maxFindings)
	for _, f := range found[:shown] {
		lines = append(lines, describe(f))
	}
	if len(found) > shown {
		lines = append(lines, others(found[:shown], found[shown:]))
	}
	for _, suggestion := range suggestions(found) {
		lines = append(lines, "Next: "+suggestion)
	}
	return strings.Join(lines, "\n")
}

// WithLog ends a text with the command that prints a log, if there is one.
func WithLog(text, id string) string {
	if id == "" {
		return text
	}
	return strings.TrimLeft(text+"\nThe whole log: "+LogCommand+id, "\n")
}

// tail leaves out the lines that only repeat a finding.
func tail(output string, found []Finding) []string {
	lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool {
		return strings.TrimSpace(line) == "" || slices.ContainsFunc(found, func(f Finding) bool { return f.Message != "" && strings.Contains(line, f.Message) })
	})
	lines = lines[max(0, len(lines)-maxTailLines):]
	for i, line := range lines {
		lines[i] = clip(line, maxLine)
	}
	return lines
}

func describe(f Finding) string {
	lines := strings.Split(strings.TrimSpace(f.Message), "\n")
	most, width := unplacedLines, 4*maxLine
	if f.placed() {
		most, width = placedLines, maxLine
	}
	if len(lines) > most {
		lines = lines[:most]
		lines[most-1] += " …"
	}
	for i, line := range lines {
		lines[i] = clip(line, width)
	}
	text := strings.Join(lines, "\n    ")
	if f.Symbol != "" {
		text = clip(f.Symbol, maxLine) + ": " + text
	}
	switch path := clip(f.Path, maxLine); {
	case f.Line > 0:
		return fmt.Sprintf("%s:%d: %s", path, f.Line, text)
	case path != "":
		return path + ": " + text
	}
	return text
}

// others counts the findings that are not shown, and names their tests.
func others(shown, rest []Finding) string {
	var names []string
	for _, f := range rest {
		isShown := slices.ContainsFunc(shown, func(other Finding) bool { return other.Symbol == f.Symbol })
		if f.Symbol != "" && !isShown && !slices.Contains(names, f.Symbol) {
			names = append(names, f.Symbol)
		}
	}
	text := fmt.Sprintf("and %d more", len(rest))
	if len(names) > maxNames {
		names = append(names[:maxNames], "…")
	}
	if len(names) > 0 {
		text += ": " + clip(strings.Join(names, ", "), 3*maxLine)
	}
	return text
}

// suggestions joins those that differ only in the test that they name.
func suggestions(found []Finding) []string {
	var general, texts []string
	for _, f := range found {
		form := f.Suggestion
		if f.Symbol != "" {
			form = strings.Replace(form, " "+f.Symbol+" ", " each test ", 1)
		}
		switch i := slices.Index(general, form); {
		case form == "":
		case i < 0:
			general, texts = append(general, form), append(texts, f.Suggestion)
		case texts[i] != f.Suggestion:
			texts[i] = form
		}
	}
	return texts[:min(len(texts), maxSuggestions)]
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// Printable drops control characters, which a terminal would act on.
func Printable(text string) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, strings.ToValidUTF8(text, "\uFFFD")))
}
