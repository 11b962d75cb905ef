package verify

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

// wheels returns an index's files for one package, given its module's text by version.
func wheels(t *testing.T, name string, releases map[string]string) files {
	t.Helper()
	served, page := files{}, "<!DOCTYPE html><html><body>"
	for version, module := range releases {
		info, file := name+"-"+version+".dist-info/", "/"+name+"-"+version+"-py3-none-any.whl"
		served[file] = zipOf(t, files{
			name + ".py":      module,
			info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n",
			info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			info + "RECORD":   name + ".py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n",
		})
		page += fmt.Sprintf(`<a href="%s#sha256=%x">%s</a>`, file, sha256.Sum256([]byte(served[file])), file[1:])
	}
	served["/simple/"+name+"/"] = page + "</body></html>"
	return served
}

// backend builds an editable wheel, and notes in it how many network interfaces it had.
const backend = `import os, socket, zipfile

def build_editable(folder, config_settings=None, metadata_directory=None):
    name = "shop-1-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("shop_build.py", f"INTERFACES = {len(socket.if_nameindex())}")
        wheel.writestr("shop-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shop\nVersion: 1\n")
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return name

build_wheel = build_editable
`

func TestTheLockFileChoosesPythonsPackageManager(t *testing.T) {
	const offline = "    assert __import__('shop_build').INTERFACES == 1\n"
	for _, c := range []struct{ tool, settings, locking, lock, built string }{
		{"pip", "", `printf '# pinned\r\n-r base.txt\r\n-e .\r\n' >requirements.txt`, "requirements.txt", offline},
		{"uv", "", "uv lock --default-index {url}", "uv.lock", offline},
		{"poetry", "[[tool.poetry.source]]\nname = \"own\"\nurl = \"{url}\"\n", "POETRY_KEYRING_ENABLED=false poetry lock", "poetry.lock", ""}, // it installs the root by itself
	} {
		t.Run(c.tool, func(t *testing.T) {
			needs(t, c.tool, "pytest")
			first := wheels(t, "two", map[string]string{"1.0": "VERSION = 1\n"})
			// The index has the project itself, in a release that passes the tests.
			server := registry(t, first.with(wheels(t, "backend", map[string]string{"1.0": backend})).with(wheels(t, "shop", map[string]string{"1": "RATE = 1\n"})))
			at := strings.NewReplacer("{url}", server.URL+"/simple").Replace
			t.Setenv("PIP_INDEX_URL", at("{url}"))
			t.Setenv("UV_DEFAULT_INDEX", at("{url}"))
			head := byHand(t, files{
				"pyproject.toml": "[project]\nname = \"shop\"\nversion = \"1\"\nrequires-python = \">=3.9\"\ndependencies = [\"two\"]\n\n" +
					"[build-system]\nrequires = [\"backend\"]\nbuild-backend = \"backend\"\n\n" + at(c.settings),
				"base.txt": "two==1.0  # for the menu\n", "src/shop.py": "RATE = 1\n", "pip/__init__.py": "raise SystemExit('the tree stood in for pip')\n",
				"examples/till/pyproject.toml": "[project]\nname = \"till\"\nversion = \"1\"\ndependencies = [\"shop\"]\n", "examples/till/till.py": "import shop\n",
				"tests/test_shop.py": "import shop, two\n\ndef test_install():\n    assert two.VERSION == 1\n" + c.built + "\n" +
					"def test_rate():\n    assert shop.RATE == 1\n",
			}, at(c.locking), c.lock)
			server.publish(wheels(t, "two", map[string]string{"1.0": "VERSION = 1\n", "2.0": "VERSION = 2\n"}))
			r := newRunner(t, Config{})
			lands(t, r, head, files{"src/shop.py": "RATE = 2 - 1\n"}, "$ "+c.tool+" ", "install: passed")
			if server.Close(); server.wasAsked("shop") {
				t.Error("the index was asked for the project itself")
			}
			refused(t, r, head, files{"src/shop.py": "RATE = 2\n"}, "test_rate", "!--- dependencies")
		})
	}
}

func TestSetupPySaysWhatItNeedsWithoutTheNetwork(t *testing.T) {
	if needs(t, "pip"); byHand(t, files{}, "python3 -c 'import setuptools' 2>lacks || true", "lacks")["lacks"] != "" {
		skip(t, "setuptools is not installed")
	}
	t.Setenv("PIP_INDEX_URL", registry(t, wheels(t, "two1", map[string]string{"1.0": ""})).URL+"/simple")
	head := files{
		"setup.py":     "import setuptools, socket\nsetuptools.setup(name='shop', py_modules=[], install_requires=[f'two{len(socket.if_nameindex())}'])\n",
		"test_shop.py": "import unittest, two1\n\nclass Case(unittest.TestCase):\n    def test_nothing(self):\n        pass\n",
	}
	lands(t, newRunner(t, Config{}), head, files{"README": ""}, "Ran 1 test")
}

func pythonTest(module, value string) string {
	return "from shop import " + module + "\n\n\ndef test_" + module + "():\n    assert " + module + ".value() == " + value + "\n"
}

func valued(module, value string) files {
	return files{"shop/" + module + ".py": "def value() -> int:\n    return " + value + "\n"}
}

var pythonShop = files{
	"pyproject.toml":     "[project]\nname = \"shop\"\nversion = \"1\"\n",
	"shop/__init__.py":   "",
	"tests/test_cart.py": pythonTest("cart", "1"),
	"tests/test_menu.py": pythonTest("menu", "2"),
}.with(valued("cart", "1")).with(valued("menu", "2"))

func TestPytest(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "python3", "pytest")
	refused(t, r, pythonShop, valued("cart", "5"), "error tests/test_cart.py:5 test_cart: assert 5 == 1", "1 failed, 1 deselected")
	refused(t, r, pythonShop, valued("unused", `"x" 1`), "error shop/unused.py:2 : SyntaxError")
	refused(t, r, pythonShop, files{"tests/b/test_cart.py": pythonShop["tests/test_cart.py"]}, "import file mismatch")
}

func TestPythonsCheckersRunAsTheyAreConfigured(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{}, "python3", "pytest", "mypy", "ruff")
	head := pythonShop.with(files{
		"mypy.ini": "[mypy]\nfiles = shop\n", "scripts/loose.py": "n: int = 'text'\n",
		"ruff.toml": "fix = true\n[lint]\nselect = ['F']\n",
	})
	lands(t, r, head, valued("cart", "2 - 1"), "!loose.py")
	refused(t, r, head, valued("cart", "'1'"), "typecheck: failed", "shop/cart.py:2")
	// Ruff would take the import out, but it is in what would land.
	refused(t, r, head, files{"shop/cart.py": "import this_is_gone  # type: ignore\n" + head["shop/cart.py"]}, "lint: passed", "affected_tests: failed")
}

func TestTheNodesPackagesServeOnlyWhereTheIndexCannot(t *testing.T) {
	needs(t, "pip")
	site := t.TempDir()
	byHand(t, files{}, "python3 -m venv --system-site-packages --without-pip "+site+"; cd "+site+"/lib/*/site-packages; touch ours.py; "+
		"mkdir ours-1.dist-info; printf 'Metadata-Version: 2.1\\nName: ours\\nVersion: 1\\n' >ours-1.dist-info/METADATA")
	t.Setenv("PATH", site+"/bin:"+os.Getenv("PATH"))
	t.Setenv("PIP_INDEX_URL", registry(t, wheels(t, "two", map[string]string{"1.0": ""})).URL+"/simple")
	r := newRunner(t, Config{})
	head := files{"requirements.txt": "two\n", "shop.py": "", "test_shop.py": "import shop\n"}
	refused(t, r, head, files{"shop.py": "import ours\n"}, "No module named 'ours'")
	lands(t, r, head, files{"shop.py": "import ours\n", "requirements.txt": "ours\n"}, "The node's own packages stand in")
}
