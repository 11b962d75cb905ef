package nodetest

import "strings"

// Library is a function named greet in one language, and a new file that calls
// it. In paths and texts, PKG stands for a folder that each test has to itself.
type Library struct {
	Language               string
	Manifest, ManifestText string
	Path, Text             string
	Params, MoreParams     string
	User, UserText         string
}

// Libraries has one for each language, and Go first.
var Libraries = []Library{
	{
		Language: "go", Manifest: "PKG/go.mod", ManifestText: "module example.com/PKG\n",
		Path: "PKG/lib/lib.go", Text: "package lib\n\nfunc Greet(name string) string { return name }\n",
		Params: "name string", MoreParams: "name, title string",
		User: "PKG/app.go", UserText: "package app\n\nimport \"example.com/PKG/lib\"\n\nfunc run() string { return lib.Greet(\"a\") }\n",
	},
	{
		Language: "python", Manifest: "PKG/__init__.py", ManifestText: "\n",
		Path: "PKG/lib.py", Text: "def greet(name):\n    return name\n",
		Params: "(name)", MoreParams: "(name, title)",
		User: "PKG/app.py", UserText: "from PKG import lib\n\n\ndef run():\n    return lib.greet(\"a\")\n",
	},
	{
		Language: "typescript", Manifest: "PKG/package.json", ManifestText: "{}\n",
		Path: "PKG/lib.ts", Text: "export function greet(name: string) {\n  return name;\n}\n",
		Params: "name: string", MoreParams: "name: string, title: string",
		User: "PKG/app.ts", UserText: "import * as lib from \"./lib\";\n\nexport function run() {\n  return lib.greet(\"a\");\n}\n",
	},
	{
		Language: "rust", Manifest: "PKG/Cargo.toml", ManifestText: "[package]\nname = \"PKG\"\n",
		Path: "PKG/src/lib.rs", Text: "pub fn greet(name: &str) -> usize {\n    name.len()\n}\n",
		Params: "name: &str", MoreParams: "name: &str, title: &str",
		User: "PKG/examples/app.rs", UserText: "fn run() -> usize {\n    PKG::greet(\"a\")\n}\n",
	},
	{
		Language: "java", Manifest: "PKG/pom.xml", ManifestText: "<project/>\n",
		Path: "PKG/Lib.java", Text: "package PKG;\n\nclass Lib {\n    static String greet(String name) { return name; }\n}\n",
		Params: "String name", MoreParams: "String name, String title",
		User: "PKG/App.java", UserText: "package PKG;\n\nclass App {\n    String run() { return Lib.greet(\"a\"); }\n}\n",
	},
}

// In puts the library in a folder.
func (l Library) In(folder string) Library {
	for _, field := range []*string{&l.Manifest, &l.ManifestText, &l.Path, &l.Text, &l.User, &l.UserText} {
		*field = strings.ReplaceAll(*field, "PKG", folder)
	}
	return l
}

// Changed is the library with its function "renamed" or "re-signed".
func (l Library) Changed(how string) string {
	if how == "renamed" {
		return strings.Replace(l.Text, "reet(", "reeting(", 1)
	}
	return strings.Replace(l.Text, l.Params, l.MoreParams, 1)
}

// AdaptedUser is the user, mended for that change.
func (l Library) AdaptedUser(how string) string {
	if how == "renamed" {
		return strings.Replace(l.UserText, "reet(", "reeting(", 1)
	}
	return strings.Replace(l.UserText, `"a"`, `"a", "b"`, 1)
}
