package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/e2e/nodetest"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// conflicts merges, and returns the text of the conflict that must be the answer.
func conflicts(a agent, otherAgent string) string {
	a.T.Helper()
	reply, err := a.Merge(a.T.Context(), "")
	check(a.T, err)
	found := reply.GetConflict().GetConflicts()
	if len(found) == 0 || !strings.HasPrefix(found[0].TheirAgent, otherAgent) {
		a.T.Fatalf("got %v, want a conflict with %s", reply, otherAgent)
	}
	return found[0].Description
}

func TestConflictsBetweenFiles(t *testing.T) {
	t.Parallel()
	files := map[string]string{policyPath: structural}
	add := func(l nodetest.Library) nodetest.Library {
		l = l.In(fmt.Sprintf("p%d", len(files)))
		files[l.Manifest], files[l.Path] = l.ManifestText, l.Text
		return l
	}
	scenarios := map[string]func(t *testing.T, user, changer agent){}
	for _, language := range nodetest.Libraries {
		for how, reason := range map[string]string{"renamed": "removed or renamed", "re-signed": "changed its signature"} {
			userLast, changerLast := add(language), add(language)
			scenarios[language.Language+"/"+how+"/user lands last"] = func(t *testing.T, user, changer agent) {
				l := userLast
				user.MustWrite(l.User, l.UserText)
				user.Ready()
				changer.MustWrite(l.Path, l.Changed(how))
				changer.MustLand()
				wantText(t, conflicts(user, "changer"), reason, l.Path)

				// Writing again without mending it does not get it through.
				user.MustWrite(l.User, "\n"+l.UserText)
				wantText(t, user.WantSubmit(dkodv1.SubmitStatus_CONFLICT).Errors[0].Message, reason, "changer")
				user.MustWrite(l.User, l.AdaptedUser(how))
				user.MustLand()
			}
			scenarios[language.Language+"/"+how+"/changer lands last"] = func(t *testing.T, user, changer agent) {
				l := changerLast
				changer.MustWrite(l.Path, l.Changed(how))
				user.MustWrite(l.User, l.UserText)
				user.MustLand()
				wantText(t, changer.WantSubmit(dkodv1.SubmitStatus_CONFLICT).Errors[0].Message, reason, "user", l.User)

				changer.MustRead(l.User)
				changer.MustWrite(l.User, l.AdaptedUser(how))
				changer.MustLand()
			}
		}
		used, namesake := add(language), add(language)
		scenarios[language.Language+"/a namesake elsewhere"] = func(_ *testing.T, user, changer agent) {
			user.MustWrite(used.User, used.UserText)
			user.Ready()
			changer.MustWrite(namesake.Path, namesake.Changed("renamed"))
			changer.MustLand()
			user.MustMerge()
		}
	}

	twice, kept, hidden := add(nodetest.Libraries[0]), add(nodetest.Libraries[0]), add(nodetest.Libraries[0])
	scenarios["one name twice in a package"] = func(t *testing.T, user, changer agent) {
		const helper = "package lib\n\nfunc helper() {}\n"
		ours := strings.Replace(twice.Path, "lib.go", "a.go", 1)
		user.MustWrite(ours, helper)
		user.Ready()
		changer.MustWrite(strings.Replace(twice.Path, "lib.go", "b.go", 1), helper)
		changer.MustLand()
		wantText(t, conflicts(user, "changer"), "both changes declare helper")
		user.MustWrite(ours, helper+"\n// Still here.\n")
		user.WantSubmit(dkodv1.SubmitStatus_CONFLICT)
		user.Replace(ours, "helper", "other")
		user.MustLand()
	}
	scenarios["keeping one's own side is a decision that holds"] = func(t *testing.T, user, changer agent) {
		user.MustWrite(kept.User, kept.UserText)
		changer.MustWrite(kept.Path, kept.Changed("re-signed"))
		changer.MustLand()
		user.WantSubmit(dkodv1.SubmitStatus_CONFLICT)
		reply, err := user.Resolve(t.Context(), &dkodv1.ResolveRequest{Resolution: dkodv1.ResolutionMode_RESOLUTION_MODE_PROCEED})
		check(t, err)
		if !reply.Success || reply.ConflictsRemaining != 0 {
			t.Errorf("got %v", reply)
		}
	}
	scenarios["behind a conflict within a file"] = func(t *testing.T, user, changer agent) {
		user.MustWrite(hidden.User, hidden.UserText)
		user.MustWrite("notes.txt", "ours\n")
		changer.MustWrite(hidden.Path, hidden.Changed("renamed"))
		changer.MustWrite("notes.txt", "theirs\n")
		changer.MustLand()
		user.WantSubmit(dkodv1.SubmitStatus_CONFLICT)
		user.Replace("notes.txt", "theirs", "both")
		wantText(t, user.WantSubmit(dkodv1.SubmitStatus_CONFLICT).Errors[0].Message, "Greet", "changer")
	}

	node := startProject(t, files)
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			user, changer := node.AgentOn(t, "", "user"), node.AgentOn(t, "", "changer")
			scenario(t, user, changer)
			check(t, user.Close(t.Context()))
			check(t, changer.Close(t.Context()))
		})
	}
}
