package oversight

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/semantic/review"
)

// ownSecret has the forms of this program's tokens and invites.
var ownSecret = regexp.MustCompile(`amt_[A-Z2-7]{26}|agentmesh1-[\w-]{60,}`)

// Screen refuses changes that plainly add a credential, since history cannot be
// purged. It must run before any of them is replicated, in an escalation too.
// isSession tells a live session's id from any other UUID.
func Screen(a Attempt, isSession func(id string) bool) error {
	for _, c := range a.Changes {
		if !c.After.HasBlob() || policy.Matches(a.Rules.Policy.CredentialPaths, c.Path) {
			continue
		}
		after, err := blobOf(a.Content, c.After)
		if err != nil {
			return err
		}
		before, err := blobOf(a.Content, c.Before)
		if err != nil {
			return err
		}
		if kind, line := findSecret(c.Path, before, after, isSession); kind != "" {
			return Stop(policy.CredentialFound, fmt.Sprintf("line %d of %s holds %s, and history cannot be purged", line, policy.Spell(c.Path), kind),
				"remove it; or, if it is no secret, list the file under credential_paths in the policy")
		}
	}
	return nil
}

// ScreenText refuses a credential in text that will be replicated or committed.
func ScreenText(what, text string) error {
	if kind, _ := findSecret("text", nil, []byte(text), nil); kind != "" {
		return Stop(policy.CredentialFound, fmt.Sprintf("the %s holds %s", what, kind), "remove it")
	}
	return nil
}

func findSecret(path string, before, after []byte, isSession func(string) bool) (kind string, line int) {
	for _, found := range review.Credentials(path, before, after) {
		if found.Sure {
			return found.Kind, found.Line
		}
	}
	lineAt := func(offset int) int { return 1 + bytes.Count(after[:offset], []byte{'\n'}) }
	if bytes.Contains(after, []byte("amt_")) || bytes.Contains(after, []byte("agentmesh1-")) {
		for _, span := range ownSecret.FindAllIndex(after, 1000) {
			if !bytes.Contains(before, after[span[0]:span[1]]) {
				return "an agentmesh token or invite", lineAt(span[0])
			}
		}
	}
	if offset := FindSessionID(after, isSession); offset >= 0 {
		return "a session's id", lineAt(offset)
	}
	return "", 0
}

// FindSessionID returns the offset of the first live session's id, or -1.
func FindSessionID(content []byte, isSession func(string) bool) int {
	// A random UUID has "-4" at this offset.
	const version, length = 13, 36
	for at := version; isSession != nil && at < len(content); at++ {
		next := bytes.Index(content[at:], []byte("-4"))
		if next < 0 {
			break
		}
		at += next
		start := at - version
		if start+length <= len(content) && content[start+8] == '-' && content[start+18] == '-' && isSession(string(content[start:start+length])) {
			return start
		}
	}
	return -1
}

// KeepsPolicyReadable refuses changes that would leave a tree with a broken
// policy file, which would stop every agent.
func KeepsPolicyReadable(changes []gitobj.Change, tree gitobj.Tree) error {
	if !slices.ContainsFunc(changes, func(c gitobj.Change) bool { return strings.HasPrefix(c.Path, policy.Folder+"/policy.") }) {
		return nil
	}
	rules, err := RulesOf(tree)
	if rules.Broken != nil {
		return Stop(policy.ValidationFailed, fmt.Sprintf("the new policy cannot be read: %v", rules.Broken), "correct it; `agentmesh policy check` tests a file")
	}
	return err
}
