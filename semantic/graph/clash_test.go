package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// change is a list of edits: a path, the text to replace (empty to append or
// create) and what replaces it.
type change [][3]string

func (c change) apply(t testing.TB, base tree) tree {
	t.Helper()
	changed := tree{}
	for _, e := range c {
		path, old, text := e[0], e[1], e[2]
		content, ok := changed[path]
		if !ok {
			content = base[path]
		}
		switch {
		case text == deleted:
			changed[path] = deleted
		case old == "":
			changed[path] = content + text + "\n"
		case !strings.Contains(content, old):
			t.Fatalf("%s does not have %q", path, old)
		default:
			changed[path] = strings.ReplaceAll(content, old, text)
		}
	}
	return changed
}

type clashCase struct {
	name      string
	base      change // made to the language's project first
	user      change
	changer   change
	want, why string // "user's symbol / changer's symbol", and a part of the reason; empty for no clash
}

const (
	goUser   = "package main\nimport \"example.com/shop/store\"\n"
	javaMain = "src/main/java/shop/"
)

var clashCases = map[string][]clashCase{
	"go": {
		{"removed", nil,
			change{{"new.go", "", goUser + "func f() { store.First([]int{1}) }"}},
			change{{"store/store.go", "func First", "func Head"}},
			"new.go:f / store/store.go:First", "removed or renamed"},
		{"method removed, reached through a result", nil,
			change{{"new.go", "", goUser + "func f() { m := store.New(); m.Count() }"}},
			change{{"store/memory.go", "Count()", "Size()"}},
			"new.go:f / store/memory.go:counter.Count", "removed or renamed"},
		{"field renamed", nil,
			change{{"new.go", "", goUser + "var v = store.Item{Price: 1}"}},
			change{{"store/store.go", "Price", "Cost"}},
			"new.go:v / store/store.go:Item.Price", "removed or renamed"},
		{"in one file", nil,
			change{{"main.go", "", "func f() { generic() }"}},
			change{{"main.go", "func generic", "func other"}},
			"main.go:f / main.go:generic", "removed or renamed"},
		{"import removed", nil,
			change{{"main.go", "", "func f() { uuid.New() }"}},
			change{{"main.go", "\t\"github.com/google/uuid\"\n", ""}, {"main.go", "uuid.NewString()", `""`}},
			"main.go:f / main.go:uuid", "removed its import"},
		{"package deleted", nil,
			change{{"new.go", "", "package main\nimport _ \"example.com/shop/other/v2\""}},
			change{{"other/v2/names.go", "", deleted}},
			"new.go:<file> / other/v2/names.go:<file>", "removed"},
		{"parameter added", nil,
			change{{"new.go", "", goUser + "func f() { store.New() }"}},
			change{{"store/store.go", "New()", "New(size int)"}},
			"new.go:f / store/store.go:New", "takes 1 argument and is given 0"},
		{"parameter retyped", nil,
			change{{"new.go", "", goUser + "func f(m *store.Memory) { m.Get(\"a\") }"}},
			change{{"store/memory.go", "id string", "id int"}},
			"new.go:f / store/memory.go:Memory.Get", "now of type int"},
		{"result added", nil,
			change{{"new.go", "", goUser + "var m = store.New()"}},
			change{{"store/store.go", "New() *Memory", "New() (*Memory, error)"}},
			"new.go:m / store/store.go:New", "now returns"},
		{"one name twice", nil,
			change{{"store/a.go", "", "package store\nfunc helper() {}"}},
			change{{"store/b.go", "", "package store\nvar helper int"}},
			"store/a.go:helper / store/b.go:helper", "both changes declare helper"},
		{"one method twice", nil,
			change{{"store/store.go", "", "func (Item) Name() {}"}},
			change{{"store/memory.go", "", "func (*Item) Name() {}"}},
			"store/store.go:Item.Name / store/memory.go:Item.Name", "both changes declare Item.Name"},
		{"import cycle", nil,
			change{{"store/a.go", "", "package store\nimport _ \"example.com/shop/other/v2\""}},
			change{{"other/v2/b.go", "", "package elsewhere\nimport _ \"example.com/shop/store\""}},
			"store/a.go:<file> / other/v2/b.go:<file>", "import cycle"},
		{name: "namesake removed",
			user:    change{{"new.go", "", goUser + "func f() { store.New() }"}},
			changer: change{{"other/v2/names.go", "func New", "func Make"}}},
		{name: "namesake added",
			user:    change{{"store/a.go", "", "package store\nfunc helper() {}\nfunc init() {}\nvar _ = 1"}},
			changer: change{{"other/v2/b.go", "", "package elsewhere\nfunc helper() {}"}, {"store/b.go", "", "package store\nfunc init() {}\nvar _ = 1"}}},
		{name: "one name for two platforms, and in the external tests",
			user:    change{{"store/a_linux.go", "", "package store\nfunc helper() {}"}},
			changer: change{{"store/b.go", "", "//go:build !linux\npackage store\nfunc helper() {}"}, {"store/store_test.go", "", "func helper() {}"}}},
		{name: "moved to another file",
			user:    change{{"new.go", "", goUser + "func f() { store.New() }"}},
			changer: change{{"store/store.go", "func New", "func old"}, {"store/memory.go", "", "func New() *Memory { return old() }"}}},
		{name: "compatible signature",
			user:    change{{"new.go", "", goUser + "func f() { store.New().Get(\"a\") }"}},
			changer: change{{"store/store.go", "New()", "New(options ...int)"}, {"store/memory.go", "id string", "key any"}}},
		{name: "a local of the same name",
			user:    change{{"new.go", "", "package main\nfunc f(generic func()) { generic() }"}},
			changer: change{{"main.go", "func generic", "func other"}}},
		{name: "own function gives way to a built-in", base: change{{"main.go", "", "func min(a, b int) int { return a }"}},
			user:    change{{"new.go", "", "package main\nvar v = min(1, 2)"}},
			changer: change{{"main.go", "func min", "func least"}}},
	},
	"python": {
		{"made async", change{{"feed.py", "", "def fetch():\n    return 1"}},
			change{{"new.py", "", "from feed import fetch\ndef f():\n    return fetch() + 1"}},
			change{{"feed.py", "def fetch", "async def fetch"}},
			"new.py:f / feed.py:fetch", "now async"},
		{"removed", nil,
			change{{"new.py", "", "from shop import prices\ndef f():\n    return prices.total([])"}},
			change{{"src/shop/prices.py", "def total", "def add"}},
			"new.py:f / src/shop/prices.py:total", "removed or renamed"},
		{"inherited method renamed", nil,
			change{{"new.py", "", "from shop import Basket\ndef f(b: Basket):\n    b.save()"}},
			change{{"src/shop/base.py", "def save", "def store"}},
			"new.py:f / src/shop/base.py:Base.save", "removed or renamed"},
		{"module deleted", nil,
			change{{"src/shop/new.py", "", "from .prices import total"}},
			change{{"src/shop/prices.py", "", deleted}},
			"src/shop/new.py:<file> / src/shop/prices.py:total", "removed"},
		{"keyword renamed", nil,
			change{{"new.py", "", "from shop.cart import Cart\ndef f():\n    Cart(items=[])"}},
			change{{"src/shop/cart.py", "self, items:", "self, lines:"}},
			"new.py:f / src/shop/cart.py:Cart.__init__", "no parameter items"},
		{"parameters swapped", change{{"src/shop/base.py", "", "def pay(who, amount):\n    pass"}},
			change{{"new.py", "", "from shop.base import *\ndef f():\n    pay('a', 1)"}},
			change{{"src/shop/base.py", "who, amount", "amount, who"}},
			"new.py:f / src/shop/base.py:pay", "now amount, not who"},
		{"dataclass field added", change{{"src/shop/base.py", "", "@dataclass\nclass Point:\n    x: int"}},
			change{{"new.py", "", "from shop.base import Point\ndef f():\n    Point(1)"}},
			change{{"src/shop/base.py", "", "    y: int"}},
			"new.py:f / src/shop/base.py:Point", "takes 2 arguments"},
		{name: "namesake removed",
			user:    change{{"new.py", "", "from shop.prices import total\ntotal([])"}},
			changer: change{{"src/shop/base.py", "def total", "def add"}}},
		{name: "default added",
			user:    change{{"new.py", "", "from shop.prices import total\ntotal([])"}},
			changer: change{{"src/shop/prices.py", "def total(items)", "def total(lines, tax=0, *, unit='c')"}}},
		{name: "moved and imported back",
			user:    change{{"new.py", "", "from shop.prices import total\ntotal([])"}},
			changer: change{{"src/shop/sums.py", "", "def total(items): pass"}, {"src/shop/prices.py", "def total", "from .sums import total\ndef old"}}},
		{name: "moved down to the subclass",
			user:    change{{"new.py", "", "from shop.base import Base\ndef f(b: Base):\n    b.check()"}},
			changer: change{{"src/shop/base.py", "def check", "def other"}}},
		{name: "an import that may fail",
			user:    change{{"new.py", "", "try:\n    from shop.base import total\nexcept ImportError:\n    pass"}},
			changer: change{{"src/shop/base.py", "def total", "def add"}}},
	},
	"typescript": {
		{"removed behind a barrel", nil,
			change{{"src/new.ts", "", "import * as m from './model';\nfunction f() { m.load(); }"}},
			change{{"src/model/user.ts", "function load", "function fetchUser"}},
			"src/new.ts:f / src/model/user.ts:load", "removed or renamed"},
		{"no longer exported", nil,
			change{{"src/new.ts", "", "import { load } from './other';"}},
			change{{"src/other.ts", "export function load", "export const a = 1;\nfunction load"}},
			"src/new.ts:<file> / src/other.ts:load", "removed or renamed"},
		{"parameter added to a method", nil,
			change{{"src/new.ts", "", "import User from './model/user';\nfunction f(u: User) { u.save(); }"}},
			change{{"src/model/user.ts", "save() {}", "save(force: boolean) {}"}},
			"src/new.ts:f / src/model/user.ts:Entity.save", "takes 1 argument"},
		{"CommonJS parameter added", nil,
			change{{"lib/use.js", "", "function f() { return math.twice(1, 2); }"}},
			change{{"lib/math.js", "(a, b) {\n  return a", "(a, b, c) {\n  return c * a"}},
			"lib/use.js:f / lib/math.js:add", "takes 3 arguments"},
		{"one name twice in a barrel", change{{"src/model/index.ts", "", "export * from './team';"}, {"src/model/team.ts", "", "export {};"}},
			change{{"src/model/user.ts", "", "export function find() {}"}},
			change{{"src/model/team.ts", "", "export const find = 1;"}},
			"src/model/user.ts:find / src/model/team.ts:find", "both changes declare find"},
		{"method of an object renamed", change{{"src/other.ts", "", "export const api = {\n  get(id: string) {},\n};"}},
			change{{"src/new.ts", "", "import { api } from './other';\nfunction f() { api.get('a'); }"}},
			change{{"src/other.ts", "get(", "find("}},
			"src/new.ts:f / src/other.ts:api.get", "removed or renamed"},
		{"method added to an interface", nil,
			change{{"src/new.ts", "", "import { Named } from './model';\nclass Team implements Named { name() { return ''; } }"}},
			change{{"src/model/user.ts", "  name(): string;", "  name(): string;\n  id(): number;"}},
			"src/new.ts:Team / src/model/user.ts:Named.id", "requires the method id"},
		{name: "optional method added to an interface",
			user:    change{{"src/new.ts", "", "import { Named } from './model';\nclass Team implements Named { name() { return ''; } }"}},
			changer: change{{"src/model/user.ts", "  name(): string;", "  name(): string;\n  id?(): number;"}}},
		{name: "one name in two modules",
			user:    change{{"src/model/user.ts", "", "export function find() {}"}},
			changer: change{{"src/other.ts", "", "export function find() {}"}}},
		{name: "namesake removed",
			user:    change{{"src/new.ts", "", "import { load } from './model';\nload();"}},
			changer: change{{"src/other.ts", "load", "read"}}},
		{name: "optional parameters added",
			user: change{{"lib/use.js", "", "function f() { return math.add(1, 2); }"}, {"src/new.ts", "", "import { load } from './other';\nload();"}},
			changer: change{
				{"lib/math.js", "(a, b) {\n  return a", "(a, b, c) {\n  return (c || 1) * a"}, {"src/other.ts", "load()", "load(a?: string, b = 1)"},
			}},
	},
	"rust": {
		{"method renamed, used in a macro", nil,
			change{{"tests/api.rs", "", "fn f() { assert_eq!(Basket::open().unwrap().total(), 0); }"}},
			change{{"src/cart.rs", "total(", "sum("}},
			"tests/api.rs:f / src/cart.rs:Cart.total", "removed or renamed"},
		{"parameter added in another crate", nil,
			change{{"src/lib.rs", "", "fn f() { money::round(1); }"}},
			change{{"money/src/lib.rs", "n: u32", "n: u32, places: u8"}},
			"src/lib.rs:f / money/src/lib.rs:round", "takes 2 arguments"},
		{"field added", nil,
			change{{"src/lib.rs", "", "fn f() -> shape::Item { shape::Item { cost: 1 } }"}},
			change{{"src/shape/mod.rs", "pub cost: u32", "pub cost: u32, pub tax: u32"}},
			"src/lib.rs:f / src/shape/mod.rs:Item", "needs tax"},
		{"made private", nil,
			change{{"src/lib.rs", "", "fn f() { cart::Cart::open(); }"}},
			change{{"src/cart.rs", "pub fn open", "fn open"}},
			"src/lib.rs:f / src/cart.rs:Cart.open", "now private"},
		{"one method twice", nil,
			change{{"src/lib.rs", "", "impl shape::Item { fn name(&self) {} }"}},
			change{{"src/cart.rs", "", "impl Item { fn name(&self) {} }"}},
			"src/lib.rs:Item.name / src/cart.rs:Item.name", "both changes declare Item.name"},
		{name: "namesake removed",
			user:    change{{"src/lib.rs", "", "fn f(c: Basket) { c.total(); }"}},
			changer: change{{"src/lib.rs", "pub fn total", "pub fn sum"}}},
		{"method added to a trait", nil,
			change{{"src/cart.rs", "", "impl Priced for Cart { fn price(&self) -> u32 { 0 } }"}},
			change{{"src/shape/mod.rs", "    fn doubled", "    fn tax(&self);\n    fn doubled"}},
			"src/cart.rs:impl Priced for Cart / src/shape/mod.rs:Priced.tax", "requires the method tax"},
		{name: "written method gives way to a derive", base: change{{"src/shape/mod.rs", "", "impl Item { pub fn builder() {} }"}},
			user:    change{{"src/lib.rs", "", "fn f() { shape::Item::builder(); }"}},
			changer: change{{"src/shape/mod.rs", "pub fn builder() {}", ""}, {"src/shape/mod.rs", "pub struct", "#[derive(Builder)]\npub struct"}}},
	},
	"java": {
		{"method renamed", nil,
			change{{javaMain + "New.java", "", "package shop;\nclass New { int f(Cart c) { return c.total(); } }"}},
			change{{javaMain + "Cart.java", "total()", "sum()"}},
			javaMain + "New.java:New.f / " + javaMain + "Cart.java:Cart.total", "removed or renamed"},
		{"class deleted", nil,
			change{{javaMain + "New.java", "", "package shop;\nimport java.util.*;\nimport static org.junit.Assert.*;\nclass New { Cart cart; }"}},
			change{{javaMain + "Cart.java", "", deleted}},
			javaMain + "New.java:New.cart / " + javaMain + "Cart.java:Cart", "removed or renamed"},
		{"default constructor replaced", nil,
			change{{javaMain + "New.java", "", "package shop;\nclass New { void f() { new Cart(); } }"}},
			change{{javaMain + "Cart.java", "    static class", "    Cart(int size) {}\n    static class"}},
			javaMain + "New.java:New.f / " + javaMain + "Cart.java:Cart", "takes 1 argument"},
		{"one class twice", nil,
			change{{javaMain + "Cart.java", "", "class Helper {}"}},
			change{{javaMain + "Helper.java", "", "package shop;\nclass Helper {}"}},
			javaMain + "Cart.java:Helper / " + javaMain + "Helper.java:Helper", "both changes declare Helper"},
		{name: "namesake removed",
			user:    change{{javaMain + "New.java", "", "package shop;\nclass New { int f(Cart c) { return c.total(); } }"}},
			changer: change{{"src/main/java/other/Cart.java", "total()", "sum()"}}},
		{"interface's method re-signed", nil,
			change{{javaMain + "New.java", "", "package shop;\nclass New implements Priced { public int price() { return 0; } }"}},
			change{{javaMain + "Priced.java", "price()", "price(int count)"}},
			javaMain + "New.java:New / " + javaMain + "Priced.java:Priced.price", "requires the method price"},
		{name: "default method added, and an abstract class",
			user:    change{{javaMain + "New.java", "", "package shop;\nclass New extends Item {}\nabstract class Part implements Priced {}"}},
			changer: change{{javaMain + "Priced.java", "int price();", "int price();\ndefault int tax() { return 0; }"}}},
		{name: "another overload removed, and a parameter widened",
			user:    change{{javaMain + "New.java", "", "package shop;\nclass New { int f(int n) { return shop.util.Money.round(n); } }"}},
			changer: change{{javaMain + "util/Money.java", "round(int n, int", "scale(int n, int"}, {javaMain + "util/Money.java", "(int n)", "(long n)"}}},
	},
}

// Every case runs in both landing orders, and must name the same two symbols in each.
func TestClashes(t *testing.T) {
	for language, cases := range clashCases {
		for _, c := range cases {
			t.Run(language+"/"+c.name, func(t *testing.T) {
				files := readArchive(t, "testdata/edges/"+language+".txtar")
				maps.Copy(files, c.base.apply(t, files))
				user, changer := c.user.apply(t, files), c.changer.apply(t, files)
				base := files.graph()
				merged := slices.Concat(c.changer, c.user).apply(t, files).onto(base)

				userLast := Clashes(base, user.onto(base), changer.onto(base), merged, user.paths(), changer.paths())
				changerLast := Clashes(base, changer.onto(base), user.onto(base), merged, changer.paths(), user.paths())
				for i := range changerLast {
					changerLast[i] = changerLast[i].swapped()
				}
				for _, clashes := range [][]Clash{userLast, changerLast} {
					matches := slices.ContainsFunc(clashes, func(found Clash) bool {
						pair := fmt.Sprintf("%s:%s / %s:%s", found.Path, found.Symbol, found.OtherPath, found.OtherSymbol)
						return pair == c.want && strings.Contains(found.Reason, c.why)
					})
					if c.want == "" && len(clashes) > 0 || c.want != "" && !matches {
						t.Errorf("got %+v, want %q with %q", clashes, c.want, c.why)
					}
				}

				// Once on top of the other change, a clash lingers if it can be seen in
				// the merged tree alone. A use of what is gone is then for Broken to find.
				lingers := c.want != "" && !strings.Contains(c.why, "now ")
				for _, last := range []bool{true, false} {
					ours, theirs := user, changer
					if !last {
						ours, theirs = changer, user
					}
					head := theirs.onto(base)
					found, _ := Lingering(head, merged, ours.paths(), func() (*Graph, []string, error) { return base, theirs.paths(), nil })
					if c.want == "" && len(found) > 0 || lingers && len(found)+len(Broken(head, merged, ours.paths())) == 0 {
						t.Errorf("with the user last %v, these linger: %+v", last, found)
					}
				}
			})
		}
	}
}

func TestADeclarationThatIsRemovedAndMovedAwayClashes(t *testing.T) {
	const tax, doubled = "def tax(n):\n    return n\n", "def tax(n):\n    return 2 * n\n"
	base := tree{"a.py": tax + "def net(): pass\n", "b.py": "x = 1\n"}.graph()
	removed, moved := tree{"a.py": "def net(): pass\n"}, tree{"a.py": "def net(): pass\n", "b.py": "x = 1\n" + doubled}
	between := func(ours, theirs tree) []Clash {
		return Revivals(base, ours.onto(base), theirs.onto(base), moved.onto(base), ours.paths(), theirs.paths())
	}
	want := []Clash{
		{"b.py", "tax", "a.py", "tax", "the other change removed tax from a.py, and this change moved it to b.py"},
		{"b.py", "tax", "b.py", "tax", "this change removed tax from a.py, and the other change moved it to b.py"},
	}
	if got := append(between(moved, removed), between(removed, moved)...); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := append(between(moved, moved), between(moved, tree{"a.py": tax})...); len(got) > 0 {
		t.Errorf("with a move by both, or by one alone: %+v", got)
	}
}
