package search

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// story is a task's prose. It fits depot/report.py, so that any other answer is owed to what a case adds.
const story = `Monthly summary looks wrong

Since last week the monthly summary of our warehouse shows strange totals, and the printed
columns overlap whenever somebody exports quarterly figures overnight for several customers.
`

var depot = map[string]string{
	"depot/report.py": `def monthly_summary(rows):
    """Print the totals of the warehouse in columns."""
    return rows
`,
	"depot/stock.py": `class Shelf:
    def __init__(self, width):
        self.width = width

    def take(self, n):
        return n

class Crate:
    def take(self, n):
        if n < 0:
            raise ValueError("there is not enough of %s in it to go on" % n)
        return n

def restock_all(shelves):
    return _plan(shelves)

def _plan(shelves):
    return shelves

def idle():
    pass
`,
	"other/stock.py":       "def take(n):\n    return n\n",
	"tests/test_report.py": "def test_monthly_summary_looks_wrong():\n    '''" + story + "'''\n",
	"CHANGES.md":           "# Monthly summary\n\n" + story,
	"go.mod":               "module m\n",
	"srv/pool.go":          "package srv\n\ntype Pool struct{}\n\nfunc (p *Pool) Get() {\n}\n\nfunc (p *Pool) Put() {\n}\n",
	"web/cart.js":          "function add() {\n}\n\nfunction drop() {\n}\n",
	"src/org/Till.java":    "class Till {\n  void open() {\n  }\n  void shut() {\n  }\n}\n",
	"src/gate.rs":          "fn lift() {\n}\n\nfn lower() {\n}\n",
}

func TestTasks(t *testing.T) {
	tr := newTree(t, depot)
	const summary, crateTake = "depot/report.py::monthly_summary", "depot/stock.py::Crate.take"
	if got := tr.search(story, 1); !slices.Equal(got, []string{summary}) {
		t.Errorf("the prose gave %q, want the code before its test and its changelog", got)
	}
	for _, c := range []struct{ why, added, want string }{
		{"Python's frame", "Traceback (most recent call last):\n  File \"/opt/lib/depot/stock.py\", line 11, in take\n    raise X\n", crateTake},
		{"a frame from Windows", "  File \"C:\\Users\\A B\\depot\\stock.py\", line 6, in take\r\n", "depot/stock.py::Shelf.take"},
		{"a frame from another version", "  File \"depot/stock.py\", line 2, in idle\n", "depot/stock.py::idle"},
		{"IPython's frame", "~/env/depot/stock.py in idle(self)\n---> 90 pass\n", "depot/stock.py::idle"},
		{"pytest's frame, in colour", "\x1b[1mdepot/stock.py\x1b[0m:21: in idle\n", "depot/stock.py::idle"},
		{"Go's frame", "m/srv.(*Pool).Put(0xc000010000)\n\t/build/srv/pool.go:5 +0x1d\n", "srv/pool.go::Pool.Put"},
		{"Node's frame", "    at Object.drop (file:///app/web/cart.js:1:9)\n", "web/cart.js::drop"},
		{"Java's frame", "\tat org.Till.shut(Till.java:2)\n", "src/org/Till.java::Till.shut"},
		{"Rust's panic", "thread 'main' panicked at src/gate.rs:5:1:\n", "src/gate.rs::lower"},
		{"a link", "See https://example.com/acme/blob/main/web/cart.js#L4\n", "web/cart.js::drop"},
		{"a line in a sentence", "Perhaps line 21 of depot/stock.py is at fault.\n", "depot/stock.py::idle"},
		{"an error's message", "ValueError: there is not enough of 3 in it to go on\n", crateTake},
		{"a method with its class", "It starts in `Crate.take()`.\n", crateTake},
	} {
		if got := tr.search(story+c.added, 2); !slices.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %s", c.why, got, c.want)
		}
	}
	for _, c := range []struct{ why, added, unwanted string }{
		{"a library's file of the same name", "  File \"/usr/lib/vendor/stock.py\", line 21, in idle\n", "depot/stock.py::idle"},
		{"a template's comment", "<!-- Say which\n`Crate.take()` you ran. -->\n", crateTake},
	} {
		if got := tr.search(story+c.added, 2); slices.Contains(got, c.unwanted) {
			t.Errorf("%s: got %q", c.why, got)
		}
	}
}

func wantBefore(t *testing.T, got []string, first, second string) {
	t.Helper()
	if a, b := slices.Index(got, first), slices.Index(got, second); a < 0 || b >= 0 && b < a {
		t.Errorf("got %q, want %s before %s", got, first, second)
	}
}

func TestTheCallThatFailedComesFirst(t *testing.T) {
	tr := newTree(t, map[string]string{
		"a/m.py": "def aa():\n    pass\n\ndef zz():\n    pass\n",
		"a/m.js": "function aa() {\n}\n\nfunction zz() {\n}\n",
	})
	wantBefore(t, tr.search("  File \"a/m.py\", line 2, in aa\n  File \"a/m.py\", line 5, in zz\n", 5), "a/m.py::zz", "a/m.py::aa")
	wantBefore(t, tr.search("  at zz (a/m.js:5:1)\n  at aa (a/m.js:2:1)\n", 5), "a/m.js::zz", "a/m.js::aa")
}

func TestTheCallThatFailedBeatsCallersWithMoreOfTheWords(t *testing.T) {
	tr := newTree(t, map[string]string{
		"p/loop.py": `def run(job):
    """Raise a TypeError for str instances, as only int is supported."""
    return step(job)

def step(job):
    """Choose between the supported str or int instances, or raise a TypeError."""
    return job.stop(job)
`,
		"p/stop.py": "class Limit:\n    def __call__(self, job):\n        return job.n >= self.most\n",
	})
	got := tr.search(`Traceback (most recent call last):
  File "/v/p/loop.py", line 30, in run
  File "/v/p/loop.py", line 70, in step
  File "/v/p/stop.py", line 91, in __call__
  File "/usr/lib/numbers.py", line 5, in compare
TypeError: '>=' not supported between instances of 'int' and 'str'
`, 5)
	if len(got) == 0 || got[0] != "p/stop.py::Limit.__call__" {
		t.Errorf("got %q", got)
	}
}

func TestATaskReachesWhatItsNamesLeadTo(t *testing.T) {
	tr := newTree(t, depot)
	wantBefore(t, tr.search("restock_all() hangs\n"+story, 10), "depot/stock.py::_plan", "depot/stock.py::idle")
	wantBefore(t, tr.search("Shelf(3) hangs\n"+story, 10), "depot/stock.py::Shelf.__init__", "depot/stock.py::Shelf.take")
}

func TestATaskThatStartsWithAPlaceIsNoLookup(t *testing.T) {
	got := newTree(t, depot).search("web/cart.js:4: drop is odd\n"+story, 5)
	if !slices.Contains(got, "web/cart.js::drop") || !slices.Contains(got, "depot/report.py::monthly_summary") {
		t.Errorf("got %q, want the place and what the words fit", got)
	}
}

func TestALongTaskIsReadAtBothEnds(t *testing.T) {
	var log strings.Builder
	for i := 0; log.Len() < 1<<20; i++ {
		fmt.Fprintf(&log, "worker%d finished job_%d in shard/%d.py\n", i, i, i)
	}
	got := newTree(t, depot).search(story+log.String()+"  File \"depot/stock.py\", line 21, in idle\n", 2)
	if slices.Sort(got); !slices.Equal(got, []string{"depot/report.py::monthly_summary", "depot/stock.py::idle"}) {
		t.Errorf("got %q, want what its first and its last lines point at", got)
	}
}

func TestCodeComesBeforeItsChangelogAndItsTests(t *testing.T) {
	texts := map[string]string{
		"History.md":   "# 2.1.0\n\n* The etag is now computed lazily\n\n# 2.0.0\n\n* Compute the etag of empty bodies\n\n# Installing\n\nUnpack the tarball.\n",
		"lib/tags.js":  "function makeETag(body) {\n  return hash(body)\n}\n",
		"lib/reply.js": "function cookie(name, value, options) {\n  if (options.signed) value = seal(value)\n  return append(name, value)\n}\n",
		"cli/errors.py": `def _list_near(words):
    return "Did you mean {}?".format(words)

def mean(values):
    return sum(values) / len(values)
`,
		"tests/test_cli.py": "def test_suggestions_mean_well():\n    assert 'Did you mean' in suggestions('pus')\n",
	}
	var cases strings.Builder
	for i := range 2 * rerankDepth {
		fmt.Fprintf(&cases, "  it('should set signed cookies %d', function () { signed(cookies).set() })\n", i)
	}
	texts["test/signed.cookies.js"] = "describe('signed cookies', function () {\n" + cases.String() + "})\n"
	for i := range 300 {
		texts[fmt.Sprintf("lib/f%d.js", i)] = "function other() {}\n"
	}
	tr := newTree(t, texts)
	for question, want := range map[string]string{
		"how is the etag computed":             "lib/tags.js::makeETag",
		"where are signed cookies set":         "lib/reply.js::cookie",
		"did you mean suggestions":             "cli/errors.py::_list_near",
		"changelog of the computed etag":       "History.md::",
		"tests of signed cookies":              "test/signed.cookies.js::",
		"installing: unpack the other tarball": "History.md::Installing",
	} {
		if got := tr.search(question, 1); len(got) == 0 || !strings.HasPrefix(got[0], want) {
			t.Errorf("%q gave %q, want %s", question, got, want)
		}
	}
}

func FuzzTask(f *testing.F) {
	for _, seed := range []string{"  File \"depot/stock.py\", line 11, in take", "```\nat a (web/cart.js:99999999:1)", "<!-- `a.b` \xff", "Error: a b c d\n-"} {
		f.Add(seed)
	}
	tr := newTree(f, depot)
	f.Fuzz(func(t *testing.T, text string) {
		got := tr.search(text+"\n"+story, 5)
		if len(got) > 5 || len(slices.Compact(slices.Sorted(slices.Values(got)))) != len(got) {
			t.Errorf("%q gave %q, want at most five different symbols", text, got)
		}
	})
}
