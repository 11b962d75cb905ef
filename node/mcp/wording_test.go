package mcp

import "testing"

func TestAdviceNamesToolsAndLeavesUsersTextAlone(t *testing.T) {
	for advice, want := range map[string]string{
		"nothing was submitted: Submit, then Verify, then Merge":                    "nothing was submitted: dk_submit, then dk_verify, then dk_merge",
		`there is no file "a, Merge" in this session: FileList shows what there is`: `there is no file "a, Merge" in this session: dk_file_list shows what there is`,
		`Close in "a.go" has changed since you last read it`:                        `Close in "a.go" has changed since you last read it`,
		"other is also changing Verify in a.go, with Context.Done and Merge(a)":     "other is also changing Verify in a.go, with Context.Done and Merge(a)",
		"name one of a, b, as with --codebase":                                      "name one of a, b, as the repo",
		"opened on another node. Connect again":                                     "opened on another node. dk_connect again",
	} {
		if got := inToolWords(advice); got != want {
			t.Errorf("%q became %q", advice, got)
		}
	}
	const failure = "--- FAIL: Merge, then Close\nFix it, then Submit"
	if got := inToolWordsAtEnd(failure); got != "--- FAIL: Merge, then Close\nFix it, then dk_submit" {
		t.Errorf("a test's output became %q", got)
	}
}
