package search

import (
	"regexp"
	"strings"
)

// A longer task is read at both ends: it starts with what is wrong, and a pasted log ends with it.
const (
	taskHeadBytes = 48 << 10
	taskTailBytes = 16 << 10
)

// maxQuestionWords is how many words, other than stop words, a question has at most. More make a task.
const maxQuestionWords = 16

// role is what a line does in a task.
type role int

const (
	titleLine role = iota
	proseLine
	codeLine
	traceLine // a frame of a stack trace, or the source that is printed under it
)

// emphasis is how much a word counts, by the role of its line.
var emphasis = [...]float32{titleLine: 3, proseLine: 1, codeLine: 0.7, traceLine: 0.25}

type taskLine struct {
	text string
	role role
}

// task is a pasted issue or assignment: prose, code and stack traces.
type task struct {
	lines  []taskLine
	places []place
}

var (
	// An issue's template leaves its instructions in comments.
	htmlComment = regexp.MustCompile(`(?s)<!--.*?-->`)
	// A terminal's colours come along with what is copied from a log.
	colourCode = regexp.MustCompile("\x1b\\[[0-9;]*m")
	webAddress = regexp.MustCompile(`https?://\S+`)
)

func readTask(text string) task {
	if len(text) > taskHeadBytes+taskTailBytes {
		text = text[:taskHeadBytes] + "\n" + text[len(text)-taskTailBytes:]
	}
	text = htmlComment.ReplaceAllString(colourCode.ReplaceAllString(strings.ToValidUTF8(text, " "), ""), "")
	var t task
	var previous taskLine
	fenced := false
	for raw := range strings.Lines(text) {
		line := taskLine{text: strings.TrimSpace(raw), role: proseLine}
		if strings.HasPrefix(line.text, "```") && strings.Count(line.text, "```") == 1 {
			fenced, previous = !fenced, taskLine{}
			continue
		}
		if line.text == "" {
			continue
		}
		places := placesIn(line.text, previous.text)
		indented := raw[0] == ' ' || raw[0] == '\t'
		frame := isFrame(line.text, places)
		for i := range places {
			places[i].inTrace = frame
		}
		switch {
		case frame, previous.role == traceLine && (indented || line.text[0] == '-'):
			line.role = traceLine
		case fenced || indented || strings.HasPrefix(line.text, ">>>"):
			line.role = codeLine
		case len(t.lines) == 0:
			line.role = titleLine
		}
		previous = line
		line.text = webAddress.ReplaceAllString(line.text, " ")
		t.lines, t.places = append(t.lines, line), append(t.places, places...)
	}
	return t
}

// isQuestion reports whether the text is too little to be read as a task.
func (t task) isQuestion() bool {
	for _, p := range t.places {
		if p.line > 0 {
			return false
		}
	}
	return t.countWords(func(taskLine) bool { return true }) <= maxQuestionWords
}

// isBareTrace reports whether the text says little besides its frames and error messages.
func (t task) isBareTrace() bool {
	return t.countWords(func(line taskLine) bool { return line.role != traceLine && !errorLine.MatchString(line.text) }) <= maxQuestionWords
}

func (t task) countWords(in func(taskLine) bool) (count int) {
	for _, line := range t.lines {
		if !in(line) {
			continue
		}
		for word := range words(line.text) {
			if !isStopWord(word) {
				count++
			}
		}
	}
	return count
}

func (t task) title() string {
	if len(t.lines) == 0 || t.lines[0].role != titleLine {
		return ""
	}
	return t.lines[0].text
}
