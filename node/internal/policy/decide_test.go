package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func changesTo(paths ...string) []Change {
	changes := make([]Change, len(paths))
	for i, path := range paths {
		changes[i].Path = path
	}
	return changes
}

func deletions(count int) (changes []Change, paths []string) {
	for i := range count {
		paths = append(paths, fmt.Sprint("old/", i))
		changes = append(changes, Change{Path: paths[i], Deleted: true})
	}
	return changes, paths
}

func summary(v Ruling) string {
	var stops []string
	for _, stop := range v.Stops {
		stops = append(stops, strings.TrimSpace(fmt.Sprintf("%s %s %s", stop.Code, stop.Decider, List(stop.Paths))))
	}
	return strings.Join(stops, "; ")
}

func TestDecide(t *testing.T) {
	rules := Default()
	rules.ProtectedPaths, rules.ApprovalPaths = []string{"db/**"}, []string{"auth"}
	fifty, _ := deletions(50)
	sixty, sixtyPaths := deletions(60)
	landing := &Landing{Submission: 2, Profile: Standard}
	theirs, own := Discarded{Version: "v3", Agent: "other", Whole: true}, Discarded{Version: "v2", Own: true, Whole: true}
	for name, c := range map[string]struct {
		Case
		want string
	}{
		"an ordinary change":         {Case{Changes: changesTo("a.go"), Landing: landing}, ""},
		"a namesake of a folder":     {Case{Changes: changesTo("db2/a", "x/db/a", "author.go"), Landing: landing}, ""},
		"only ungranted paths stop":  {Case{Changes: changesTo("db/a", "db/b"), Grants: []Grant{{Code: ProtectedPath, Paths: []string{"db/a"}}}}, "protected_path operator db/b"},
		"a grant of another stop":    {Case{Changes: changesTo("db/a"), Grants: []Grant{{Code: DestructiveAction, Paths: []string{"db/a"}}}}, "protected_path operator db/a"},
		"a name that is not text":    {Case{Changes: changesTo("db/\xff\n")}, `protected_path operator "db/\xff\n"`},
		"an operator needs no grant": {Case{Operator: true, Changes: append(changesTo("db/a"), sixty...)}, ""},
		"an operator needs approval": {Case{Operator: true, Changes: changesTo("auth/a"), Landing: landing}, "approval_required reviewer auth/a"},
		"an earlier approval": {Case{Changes: changesTo("auth/a"), Landing: landing,
			Grants: []Grant{{Code: ApprovalRequired, Subject: SubmissionSubject(1), Paths: []string{"auth/a"}}}}, "approval_required reviewer auth/a"},
		"a grant of the policy, for a new setup": {Case{Changes: changesTo(Path), Setup: new("make"),
			Grants: []Grant{{Code: ProtectedPath, Paths: []string{Path}}}}, "protected_path operator " + Path},
		"an operator's new setup": {Case{Operator: true, Changes: changesTo(Path), Setup: new("make")}, ""},
		"stale before approval":   {Case{Changes: changesTo("auth/a"), Landing: &Landing{Profile: Structural}}, "stale_evidence"},
		"fifty deletions":         {Case{Changes: fifty}, ""},
		"more than were granted":  {Case{Changes: sixty, Grants: []Grant{{Code: DestructiveAction, Subject: "delete", Paths: sixtyPaths[:59]}}}, "destructive_action operator old/59"},
		"its own revert":          {Case{Changes: []Change{{Path: "a", Discards: []Discarded{own}}}}, ""},
		"another's revert":        {Case{Changes: []Change{{Path: "a", Discards: []Discarded{theirs}}}}, "destructive_action operator a"},
		"a rollback over others":  {Case{Changes: []Change{{Path: "a", Discards: []Discarded{own, theirs}}}}, "unsafe_recovery"},
		"both scopes": {Case{TokenPaths: []string{"src"}, Work: Work{Paths: []string{"src/a/**"}}, Changes: changesTo("src/a/x", "src/b", "top")},
			"scope_expansion operator top; scope_expansion reviewer src/b"},
		"a folder named like a pattern": {Case{TokenPaths: []string{"app/[id]/**"}, Changes: changesTo("app/[id]/page.tsx")}, ""},
		"a member of a target":          {Case{Work: Work{Symbols: []string{"Cat"}}, Changes: []Change{{Path: "a", Symbols: []string{"Cat.Sound"}}}}, ""},
		"a target in another file":      {Case{Work: Work{Symbols: []string{"b::Cat"}}, Changes: []Change{{Path: "a", Symbols: []string{"Cat"}}}}, "scope_expansion reviewer a"},
		"a deviation at the landing": {Case{Work: Work{Paths: []string{"src"}}, Changes: changesTo("a"), Landing: landing,
			Grants: []Grant{{Code: ScopeExpansion, Subject: "work", Paths: []string{"a"}, Pending: true}}}, "scope_expansion reviewer a"},
		"scopes that never meet": {Case{TokenPaths: []string{"docs/**"}, Work: Work{Paths: []string{"src/**"}}}, "orientation_missing operator"},
		"a fix with a rider":     {Case{Broken: errors.New("x"), Operator: true, Changes: changesTo(Path, "a.go")}, "orientation_missing"},
		"a fix alone":            {Case{Broken: errors.New("x"), Operator: true, Changes: changesTo(Path), Landing: landing}, ""},
	} {
		if c.Broken == nil {
			c.Policy = rules
		}
		if got := summary(Decide(c.Case)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestDecidePush(t *testing.T) {
	cautious := Case{Policy: Policy{PushNeedsGrant: true}, Grants: []Grant{{Code: ExternalAction, Subject: "push a"}, {Code: ExternalAction, Subject: "push main"}}}
	for _, c := range []struct {
		Case
		push    Push
		stopped bool
	}{
		{Case{}, Push{Branch: "a", PullRequest: true}, false},
		{Case{Broken: errors.New("x")}, Push{Branch: "a"}, true},
		{Case{Operator: true}, Push{Branch: "main", Default: true}, false},
		{cautious, Push{Branch: "a"}, false},
		{cautious, Push{Branch: "a", PullRequest: true}, true},
		{cautious, Push{Branch: "b"}, true},
		{cautious, Push{Branch: "main", Default: true}, true},
	} {
		if got := DecidePush(c.Case, c.push); (len(got.Stops) > 0) != c.stopped {
			t.Errorf("%+v under %+v: %v", c.push, c.Case, got)
		}
	}
}

func TestFenceHoldsEverySpelling(t *testing.T) {
	fence := Policy{ProtectedPaths: []string{"Café/keys/**"}}.Protected()
	rapid.Check(t, func(t *rapid.T) {
		var spelled strings.Builder
		for _, name := range rapid.SampledFrom([][]string{{"café", "keys"}, {"cafe\u0301", "\u212aey\u017f"}, {".agentmesh"}, {"agentm~1"}}).Draw(t, "folder") {
			for _, r := range name {
				spelled.WriteString(rapid.SampledFrom([]string{string(r), strings.ToUpper(string(r)), "\u200c" + string(r)}).Draw(t, "letter"))
			}
			spelled.WriteString(rapid.SampledFrom([]string{"/", `\`, "./", " /", "::$INDEX_ALLOCATION/"}).Draw(t, "separator"))
		}
		if path := spelled.String() + "a"; !fence.Holds(path) || fence.Holds("x"+path) {
			t.Fatalf("the fence is wrong about %q", path)
		}
	})
}

func TestTemplateHasTheDefaults(t *testing.T) {
	load := func(text string) Policy {
		p, err := Load(func(path string) ([]byte, error) {
			if path != Path {
				return nil, fs.ErrNotExist
			}
			return []byte(text), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		p.AgentModeSet, p.EvidenceProfileSet = false, false
		return p
	}
	if got := load(Template); !reflect.DeepEqual(got, Default()) {
		t.Errorf("the template gives %+v", got)
	}
	examples := load(strings.NewReplacer("\n# ", "\n# ", "\n#", "\n").Replace(strings.ReplaceAll(Template, "\n#  ", "\n  ")))
	if len(examples.ProtectedPaths)*len(examples.ApprovalPaths)*len(examples.CredentialPaths)*len(examples.Verify) != 1 {
		t.Errorf("the template's examples give %+v", examples)
	}
}
