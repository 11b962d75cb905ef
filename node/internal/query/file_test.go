package query

import (
	"fmt"
	"strings"
	"testing"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

func TestOutline(t *testing.T) {
	v := newView(t, shop)
	response, err := Outline(v, &agentmeshv1.OutlineRequest{Path: "./cart/cart.go"})
	check(t, err)
	var lines []string
	for _, s := range response.Symbols {
		lines = append(lines, fmt.Sprintf("%d-%d %s %s", s.Line, s.EndLine, s.Kind, s.QualifiedName))
	}
	wantEqual(t, "outline", lines, "5-8 struct Cart", "7-7 field Cart.items", "10-11 function Cart.Checkout")

	_, err = Outline(v, &agentmeshv1.OutlineRequest{Path: "cart"})
	wantRefusal(t, err, fault.Invalid, "is a folder")
	_, err = Outline(v, &agentmeshv1.OutlineRequest{Path: "cart.go"})
	wantRefusal(t, err, fault.NotFound, "no file")
}

func TestReadLines(t *testing.T) {
	long := strings.Repeat("x", 2<<20) + "\n"
	v := newView(t, shopWith(map[string]string{"empty": "", "crlf": "a\r\nb\r\n", "long": long + long, "longer": "x" + long[:len(long)-1] + long}))
	read := func(path string, first, last uint32) (*agentmeshv1.ReadLinesResponse, error) {
		return ReadLines(v, &agentmeshv1.ReadLinesRequest{Path: path, FirstLine: first, LastLine: last})
	}
	for _, c := range []struct {
		path        string
		first, last uint32
		want        string
	}{
		{"notes.txt", 0, 0, `1-3 of 3 false "one\ntwo\nthree"`},
		{"notes.txt", 2, 2, `2-2 of 3 false "two\n"`},
		{"notes.txt", 3, 99, `3-3 of 3 false "three"`},
		{"crlf", 2, 0, `2-2 of 2 false "b\r\n"`},
		{"empty", 0, 0, `1-0 of 0 false ""`},
		{"long", 0, 0, `1-1 of 2 true "xxxxxxxxxxxxxxxxxxxx"`},
	} {
		r, err := read(c.path, c.first, c.last)
		check(t, err)
		if got := fmt.Sprintf("%d-%d of %d %v %.20q", r.FirstLine, r.LastLine, r.TotalLines, r.Truncated, r.Content); got != c.want {
			t.Errorf("%s %d-%d: got %s, want %s", c.path, c.first, c.last, got, c.want)
		}
	}
	_, err := read("notes.txt", 4, 0)
	wantRefusal(t, err, fault.Invalid, "ends at line 3")
	_, err = read("notes.txt", 3, 2)
	wantRefusal(t, err, fault.Invalid, "before it starts")
	_, err = read("longer", 1, 1)
	wantRefusal(t, err, fault.Limit, "read the whole file")
}
