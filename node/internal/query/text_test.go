package query

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

type textRequest = agentmeshv1.SearchTextRequest

func grep(t *testing.T, v View, req *textRequest) (*agentmeshv1.SearchTextResponse, []string) {
	t.Helper()
	response, err := SearchText(t.Context(), v, req)
	check(t, err)
	wantSendable(t, response)
	var places []string
	for _, match := range response.Matches {
		places = append(places, fmt.Sprintf("%s:%d", match.Path, match.Line))
	}
	return response, places
}

func TestSearchText(t *testing.T) {
	tree, err := gitobj.MemoryTree(shopWith(map[string]string{
		"windows.txt":       "\ufeffone\r\ntwo\r\n",
		"le.txt":            "\xff\xfe\n\x00c\x00a\x00f\x00\xe9\x00",
		"be.txt":            "\xfe\xff\x00c\x00a\x00f\x00\xe9",
		"logo.png":          "\x00two",
		"app/[id]/page.txt": "two",
	})).With([]gitobj.Put{{Path: "library", Entry: gitobj.Entry{Mode: gitobj.ModeSubmodule, Hash: gitobj.Hash{1}}}})
	check(t, err)
	v, err := viewOf(tree)
	check(t, err)
	for _, c := range []struct {
		request *textRequest
		want    []string
	}{
		{&textRequest{Pattern: "Total("}, []string{"cart/cart.go:11", "price/price.go:6"}},
		{&textRequest{Pattern: "total("}, nil},
		{&textRequest{Pattern: "café"}, []string{"be.txt:1", "le.txt:2"}},
		{&textRequest{Pattern: "TOTAL(items", IgnoreCase: true}, []string{"price/price.go:6"}},
		{&textRequest{Pattern: `^(one|three)$`, Regex: true}, []string{"notes.txt:1", "notes.txt:3", "windows.txt:1"}},
		{&textRequest{Pattern: `one\s+two`, Regex: true}, nil},
		{&textRequest{Pattern: "two"}, []string{"app/[id]/page.txt:1", "notes.txt:2", "windows.txt:2"}},
		{&textRequest{Pattern: "two", Paths: []string{"app/[id]"}}, []string{"app/[id]/page.txt:1"}},
		{&textRequest{Pattern: "package", Paths: []string{"./cart/", "!*_test.go"}}, []string{"cart/cart.go:1"}},
		{&textRequest{Pattern: "package", Paths: []string{"**/p*.go"}}, []string{"price/price.go:1"}},
	} {
		_, places := grep(t, v, c.request)
		wantEqual(t, c.request.String(), places, c.want...)
	}
}

func TestMatchDetails(t *testing.T) {
	v := newView(t, shopWith(map[string]string{"min.txt": strings.Repeat("é", 5000) + "needle\xff" + strings.Repeat("é", 5000)}))
	response, _ := grep(t, v, &textRequest{Pattern: "money.Round", ContextLines: 2})
	match := response.Matches[0]
	wantEqual(t, "before", match.Before, "", "// tax rounds the levy on an amount.")
	wantEqual(t, "after", match.After)
	if match.Symbol != "tax" || match.Column != 35 {
		t.Errorf("the match is %v", match)
	}
	response, _ = grep(t, v, &textRequest{Pattern: "needle"})
	if text := response.Matches[0].Text; !strings.Contains(text, "éneedle\ufffdé") || len(text) > 500 {
		t.Errorf("a long line reads %q", text)
	}
}

func TestSearchTextLimits(t *testing.T) {
	v := newView(t, map[string]string{"a.txt": strings.Repeat(strings.Repeat("x", 300)+"\n", 1000)})
	for limit, truncated := range map[uint32]bool{999: true, 1000: false} {
		if response, places := grep(t, v, &textRequest{Pattern: "x", Limit: limit}); len(places) != int(limit) || response.Truncated != truncated {
			t.Errorf("limit %d: %d matches, truncated %v", limit, len(places), response.Truncated)
		}
	}
	if response, _ := grep(t, v, &textRequest{Pattern: "x", Limit: 1000, ContextLines: 20}); !response.Truncated {
		t.Error("12 MB of matches were not truncated")
	}
	for text, request := range map[string]*textRequest{
		"empty":            {},
		"missing closing":  {Pattern: "(", Regex: true},
		"line break":       {Pattern: "a\nb"},
		"at most 4096":     {Pattern: strings.Repeat("a", 5000)},
		"at most 10000":    {Pattern: "a", Limit: 10_001},
		"not a valid glob": {Pattern: "a", Paths: []string{"[a"}},
		"a glob can have":  {Pattern: "a", Paths: []string{strings.Repeat("*", 5000)}},
		"alternatives":     {Pattern: "a", Paths: []string{strings.Repeat("{,}", 60) + "x"}},
		"outside":          {Pattern: "a", Paths: []string{"../a"}},
	} {
		_, err := SearchText(t.Context(), v, request)
		wantRefusal(t, err, fault.Invalid, text)
	}
	_, err := SearchText(t.Context(), v, &textRequest{Pattern: "x", Paths: []string{"b.txt"}})
	wantRefusal(t, err, fault.NotFound, "no file or folder")
}

func FuzzLinePatternAgreesWithRegexp(f *testing.F) {
	f.Add(`kel+vin`, "a\n\u212aELVIN\n", true)
	f.Add(`^$`, "a\r\n\r\n\nb", false)
	f.Add(`a\nb|(cd)+e?`, "a\nb\ncdcd", false)
	f.Add(`x(?i:Yz)`, "xyZ\nXYz", false)
	f.Fuzz(func(t *testing.T, expression, text string, ignoreCase bool) {
		pattern, err := compilePattern(&textRequest{Pattern: expression, Regex: true, IgnoreCase: ignoreCase})
		if err != nil {
			return
		}
		if ignoreCase {
			expression = "(?i)" + expression
		}
		re := regexp.MustCompile(expression)
		var got, want []int
		for line := range pattern.lines(t.Context(), []byte(text)) {
			got = append(got, line.number)
		}
		number := 0
		for line := range strings.Lines(text) {
			if number++; re.MatchString(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")) {
				want = append(want, number)
			}
		}
		wantEqual(t, "lines", got, want...)
	})
}
