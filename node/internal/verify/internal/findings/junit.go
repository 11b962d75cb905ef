package findings

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"regexp"
	"strings"

	"golang.org/x/net/html/charset"
)

type junitCase struct {
	Name     string         `xml:"name,attr"`
	Class    string         `xml:"classname,attr"`
	File     string         `xml:"file,attr"`
	Line     string         `xml:"line,attr"`
	Failures []junitProblem `xml:"failure"`
	Errors   []junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

var anyFrame = regexp.MustCompile(`([^\s('"]+\.\w+):(\d+)`)

// JUnit reads the failed tests of a JUnit XML report, as far as it is well formed.
func (s Source) JUnit(report []byte) []Finding {
	decoder := xml.NewDecoder(bytes.NewReader(report))
	decoder.CharsetReader = charset.NewReaderLabel
	var found []Finding
	for len(found) < MaxPerFormat {
		token, err := decoder.Token()
		if err != nil {
			break
		}
		var test junitCase
		start, ok := token.(xml.StartElement)
		if !ok || start.Name.Local != "testcase" || decoder.DecodeElement(&test, &start) != nil {
			continue
		}
		for _, problem := range append(test.Failures, test.Errors...) {
			trace := strings.Split(strings.TrimSpace(problem.Text), "\n")
			f := Finding{Symbol: test.Name, Message: cmp.Or(problem.Message, trace[0], "the test failed")}
			if !s.placeInJVMTrace(&f, trace) && !s.placeAtFirst(&f, trace, anyFrame) && !s.place(&f, test.File, test.Line, "") {
				s.place(&f, strings.ReplaceAll(test.Class, ".", "/")+".java", "0", "")
			}
			found = append(found, f)
		}
	}
	return Merge(nil, found)
}
