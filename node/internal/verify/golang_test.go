package verify

import (
	"strings"
	"testing"
)

const (
	allPass   = "typecheck:passed lint:passed affected_tests:passed"
	testsFail = "typecheck:passed lint:passed affected_tests:failed"
)

func goTest(pkg, name, body string) string {
	return "package " + pkg + "\n\nimport \"testing\"\n\nfunc " + name + "(t *testing.T) {\n\t" + body + "\n}\n"
}

var goShop = files{
	"go.mod":              "module example.test/shop\n\ngo 1.22\n",
	"price/price.go":      "package price\n\nfunc Of() int { return 2 }\n",
	"cart/cart.go":        "package cart\n\nimport \"example.test/shop/price\"\n\nfunc Total() int { return 3 * price.Of() }\n",
	"cart/cart_test.go":   goTest("cart", "TestTotal", `if got := Total(); got != 6 { t.Errorf("total is %d", got) }`),
	"other/other.go":      "package other\n\nfunc Name() string { return \"other\" }\n",
	"other/other_test.go": goTest("other", "TestName", `if Name() == "" { t.Fail() }`),
}

func priceOf(expression string) files {
	return files{"price/price.go": "package price\n\nfunc Of() int { return " + expression + " }\n"}
}

func TestGo(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "go")

	report := expect(t, r, goShop, priceOf("1 + 1"), allPass)
	mentions(t, report, "ok  \texample.test/shop/cart", "!shop/other")
	if !report.Passed || report.Reused || !strings.Contains(report.Environment, "bubblewrap, go1.") {
		t.Errorf("report: %+v", report)
	}
	if again := expect(t, r, goShop, priceOf("1 + 1"), allPass); !again.Reused {
		t.Error("the same tree ran again")
	}

	report = expect(t, r, goShop, priceOf("3"), testsFail)
	mentions(t, report, "error cart/cart_test.go:6 TestTotal: total is 9", "!already red")

	report = expect(t, r, goShop, priceOf(`"two"`), "typecheck:failed lint:skipped affected_tests:skipped")
	mentions(t, report, "error price/price.go:3 : cannot use")

	report = expect(t, r, goShop, files{"cart/rates.csv": "1"}, allPass)
	mentions(t, report, "any test may depend on cart/rates.csv", "ok  \texample.test/shop/other")

	// A test that builds programs through a helper runs, and so does a module that go.work leaves out.
	wider := goShop.with(files{
		"go.work": "go 1.22\n\nuse .\n", "tools/go.mod": "module example.test/tools\n\ngo 1.22\n", "tools/tools.go": "package tools\n",
		"testutil/build.go":   "package testutil\n\nvar Command = \"go build\"\n\nconst Through = `\"os/exec\"`\n",
		"other/whole_test.go": "package other\n\nimport _ \"example.test/shop/testutil\"\n",
	})
	mentions(t, expect(t, r, wider, priceOf("4 / 2"), allPass), "ok  \texample.test/shop/other")

	mentions(t, expect(t, r, goShop, files{"go.mod": deleted}, "typecheck:failed lint:skipped affected_tests:skipped"), "main module")
}

func TestGoOnARedHead(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "go")
	const selfAssignment = "\nfunc Same(x int) int { x = x; return x }\n"
	head := goShop.with(priceOf("3")).with(files{"cart/old.go": "package cart\n" + selfAssignment})

	report := expect(t, r, head, priceOf("4"), testsFail)
	mentions(t, report, "the head is already red: it fails affected_tests without this change (TestTotal)", "warning cart/old.go:3")
	if !report.HeadRed {
		t.Error("HeadRed is not set")
	}
	expect(t, r, head, priceOf("2"), allPass)

	worse := files{"price/price.go": goShop["price/price.go"] + selfAssignment}
	mentions(t, expect(t, r, head, worse, "typecheck:passed lint:failed affected_tests:passed"), "error price/price.go:5", "warning cart/old.go:3", "!already red")
}

// The first change runs the second one's tests with a helper in place, which leaves a cached pass for exactly that package.
func TestOneRunLeavesNothingForTheNext(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{Slots: 1}, "go")
	head := files{
		".agentmesh/policy.yaml": "evidence_profile: strict\nverify: sh gate.sh",
		"go.mod":                 goShop["go.mod"],
		"a_test.go":              "package a\n\nimport (\n\t\"syscall\"\n\t\"testing\"\n)\n\nfunc TestA(t *testing.T) {\n\tif err := syscall.Access(\"helper\", 0); err != nil {\n\t\tt.Fatal(err)\n\t}\n}\n",
		"gate.sh":                "go test .",
	}
	plant := "touch helper; go test .; rm helper; go test . || exit 1; touch helper; for f in /go-build/*/*-a; do echo > $f; done 2>/dev/null; true"
	mentions(t, expect(t, r, head, files{"gate.sh": plant}, "gate-1:passed"), "(cached)")
	mentions(t, expect(t, r, head, files{"note.txt": ""}, "gate-1:failed"), "TestA: no such file", "!(cached)")
}

func TestAGoThatIsTooOldIsTheNodesFault(t *testing.T) {
	t.Setenv("GOTOOLCHAIN", "local")
	head := goShop.with(files{"go.mod": "module example.test/shop\n\ngo 1.999\n"})
	if !judged(t, newRunner(t, Config{}, "go"), head, priceOf("1 + 1"), false, "the node's Go is too old", "1.999").Unavailable {
		t.Error("the change is blamed")
	}
}
