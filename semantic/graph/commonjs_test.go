package graph

import "testing"

func TestOnlyExportsThatAreSurelyGoneAreBroken(t *testing.T) {
	const keep = "exports.keep = function () {};\n"
	before := tree{
		"u.js": "const { used } = require('./a');\nused(1);\n",
		"a.js": keep + "exports.used = function (a) {};\n",
		"b.js": "exports.used = function (a) {};\nexports.install = (e) => { e.used = () => {}; };\n",
	}.graph()
	broken := func(source string) []Dangling {
		return Broken(before, tree{"a.js": source}.onto(before), []string{"a.js"})
	}
	for _, sound := range []string{
		keep + "const api = module.exports;\napi.used = function (a) {};",
		keep + "__exportStar(require('./b'), exports);",
		keep + "(function (e) { e.used = function (a) {}; })(exports);",
		keep + "(function () { this.used = function (a) {}; }).call(this);",
		keep + "require('./b').install(exports);",
		keep + "require('./b').install({ exports });",
		keep + "require('./b').install(module);",
		keep + "Object.assign(module.exports, require('./b'));",
		keep + "Object.defineProperty(exports, 'used', { value() {} });",
		keep + "Object.defineProperties(exports, { used: { value() {} } });",
		keep + "exports.used ??= function () {};",
		keep + "exports['used'] = function () {};",
		keep + "module['exports'].used = function () {};",
		keep + "this.used = function (a) {};",
		keep + "this.used = require('./b').used;",
		keep + "({ used: exports.used } = require('./b'));",
		keep + "[exports.used = null] = [require('./b').used];",
		keep + "for (exports.used of [() => {}]);",
		keep + "function init() { exports.used = () => {}; }\ninit();",
		keep + "class A { static { exports.used = () => {}; } }",
		"exports.init = function () { this.used = () => {}; };\nexports.init();",
		"this.used = function (a) {};",
		"let api;\napi = module.exports = { keep() {} };\napi.used = () => {};",
		"const n = 'used';\nmodule.exports = { [n]() {}, keep() {} };",
		"const n = 'used';\nmodule.exports = { [n]: () => {}, keep() {} };",
		"module.exports = { 'used'(a) {} };",
		"module.exports = { __proto__: require('./b') };",
	} {
		if got := broken(sound); len(got) > 0 {
			t.Errorf("%s\ngave %v", sound, got)
		}
	}
	for _, gone := range []string{
		keep,
		keep + "exports.keep();\nexports.keep.size = module.exports.keep.length;",
		keep + "if (typeof module === 'object' && require.main === module) console.log(module.id);",
		keep + "function wrap(exports, module) { exports.used = module; }",
		keep + "exports.View = function () { this.used = 1; };\nclass A { m() { this.used = 1; } }",
		"module.exports = { keep() { return this.other(); }, other() {} };",
		"export function keep(module) { return [module, this]; }",
	} {
		if len(broken(gone)) == 0 {
			t.Errorf("%s\nbroke nothing", gone)
		}
	}
}

func TestAScriptThatPassesOnThisStillSharesItsNames(t *testing.T) {
	g := tree{"a.js": "function greet() {}\nsetUp(this);\n", "b.js": "function main() { greet(); }\n"}.graph()
	if got := g.Incoming(g.find(t, "a.js:greet"), 0); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}
