package verify

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/policy"
)

// sample is a healthy project with no policy, in which one file gives a number that a check expects to be 1.
type sample struct {
	tool           string
	files          files
	file, template string
}

func (s sample) giving(value string) files { return files{s.file: fmt.Sprintf(s.template, value)} }

func pythonSample(more files) sample {
	return sample{"pytest", pythonShop.with(more), "shop/cart.py", "def value():\n    return %s\n"}
}

func scripted(scripts string) string {
	return `{"name": "shop", "type": "module", "scripts": {` + scripts + `}}`
}

const checkRate = "import { rate } from './rate.js'\nprocess.exit(rate === 1 ? 0 : 1)\n"

var samples = map[string]sample{
	"a Go workspace with a vendor folder": {"go", files{
		"go.work": "go 1.22\n\nuse ./till\n", "till/go.mod": "module example.test/till\n\ngo 1.22\n\nrequire example.test/private v1.0.0\n",
		"till/till_test.go":                  goTest("till", "TestRate", "if Rate != 1 { t.Fail() }"),
		"vendor/modules.txt":                 "## workspace\n# example.test/private v1.0.0\n## explicit; go 1.22\nexample.test/private\n",
		"vendor/example.test/private/one.go": "package private\n\nconst One = 1\n",
	}, "till/till.go", "package till\n\nimport \"example.test/private\"\n\nconst Rate = private.One * (%s)\n"},
	"a check in posttest": {"npm", files{"package.json": scripted(`"test": "true", "posttest": "node check.js"`), "check.js": checkRate},
		"rate.js", "export const rate = %s\n"},
	"a test that reaches code through a file of another kind": {"npm", files{
		"package.json": scripted(`"test": "node --test"`), "till.widget": checkRate,
		"till.test.js": "import fs from 'node:fs'\nfs.copyFileSync('till.widget', 'compiled.js')\nawait import('./compiled.js')\n",
	}, "rate.js", "export const rate = %s\n"},
	"a program of another member": {"npm", files{
		"package.json":      `{"workspaces": ["till", "shop"], "scripts": {"test": "npm test --workspaces --if-present"}}`,
		"till/package.json": `{"name": "till", "version": "1.0.0", "type": "module", "bin": {"till": "main.js"}}`, "till/main.js": "#!/usr/bin/env node\n" + checkRate,
		"shop/package.json": `{"name": "shop", "dependencies": {"till": "*"}, "scripts": {"test": "till"}}`,
	}, "till/rate.js", "export const rate = %s\n"},
	"only a build script": {"npm", files{"package.json": scripted(`"build": "node check.js"`), "check.js": checkRate}, "rate.js", "export const rate = %s\n"},
	"a Makefile":          {"make", files{"Makefile": "all test: rate.c\n\tcc -o rate rate.c && ./rate\n"}, "rate.c", "int main(void) { return (%s) != 1; }\n"},
	"a floor on coverage": pythonSample(files{"pytest.toml": "[pytest]\naddopts = [\"--cov=shop\", \"--cov-fail-under=100\"]\n"}),
	"a package that asks for its version": pythonSample(files{
		"shop/__init__.py": "import importlib.metadata\n\nassert importlib.metadata.version('shop') == '1'\n",
	}),
	"testpaths": pythonSample(files{
		"pyproject.toml":     pythonShop["pyproject.toml"] + "[tool.pytest.ini_options]\ntestpaths = [\"tests\"]\n",
		"live/test_store.py": pythonTest("cart", "'what only a database knows'"),
	}),
	"tests.py": pythonSample(files{"tests/test_cart.py": deleted, "tests/test_menu.py": deleted,
		"shop/tests.py": "import unittest\nfrom . import cart\n\nclass Cart(unittest.TestCase):\n    def test_value(self):\n        self.assertEqual(cart.value(), 1)\n"}),
	"a uv workspace without a lock": {"pytest", pythonShop.with(files{
		"pyproject.toml":            pythonShop["pyproject.toml"] + "dependencies = [\"shop_rates\"]\n[tool.uv.workspace]\nmembers = [\"libs/*\"]\n",
		"libs/rates/pyproject.toml": "[project]\nname = \"Shop-Rates\"\nversion = \"1\"\n", "shop/cart.py": "from rates import value\n",
	}), "libs/rates/src/rates.py", "def value():\n    return %s\n"},
}

func TestSampleProjectsAreJudgedRightWithNoPolicy(t *testing.T) {
	t.Parallel()
	for name, s := range samples {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRunner(t, Config{}, s.tool)
			head := s.files.with(s.giving("1"))
			lands(t, r, head, s.giving("2 - 1"))
			refused(t, r, head, s.giving("2"))
		})
	}
}

// pool is a project, and the files that a change to it may bring.
type pool struct {
	tool    string
	head    files
	sources []string // each gives a number
	give    func(file, value string) string
	others  []files
}

var pools = map[string]pool{
	"go": {"go", goShop.with(files{
		"tax/tax.go": "package tax\n\nfunc Of() int { return 2 }\n", "fee/fee.go": "package fee\n\nfunc Of() int { return 2 }\n",
		"tip/tip.go": "package tip\n\nfunc Of() int { return 2 }\n", "idle/idle.go": "package idle\n\nfunc Of() int { return 2 }\n",
		"other/outside_test.go": "package other_test\n\nimport (\n\t\"testing\"\n\n\t\"example.test/shop/tax\"\n)\n\nfunc TestTax(t *testing.T) { if tax.Of() != 2 { t.Fail() } }\n",
		"cmd/till/main.go":      "package main\n\nimport \"example.test/shop/tip\"\n\nvar tipped int = tip.Of()\n\nfunc main() { print(tipped) }\n",
		"style/style_test.go": "package style\n\nimport (\n\t\"bytes\"\n\t\"os\"\n\t\"testing\"\n)\n\nfunc TestFee(t *testing.T) {\n" +
			"\tif text, _ := os.ReadFile(\"../fee/fee.go\"); !bytes.Contains(text, []byte(\"return 2\")) { t.Fail() }\n}\n",
	}), []string{"price/price.go", "tax/tax.go", "fee/fee.go", "tip/tip.go", "idle/idle.go"},
		func(file, value string) string {
			return "package " + path.Dir(file) + "\n\nfunc Of() int { return " + value + " }\n"
		},
		[]files{
			{"Idle/idle.go": "package idle\n"}, {"fresh/fresh.go": "package fresh\n"}, {"cart/more.go": "package cart\n\nfunc Total() {}\n"},
			{"price/init.go": "package price\n\nfunc init() { panic(1) }\n"}, {"price/cycle.go": "package price\n\nimport _ \"example.test/shop/cart\"\n"},
			{"tax/tax_test.go": goTest("tax", "TestNew", "t.Fail()")}, {"cmd/till/main.go": "package main\n"}, {"cart/cart_test.go": deleted},
		}},
	"pytest": {"pytest", pythonShop.with(valued("tax", "2")).with(valued("fee", "2")).with(valued("idle", "2")).with(files{
		"shop/till.py": "def value():\n    from . import tax\n    return tax.value()\n", "tests/test_till.py": pythonTest("till", "2"),
		"shop/plugins.py":       "import importlib\n\ndef value():\n    return importlib.import_module('shop.' + 'fee').value()\n",
		"tests/test_plugins.py": pythonTest("plugins", "2"),
		"tests/test_hue.py":     "def test_hue():\n    import colorsys\n    assert colorsys.ONE_THIRD\n",
	}), []string{"shop/menu.py", "shop/tax.py", "shop/fee.py", "shop/idle.py"},
		func(_, value string) string { return "def value():\n    return " + value + "\n" },
		[]files{
			{"tests/b/test_menu.py": pythonShop["tests/test_menu.py"]}, {"colorsys.py": ""}, {"shop/fresh.py": ""}, {"shop/__init__.py": "raise ValueError\n"},
			{"tests/conftest.py": "from shop import menu\nmenu.value = int\n"}, {"tests/test_new.py": pythonTest("idle", "7")}, {"tests/test_cart.py": deleted},
		}},
}

var seed = flag.Uint64("seed", 1, "seeds the random changes")

func TestANarrowedRunGivesTheWholeRunsVerdict(t *testing.T) {
	t.Parallel()
	for name, p := range pools {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRunner(t, Config{}, p.tool)
			random := rand.New(rand.NewPCG(*seed, 0))
			rounds, narrowed, verdicts := 5, 0, map[bool]int{}
			if *long {
				rounds = 60
			}
			for range rounds {
				edits := files{}
				for range 1 + random.IntN(2) {
					if random.IntN(4) == 0 {
						maps.Copy(edits, p.others[random.IntN(len(p.others))])
					} else if file, pick := p.sources[random.IntN(len(p.sources))], random.IntN(8); pick == 0 {
						edits[file] = deleted
					} else {
						edits[file] = p.give(file, []string{"2 * 1", "2 + 0", "2 - 0", "2 * 1 * 1", "3", "3", `"2"`}[pick-1])
					}
				}
				job := jobFor(t, p.head, edits)
				narrow, err := r.Run(t.Context(), job, nil)
				job.Policy.EvidenceProfile = policy.Strict
				whole, wholeErr := r.Run(t.Context(), job, nil)
				if err != nil || wholeErr != nil || narrow.Passed != whole.Passed || whole.HeadRed {
					t.Fatalf("%q: errors %v, %v\nnarrowed:\n%s\nwhole:\n%s", edits, err, wholeErr, describe(narrow), describe(whole))
				}
				verdicts[whole.Passed]++
				if slices.ContainsFunc(narrow.Steps, func(s Step) bool {
					return s.Name == "affected_tests" && s.Status != Skipped && !strings.HasPrefix(s.Output, "Running every test")
				}) {
					narrowed++
				}
			}
			t.Logf("%d changes: %d narrowed, %d passed, %d failed", rounds, narrowed, verdicts[true], verdicts[false])
			if narrowed == 0 || len(verdicts) < 2 {
				t.Error("the changes prove nothing")
			}
		})
	}
}

func TestTwoGoPackagesWhoseNamesClash(t *testing.T) {
	t.Parallel()
	upper, lower := files{"N/n.go": "package n\n"}, files{"n/n.go": "package n\n"}
	if reachIn(t, goShop.with(upper).with(lower)).Independent([]string{"N/n.go"}, []string{"n/n.go"}) {
		t.Error("they would land together with no run")
	}
	refused(t, newRunner(t, Config{}, "go"), goShop.with(upper), lower, "case-insensitive")
}

func TestOnlyWhatCanBeNarrowedIsIndependent(t *testing.T) {
	both := func(extension string) files { return files{"a" + extension: "a = 1\n", "b" + extension: "b = 1\n"} }
	for name, c := range map[string]struct {
		tree      files
		extension string
		want      bool
	}{
		"plain pytest":        {pythonShop, ".py", true},
		"pytest with options": {pythonShop.with(files{"pytest.ini": "[pytest]\naddopts = --cov\n"}), ".py", false},
		"a plugin's hook":     {pythonShop.with(files{"conftest.py": "def pytest_sessionfinish(): pass\n"}), ".py", false},
		"a script":            {pythonShop.with(files{policyFile: "verify: pytest"}), ".py", false},
		"a setup script":      {pythonShop.with(files{policyFile: "setup: make"}), ".py", false},
		"beside another kind": {pythonShop.with(files{"web/package.json": scripted(`"test": "jest"`)}), ".py", false},
		"JavaScript":          {files{"package.json": scripted(`"test": "node --test"`)}, ".js", false},
		"no gates":            {pythonShop.with(files{policyFile: "verify: []"}), ".txt", true},
	} {
		if got := reachIn(t, c.tree.with(both(c.extension))).Independent([]string{"a" + c.extension}, []string{"b" + c.extension}); got != c.want {
			t.Errorf("%s: independent is %v", name, got)
		}
	}
}
