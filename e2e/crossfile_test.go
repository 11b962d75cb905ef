package e2e

import (
	"fmt"
	"strings"
	"testing"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// library is a function named greet in one language, and a new file that calls
// it. In paths and texts, PKG stands for a folder that each test has to itself.
type library struct {
	language               string
	manifest, manifestText string
	path, text             string
	params, moreParams     string
	user, userText         string
}

var libraries = []library{
	{
		language: "go", manifest: "PKG/go.mod", manifestText: "module example.com/PKG\n",
		path: "PKG/lib/lib.go", text: "package lib\n\nfunc Greet(name string) string { return name }\n",
		params: "name string", moreParams: "name, title string",
		user: "PKG/app.go", userText: "package app\n\nimport \"example.com/PKG/lib\"\n\nfunc run() string { return lib.Greet(\"a\") }\n",
	},
	{
		language: "python", manifest: "PKG/__init__.py", manifestText: "\n",
		path: "PKG/lib.py", text: "def greet(name):\n    return name\n",
		params: "(name)", moreParams: "(name, title)",
		user: "PKG/app.py", userText: "from PKG import lib\n\n\ndef run():\n    return lib.greet(\"a\")\n",
	},
	{
		language: "typescript", manifest: "PKG/package.json", manifestText: "{}\n",
		path: "PKG/lib.ts", text: "export function greet(name: string) {\n  return name;\n}\n",
		params: "name: string", moreParams: "name: string, title: string",
		user: "PKG/app.ts", userText: "import * as lib from \"./lib\";\n\nexport function run() {\n  return lib.greet(\"a\");\n}\n",
	},
	{
		language: "rust", manifest: "PKG/Cargo.toml", manifestText: "[package]\nname = \"PKG\"\n",
		path: "PKG/src/lib.rs", text: "pub fn greet(name: &str) -> usize {\n    name.len()\n}\n",
		params: "name: &str", moreParams: "name: &str, title: &str",
		user: "PKG/examples/app.rs", userText: "fn run() -> usize {\n    PKG::greet(\"a\")\n}\n",
	},
	{
		language: "java", manifest: "PKG/pom.xml", manifestText: "<project/>\n",
		path: "PKG/Lib.java", text: "package PKG;\n\nclass Lib {\n    static String greet(String name) { return name; }\n}\n",
		params: "String name", moreParams: "String name, String title",
		user: "PKG/App.java", userText: "package PKG;\n\nclass App {\n    String run() { return Lib.greet(\"a\"); }\n}\n",
	},
}

func (l library) in(folder string) library {
	for _, field := range []*string{&l.manifest, &l.manifestText, &l.path, &l.text, &l.user, &l.userText} {
		*field = strings.ReplaceAll(*field, "PKG", folder)
	}
	return l
}

func (l library) changed(how string) string {
	if how == "renamed" {
		return strings.Replace(l.text, "reet(", "reeting(", 1)
	}
	return strings.Replace(l.text, l.params, l.moreParams, 1)
}

func (l library) adaptedUser(how string) string {
	if how == "renamed" {
		return strings.Replace(l.userText, "reet(", "reeting(", 1)
	}
	return strings.Replace(l.userText, `"a"`, `"a", "b"`, 1)
}

// conflicts merges, and returns the text of the conflict that must be the answer.
func (a agent) conflicts(otherAgent string) string {
	a.t.Helper()
	reply, err := a.Merge(a.t.Context(), "")
	check(a.t, err)
	found := reply.GetConflict().GetConflicts()
	if len(found) == 0 || !strings.HasPrefix(found[0].TheirAgent, otherAgent) {
		a.t.Fatalf("got %v, want a conflict with %s", reply, otherAgent)
	}
	return found[0].Description
}

func TestConflictsBetweenFiles(t *testing.T) {
	files := map[string]string{policyPath: structural}
	add := func(l library) library {
		l = l.in(fmt.Sprintf("p%d", len(files)))
		files[l.manifest], files[l.path] = l.manifestText, l.text
		return l
	}
	scenarios := map[string]func(t *testing.T, user, changer agent){}
	for _, language := range libraries {
		for how, reason := range map[string]string{"renamed": "removed or renamed", "re-signed": "changed its signature"} {
			userLast, changerLast := add(language), add(language)
			scenarios[language.language+"/"+how+"/user lands last"] = func(t *testing.T, user, changer agent) {
				l := userLast
				user.write(l.user, l.userText)
				user.ready()
				changer.write(l.path, l.changed(how))
				changer.land()
				wantText(t, user.conflicts("changer"), reason, l.path)

				// Writing again without mending it does not get it through.
				user.write(l.user, "\n"+l.userText)
				wantText(t, user.submit(dkodv1.SubmitStatus_CONFLICT).Errors[0].Message, reason, "changer")
				user.write(l.user, l.adaptedUser(how))
				user.land()
			}
			scenarios[language.language+"/"+how+"/changer lands last"] = func(t *testing.T, user, changer agent) {
				l := changerLast
				changer.write(l.path, l.changed(how))
				user.write(l.user, l.userText)
				user.land()
				wantText(t, changer.submit(dkodv1.SubmitStatus_CONFLICT).Errors[0].Message, reason, "user", l.user)

				changer.read(l.user)
				changer.write(l.user, l.adaptedUser(how))
				changer.land()
			}
		}
		used, namesake := add(language), add(language)
		scenarios[language.language+"/a namesake elsewhere"] = func(_ *testing.T, user, changer agent) {
			user.write(used.user, used.userText)
			user.ready()
			changer.write(namesake.path, namesake.changed("renamed"))
			changer.land()
			user.merge()
		}
	}

	twice, kept, hidden := add(libraries[0]), add(libraries[0]), add(libraries[0])
	scenarios["one name twice in a package"] = func(t *testing.T, user, changer agent) {
		const helper = "package lib\n\nfunc helper() {}\n"
		ours := strings.Replace(twice.path, "lib.go", "a.go", 1)
		user.write(ours, helper)
		user.ready()
		changer.write(strings.Replace(twice.path, "lib.go", "b.go", 1), helper)
		changer.land()
		wantText(t, user.conflicts("changer"), "both changes declare helper")
		user.write(ours, helper+"\n// Still here.\n")
		user.submit(dkodv1.SubmitStatus_CONFLICT)
		user.edit(ours, "helper", "other")
		user.land()
	}
	scenarios["keeping one's own side is a decision that holds"] = func(t *testing.T, user, changer agent) {
		user.write(kept.user, kept.userText)
		changer.write(kept.path, kept.changed("re-signed"))
		changer.land()
		user.submit(dkodv1.SubmitStatus_CONFLICT)
		reply, err := user.Resolve(t.Context(), &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_PROCEED})
		check(t, err)
		if !reply.Success || reply.ConflictsRemaining != 0 {
			t.Errorf("got %v", reply)
		}
	}
	scenarios["behind a conflict within a file"] = func(t *testing.T, user, changer agent) {
		user.write(hidden.user, hidden.userText)
		user.write("notes.txt", "ours\n")
		changer.write(hidden.path, hidden.changed("renamed"))
		changer.write("notes.txt", "theirs\n")
		changer.land()
		user.submit(dkodv1.SubmitStatus_CONFLICT)
		user.edit("notes.txt", "theirs", "both")
		wantText(t, user.submit(dkodv1.SubmitStatus_CONFLICT).Errors[0].Message, "Greet", "changer")
	}

	node := startNode(t, writeProject(t, files))
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			user, changer := node.agentOn(t, "", "user"), node.agentOn(t, "", "changer")
			scenario(t, user, changer)
			check(t, user.Close(t.Context()))
			check(t, changer.Close(t.Context()))
		})
	}
}
