package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Work is what the policy needs to know of the selected work item.
type Work struct {
	ID string
	// Paths and Symbols are its targets. With neither, it narrows nothing.
	Paths, Symbols  []string
	AgentMode       Mode
	EvidenceProfile Profile
	// LacksLink and LacksReadiness are its gates that have not passed.
	LacksLink, LacksReadiness bool
	Finished                  bool
	// WaitsFor says which other items must land first, if any.
	WaitsFor string
}

// Source says where an effective value comes from.
type Source string

// The sources, from the first that counts to the last.
const (
	FromSession Source = "session"
	FromWork    Source = "work"
	FromPolicy  Source = "policy"
	FromDefault Source = "default"
)

// ParseMode reads a mode in any letter case. Empty text is no mode.
func ParseMode(text string) (Mode, error) {
	return parseWord("agent mode", text, Autonomous, Guided, Interactive)
}

// ParseProfile reads an evidence profile in any letter case. Empty text is no profile.
func ParseProfile(text string) (Profile, error) {
	return parseWord("evidence profile", text, Structural, Standard, Strict)
}

func parseWord[T ~string](what, text string, words ...T) (T, error) {
	word := T(strings.ToLower(strings.TrimSpace(text)))
	if word != "" && !slices.Contains(words, word) {
		return "", fmt.Errorf("%.60q is not an %s: use one of %v", text, what, words)
	}
	return word, nil
}

// Mode is the first mode that is set. No decision of this package reads it: it
// sets how often an agent reports, and never what it may do.
func (p Policy) Mode(session Mode, work Work) (Mode, Source) {
	switch {
	case session != "":
		return session, FromSession
	case work.AgentMode != "":
		return work.AgentMode, FromWork
	case p.AgentModeSet:
		return p.AgentMode, FromPolicy
	}
	return Guided, FromDefault
}

// Profile is the policy's evidence profile, or the work's if that is stricter.
func (p Policy) Profile(work Work) (Profile, Source) {
	switch {
	case p.EvidenceProfile.Below(work.EvidenceProfile):
		return work.EvidenceProfile, FromWork
	case p.EvidenceProfileSet:
		return p.EvidenceProfile, FromPolicy
	}
	return p.EvidenceProfile, FromDefault
}

// Below reports whether a profile asks for less evidence than another. No
// profile is below all.
func (p Profile) Below(other Profile) bool {
	order := []Profile{Structural, Standard, Strict}
	return slices.Index(order, p) < slices.Index(order, other)
}

// EvidenceRequired says what Verify runs under a profile.
func (p Policy) EvidenceRequired(profile Profile) []string {
	required := []string{"syntax", "references"}
	if p.Setup != "" && profile != Structural && (p.Verify == nil || len(p.Verify) > 0) {
		required = append(required, "setup: "+p.Setup)
	}
	switch {
	case profile == Structural:
	case p.Verify != nil:
		for _, gate := range p.Verify {
			if gate.Required {
				required = append(required, gate.Name+": "+gate.Run)
			}
		}
	case profile == Strict:
		required = append(required, "the project's own checks, with all tests")
	default:
		required = append(required, "the project's own checks, with the affected tests")
	}
	return required
}

// covers reports whether a change lies inside the work's targets.
func (w Work) covers(c Change) bool {
	if len(w.Paths)+len(w.Symbols) == 0 || Matches(w.Paths, c.Path) {
		return true
	}
	return len(c.Symbols) > 0 && !slices.ContainsFunc(c.Symbols, func(name string) bool { return !w.targets(c.Path, name) })
}

// targets takes a symbol by its qualified name, its own name, or its container's.
func (w Work) targets(file, symbol string) bool {
	return slices.ContainsFunc(w.Symbols, func(target string) bool {
		target = strings.TrimPrefix(target, file+"::")
		return symbol == target || strings.HasPrefix(symbol, target+".") || strings.HasSuffix(symbol, "."+target)
	})
}

// MayOverlap is false only if no file can match both lists of patterns. An
// empty list matches every file.
func MayOverlap(a, b []string) bool {
	nested := func(outer, inner string) bool { return outer == "" || strings.HasPrefix(inner+"/", outer+"/") }
	for _, x := range a {
		for _, y := range b {
			if nested(Root(x), Root(y)) || nested(Root(y), Root(x)) {
				return true
			}
		}
	}
	return len(a) == 0 || len(b) == 0
}

// encloses is true only if every file that the patterns match is inside the fence.
func (f Fence) encloses(patterns []string) bool {
	return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool {
		return !slices.Contains(f, fold(pattern)) && (Root(pattern) == "" || !f.Holds(Root(pattern)))
	})
}
