// Package inert rewrites an agent's text so that no forge or CI service takes it for a command. People can still
// read it, and references still link. Text that commands nothing stays as it is, so a second rewrite changes nothing.
package inert

import (
	"html"
	"regexp"
	"strings"
)

const (
	// gap is white space, and the Markdown that a renderer drops.
	gap = "[\\s\\pZ:*_~`\\[<(\\\\]+"
	// maxReference is longer than any forge's path to an issue. It keeps the time in proportion to the text.
	maxReference = 600
	// service names what a marker skips, as in [skip azp] or [travis ci skip].
	service = `[a-z][a-z0-9]+(?:(?:\s+|-)[a-z][a-z0-9]+){0,2}`
)

var (
	// keyword covers GitHub, GitLab, Gitea and Bitbucket. Some look for no start of a word.
	keyword = regexp.MustCompile(`(?i)(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed|ing)?)`)
	leadIn  = regexp.MustCompile(`^` + gap + `((?i:issues?|bug|ticket|work_item)` + gap + `)?`)
	// reference is the start of #12, owner/repo#12, GH-12, a tracker's KEY-12, or a URL.
	reference = regexp.MustCompile(`^(?:[\w./-]*#\d|(?i:g[hl])-\d|[A-Z][A-Z0-9_]+-\d|(?i:https?://|www\.))`)
	// number is a reference only after a noun, as in "issue 12" or GitLab's [issue:group/app/12].
	number = regexp.MustCompile(`^[\w./-]*\d`)
	// standard has the form of a tracker's key, and is far more often the subject of a fix.
	standard = regexp.MustCompile(`^(?:UTF|SHA|AES|ISO|RFC|PEP|CVE)-[\d-]+(?:$|[^\w./#-]|\.(?:\s|$))`)

	skipMarker = regexp.MustCompile(`(?i)\[(\s*(?:(?:skip|no)[^\w\[\]]*_?ci|ci[^\w\[\]]*_?skip|skip(?:\s+|-)` + service + `|` + service + `(?:\s+|-)skip)\s*)\]`)
	noCI       = regexp.MustCompile(`(?i)(\*\*\*no)_(ci)`)
	skipChecks = regexp.MustCompile(`(?i)(skip)-(checks\s*:)`)

	// trailer is a line that would pass for one of ours or for a person's word, or would end the message for git.
	trailer = regexp.MustCompile(`(?im)^([ \t]*(?:agent|intent|changeset|pushed-commit|merged-within|copy-of|[\w-]+-by|on-behalf-of|change-id|release-as)[ \t]*:|---|# -+ >8)`)
	// slashCommand is a GitLab quick action, or the like of a bot.
	slashCommand = regexp.MustCompile(`(?m)^([ \t]*)(/[A-Za-z][\w-]*)([ \t]|$)`)
)

// Phrase is for text inside a line of ours, such as a name or a trailer's value.
func Phrase(text string) string {
	text = skipMarker.ReplaceAllString(text, "($1)")
	text = noCI.ReplaceAllString(text, "$1 $2")
	text = skipChecks.ReplaceAllString(text, "$1 $2")
	return keepIssuesOpen(text)
}

// keepIssuesOpen parts each closing keyword from its reference.
func keepIssuesOpen(text string) string {
	var done strings.Builder
	copied := 0
	for _, match := range keyword.FindAllStringIndex(text, -1) {
		if end := match[1]; refers(text[end:]) {
			if text[end] == ':' {
				end++
			}
			done.WriteString(text[copied:end] + " (ref)")
			copied = end
		}
	}
	return done.String() + text[copied:]
}

// refers reports that what follows a keyword names an issue.
func refers(rest string) bool {
	lead := leadIn.FindStringSubmatch(rest)
	if lead == nil {
		return strings.HasPrefix(rest, "#")
	}
	rest = rest[len(lead[0]):]
	rest = rest[:min(len(rest), maxReference)]
	return reference.MatchString(rest) && !standard.MatchString(rest) || lead[1] != "" && number.MatchString(rest)
}

// Text is for whole lines, such as a commit's message or a pull request's title.
func Text(text string) string {
	return trailer.ReplaceAllString(slashCommand.ReplaceAllString(Phrase(text), "$1`$2`$3"), "> $1")
}

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// markup is what a renderer may drop from inside a word: tags, comments, links' targets and emphasis.
	markup    = regexp.MustCompile(`(?s)<!--.*?-->|</?[A-Za-z][A-Za-z0-9-]*(?:\s[^<>]*)?/?>|\]\([^()]*\)|[*_~\\\[]`)
	backticks = regexp.MustCompile("`+")
)

// Markdown is for text that is read once it is rendered. If markup would put a closing keyword together again, all of it is quoted as code.
func Markdown(text string) string {
	text = Text(lineEnds.Replace(text))
	if rendered := html.UnescapeString(markup.ReplaceAllString(text, "")); keepIssuesOpen(rendered) == rendered {
		return text
	}
	longest := 2
	for _, run := range backticks.FindAllString(text, -1) {
		longest = max(longest, len(run))
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "\n" + text + "\n" + fence
}
