package graph

import (
	"maps"
	"slices"
	"testing"
)

func TestWhereJavaScriptImportsLead(t *testing.T) {
	const workspace = `{"workspaces": ["packages/*", "!packages/old"]}`
	ui := func(settings string) tree {
		return tree{"package.json": workspace, "packages/ui/package.json": `{"name": "@x/ui", ` + settings + `}`}
	}
	with := func(files, more tree) tree {
		maps.Copy(files, more)
		return files
	}
	// Each file that is named after the import declares target. The first is the one that is meant, or "" for none.
	for name, c := range map[string]struct {
		settings tree
		spec     string
		sources  []string
	}{
		"an export":                    {ui(`"exports": {"./button": "./src/a.ts"}`), "@x/ui/button", []string{"packages/ui/src/a.ts", "packages/ui/button.ts"}},
		"a pattern":                    {ui(`"exports": {"./*": "./src/*.ts", "./icons/*": "./art/*/index.ts"}`), "@x/ui/icons/a", []string{"packages/ui/art/a/index.ts", "packages/ui/src/icons/a.ts"}},
		"a blocked pattern":            {ui(`"exports": {"./*": "./src/*.ts", "./own/*": null}`), "@x/ui/own/a", []string{"", "packages/ui/src/own/a.ts"}},
		"conditions alone":             {ui(`"exports": {"types": "./a.d.ts", "node": {"import": "./b.js"}}`), "@x/ui", []string{"packages/ui/b.js", "packages/ui/a.d.ts"}},
		"a condition for sources":      {ui(`"exports": {".": {"@x/source": "./code/a.ts", "import": "./b.js"}}`), "@x/ui", []string{"packages/ui/code/a.ts", "packages/ui/b.js"}},
		"built output":                 {ui(`"exports": {"./*": {"import": "./dist/esm/*.mjs"}}`), "@x/ui/a/b", []string{"packages/ui/src/a/b.tsx"}},
		"output that is committed":     {ui(`"main": "dist/ui.esm.js"`), "@x/ui", []string{"packages/ui/src/ui.ts", "packages/ui/dist/ui.esm.js"}},
		"output by outDir and rootDir": {with(ui(`"exports": "./gen/a.js"`), tree{"packages/ui/tsconfig.json": `{"compilerOptions": {"outDir": "gen", "rootDir": "code"}}`}), "@x/ui", []string{"packages/ui/code/a.ts", "packages/ui/src/index.ts"}},
		"a package's own name":         {tree{"package.json": `{"name": "me", "exports": {"./a": "./lib/b.js"}}`}, "me/a", []string{"lib/b.js"}},
		"an import":                    {tree{"package.json": `{"imports": {"#db/*": {"node": "./dist/db/*.js", "default": "./b.js"}}}`}, "#db/a", []string{"src/db/a.ts", "b.js"}},
		"an import of a package":       {with(ui(`"main": "a.js"`), tree{"app/package.json": `{"imports": {"#ui": "@x/ui"}}`}), "#ui", []string{"packages/ui/a.js"}},
		"a member, not its namesake":   {with(ui(`"main": "a.js"`), tree{"app/copy/package.json": `{"name": "@x/ui", "main": "a.js"}`}), "@x/ui", []string{"packages/ui/a.js", "app/copy/a.js"}},
		"no member":                    {tree{"package.json": workspace, "packages/old/package.json": `{"name": "old"}`, "app/package.json": `{"dependencies": {"old": "^2"}}`}, "old", []string{"", "packages/old/index.js"}},
		"pnpm's members":               {tree{"pnpm-workspace.yaml": "packages:\n  - 'libs/**'\n", "a/package.json": `{"name": "a"}`, "libs/x/a/package.json": `{"name": "a"}`}, "a", []string{"libs/x/a/index.js", "a/index.js"}},
		"Yarn's members":               {tree{"package.json": `{"workspaces": {"packages": ["z"]}}`, "a/package.json": `{"name": "a"}`, "z/package.json": `{"name": "a"}`}, "a", []string{"z/index.js", "a/index.js"}},
		"another name for a member":    {with(ui(`"main": "a.js"`), tree{"app/package.json": `{"dependencies": {"ui": "workspace:@x/ui@*"}}`}), "ui", []string{"packages/ui/a.js"}},
		"a link":                       {tree{"app/package.json": `{"dependencies": {"a": "link:../b"}}`, "b/package.json": `{}`}, "a", []string{"b/index.js"}},
		"a referenced configuration": {tree{
			"tsconfig.json":      `{"files": [], "references": [{"path": "./tsconfig.node.json"}, {"path": "./tsconfig.app.json"}]}`,
			"tsconfig.node.json": `{"include": ["tools"], "compilerOptions": {"paths": {"%/*": ["tools/*"]}}}`,
			"tsconfig.app.json":  `{"include": ["app/**/*.ts"], "compilerOptions": {"paths": {"%/*": ["code/*"]}}}`,
		}, "%/a", []string{"code/a.ts", "tools/a.ts"}},
		"the last that is extended": {tree{
			"app/tsconfig.json": `{"extends": ["../tsconfig.a", "../tsconfig.b.json"], "compilerOptions": {"baseUrl": "base"}}`,
			"tsconfig.a.json":   `{"compilerOptions": {"paths": {"a": ["one"]}}}`,
			"tsconfig.b.json":   `{"extends": "./app/tsconfig.json", "compilerOptions": {"paths": {"a": ["two"]}}}`,
		}, "a", []string{"app/base/two.ts", "app/base/one.ts", "two.ts"}},
		"a package that is extended": {tree{
			"app/tsconfig.json":                       `{"extends": "@x/config/base.json"}`,
			"packages/typescript-config/package.json": `{"name": "@x/config"}`,
			"packages/typescript-config/base.json":    `{"compilerOptions": {"paths": {"%/*": ["${configDir}/code/*"]}}}`,
		}, "%/a", []string{"app/code/a.ts", "packages/typescript-config/code/a.ts"}},
	} {
		t.Run(name, func(t *testing.T) {
			code := tree{"app/use.ts": "import { target } from '" + c.spec + "';\nexport const use = () => target();\n"}
			for _, source := range c.sources {
				if source != "" {
					code[source] = "export function target() {}\n"
				}
			}
			// Whichever comes first, the code or its settings, the graph is the same.
			for _, g := range []*Graph{code.onto(c.settings.graph()), c.settings.onto(code.graph())} {
				for i, source := range c.sources {
					if source == "" {
						continue
					}
					users := g.Incoming(g.find(t, source+":target"), 0)
					if used := slices.ContainsFunc(users, func(e Edge) bool { return e.Certain && e.From.Name == "use" }); used != (i == 0) {
						t.Errorf("%s has the users %v", source, users)
					}
					if dependents, _ := g.Dependents([]string{source}); i == 0 && !slices.Contains(dependents, "app/use.ts") {
						t.Errorf("%s has the dependents %v", source, dependents)
					}
				}
			}
		})
	}
}
