package inert

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode"
)

// rules are the services' own, as their manuals give them. They share nothing with the package's.
var rules = map[string]*regexp.Regexp{
	"GitHub closes": regexp.MustCompile(`(?i)\b(close[sd]?|fix(e[sd])?|resolve[sd]?):?\s+(([\w.-]+(/[\w.-]+)?)?#\d+|gh-\d+|https?://\S+/(issues|pull)/\d+)`),
	"GitLab closes": regexp.MustCompile(`([Cc]los(e[sd]?|ing)|[Ff]ix(e[sd]|ing)?|[Rr]esolv(e[sd]?|ing)|[Ii]mplement(s|ed|ing)?):? +` +
		`((issues? +)?(([\w.-]+/)*[\w.-]*#\d+|GL-\d+|\[issue:\d+\]|https?://\S+/(issues|work_items)/\d+)|APP-\d+)`),
	"GitHub skips":   regexp.MustCompile(`(?i)\[(skip ci|ci skip|no ci|skip actions|actions skip)\]|skip-checks: ?true`),
	"GitLab skips":   regexp.MustCompile(`(?i)\[(ci[ _-]skip|skip[ _-]ci)\]`),
	"Travis skips":   regexp.MustCompile(`(?i)\[(skip travis([ -]?ci)?|travis([ -]?ci)? skip)\]`),
	"Azure skips":    regexp.MustCompile(`(?i)\[(skip (azp|azurepipelines|azpipelines)|(azp|azurepipelines|azpipelines) skip)\]|\*\*\*NO_CI\*\*\*`),
	"a quick action": regexp.MustCompile(`(?m)^/(close|merge|approve|assign|label)( |$)`),
	"a trailer":      regexp.MustCompile(`(?im)^[ \t]*(co-authored-by|signed-off-by|reviewed-by|changeset|agent|copy-of):`),
}

var commands = map[string]string{
	"Fixes #12":                                     "Fixes (ref) #12",
	"fix: #12, and CLOSES: owner/repo#1":            "fix: (ref) #12, and CLOSES: (ref) owner/repo#1",
	"Resolves https://github.com/team/app/issues/3": "Resolves (ref) https://github.com/team/app/issues/3",
	"Implementing issues group/sub/app#4, #5":       "Implementing (ref) issues group/sub/app#4, #5",
	"closed gh-7":                                   "closed (ref) gh-7",
	"Closes [issue:7]":                              "Closes (ref) [issue:7]",
	"Fixing APP-9":                                  "Fixing (ref) APP-9",
	"fixes\n#1":                                     "fixes (ref)\n#1",
	"fix fix#1":                                     "fix (ref) fix (ref)#1",
	"Tidy [skip ci] [CI SKIP] [no ci] [skip_ci]":    "Tidy (skip ci) (CI SKIP) (no ci) (skip_ci)",
	"[actions skip][skip azp][skip travis-ci]":      "(actions skip)(skip azp)(skip travis-ci)",
	"***NO_CI***":                                   "***NO CI***",
	"Tidy\n\n\nskip-checks:true":                    "Tidy\n\n\nskip checks:true",
	"Done\n/close\n/assign @ann":                    "Done\n`/close`\n`/assign` @ann",
	"Signed-off-by: Ann <ann@example.com>":          "> Signed-off-by: Ann <ann@example.com>",
	"x\n    Changeset: other.1":                     "x\n>     Changeset: other.1",
}

func obeyed(text string) string {
	for name, rule := range rules {
		if rule.MatchString(text) {
			return name
		}
	}
	return ""
}

func TestCommandsStayReadable(t *testing.T) {
	for text, want := range commands {
		if obeyed(text) == "" {
			t.Errorf("no service would obey %q", text)
		}
		if got := Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestOtherTextStaysAsItIs(t *testing.T) {
	for _, text := range []string{
		"Fix the parser, see #12", "fix: close the file", "Fix UTF-8 decoding and fix CVE-2024-1", "Use items[skip:] and a[skip_count] and [skip]",
		"/usr/bin/env is missing", "Note: the fixture#1 is slow", "Resolve 3 warnings", "Fix issues with 日本語", "- [x] **Done** in `a_b`\n\n<b>x</b> &amp; y",
	} {
		if got := Markdown(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestMarkupHidesNoKeyword(t *testing.T) {
	for text, want := range map[string]string{
		"**Fixes** [#1](https://example.com/1)": "**Fixes (ref)** [#1](https://example.com/1)",
		"Done\r/close\r\n":                      "Done\n`/close`\n",
		"Fi<!-- -->xes #1":                      "```\nFi<!-- -->xes #1\n```",
		"```\nx\n```\nF&#105;xes&nbsp;&#35;1":   "````\n```\nx\n```\nF&#105;xes&nbsp;&#35;1\n````",
		"<b>Closes</b> #1":                      "```\n<b>Closes</b> #1\n```",
	} {
		if got := Markdown(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func checkInert(t *testing.T, text string) {
	got := Text(text)
	if service := obeyed(got); service != "" {
		t.Fatalf("%q became %q, and %s", text, got, service)
	}
	if again := Text(got); again != got {
		t.Fatalf("%q became %q, and then %q", text, got, again)
	}
	words := func(text string) string {
		return strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) || unicode.IsDigit(r) {
				return r
			}
			return -1
		}, strings.ReplaceAll(text, "ref", ""))
	}
	if words(got) != words(text) {
		t.Fatalf("%q became %q, with other words", text, got)
	}
}

var pieces = strings.Split("fix|Fixes|closing|resolved|implements|issue|issues|:| | | |\n|\t|#|1|#1|a/b|gh-1|APP-1|UTF-8|https://h/a/b/issues/1|"+
	"[|]|(|)|skip|ci|no|-|_|travis|[skip ci]|[issue:1]|***|NO_CI|skip-checks|true|/|close|Signed-off-by|Changeset|`|>|---", "|")

func compose(choices []byte) string {
	var text strings.Builder
	for _, choice := range choices {
		text.WriteString(pieces[int(choice)%len(pieces)])
	}
	return text.String()
}

func TestNoMixOfPiecesIsObeyed(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for i := range 3000 {
		choices := make([]byte, 2+i%12)
		_, _ = random.Read(choices)
		checkInert(t, compose(choices))
	}
}

func FuzzText(f *testing.F) {
	for text := range commands {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkInert(t, text)
		checkInert(t, compose([]byte(text)))
	})
}
