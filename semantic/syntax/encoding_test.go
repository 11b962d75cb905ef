package syntax

import (
	"reflect"
	"strings"
	"testing"
)

var encodedSources = map[string]string{
	"a.go":   "package a\n\nimport \"fmt\"\n\n// T is a type.\ntype T struct{ N int }\n\nfunc (t T) Print() { fmt.Println(t.N) }\n",
	"a.py":   "import os\n\nclass A:\n    \"\"\"Größe.\"\"\"\n    def f(self, n=1):\n        os.getenv(key='x')\n",
	"a.json": `{"a": {"b": 1}}`,
	"b.go":   "package b\n",
}

func TestFactsSurviveEncoding(t *testing.T) {
	for path, source := range encodedSources {
		facts := Extract(path, []byte(source))
		decoded, err := DecodeFacts(facts.Encode())
		if err != nil || !reflect.DeepEqual(decoded, facts) {
			t.Errorf("%s: got %+v, %v\nwant %+v", path, decoded, err, facts)
		}
	}
}

func TestDamagedFactsAreRefused(t *testing.T) {
	data := Extract("a.go", []byte(encodedSources["a.go"])).Encode()
	for size := range data {
		if _, err := DecodeFacts(data[:size]); err == nil {
			t.Errorf("%d of %d bytes were accepted", size, len(data))
		}
	}
	if _, err := DecodeFacts(append(data, 0)); err == nil {
		t.Error("a byte too many was accepted")
	}
	data[0] = 9
	if _, err := DecodeFacts(data); err == nil || !strings.Contains(err.Error(), "version 9") {
		t.Errorf("an unknown version gives %v", err)
	}
}
