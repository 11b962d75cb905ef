package upstream

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/inert"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Bounds that keep a summary readable, and with the caller's text inside GitHub's limit.
const (
	maxProposalText = 20_000
	maxSectionBytes = 10_000
	maxQuotedRunes  = 200
	maxTraced       = 40  // symbols whose users are looked up
	maxCompared     = 500 // files whose symbols are compared: more than a section can show
	maxUsers        = 50
	maxNamed        = 5
)

// work is what a push would add to the upstream's branch.
type work struct {
	head *record.Version
	// pushed is the tree that the branch ends in.
	pushed   gitobj.Hash
	landings []landed
	changes  []gitobj.Change
	// symbols has an entry for each of the first changes.
	symbols [][]syntax.SymbolChange
	graph   *graph.Graph
}

// landed is a version with its commit's subject. Its intent may be that of the session's earlier work.
type landed struct {
	*record.Version
	subject string
}

func (l *link) landed(version *record.Version) (landed, error) {
	commit, err := l.commitOf(version)
	subject, _, _ := strings.Cut(commit.Message, "\n\n")
	return landed{version, oneLine(subject)}, err
}

func (l *link) gather(head *record.Version, found survey) (w *work, err error) {
	w = &work{head: head, pushed: gitobj.HashFrom(head.Tree)}
	for _, version := range found.pending {
		if isLanding(version) && version.Number > 1 {
			one, err := l.landed(version)
			if err != nil {
				return nil, err
			}
			w.landings = append(w.landings, one)
		}
	}
	base := found.shared
	tree := l.tree(head.Tree)
	if w.changes, err = base.Diff(tree); err != nil {
		return nil, err
	}
	for _, change := range w.changes[:min(len(w.changes), maxCompared)] {
		symbols, err := symbolChanges(base, tree, change)
		if err != nil {
			return nil, err
		}
		w.symbols = append(w.symbols, symbols)
	}
	w.graph, err = l.config.Indexes.Graph(l.codebase.Name, tree)
	return w, err
}

func symbolChanges(from, to gitobj.Tree, change gitobj.Change) ([]syntax.SymbolChange, error) {
	before, err := state.Facts(from, change.Path, change.Before)
	if err != nil {
		return nil, err
	}
	after, err := state.Facts(to, change.Path, change.After)
	return syntax.Diff(before, after), err
}

func (w *work) symbolsOf(change int) []syntax.SymbolChange {
	if change >= len(w.symbols) {
		return nil
	}
	return w.symbols[change]
}

func titleOf(landings []landed) string {
	if len(landings) == 0 {
		return "Changes from agentmesh"
	}
	title := shorten(cmp.Or(landings[0].subject, "Changes from agentmesh"), 100)
	if more := len(landings) - 1; more > 0 {
		title += fmt.Sprintf(", and %s", count(more, "more change"))
	}
	return inert.Text(title)
}

// markdown describes the work for a reviewer. All text from agents is quoted as
// code, so it cannot mention people, close issues or pass for the node's own words.
// It is inert as well, since a squash merge may take it for the commit's message.
func (w *work) markdown() string {
	agents := map[string]bool{}
	for _, version := range w.landings {
		agents[version.Agent] = true
	}
	text := fmt.Sprintf("%s by %s in %s, up to %s (%.12s).\n", count(len(w.landings), "change"), count(len(agents), "agent"),
		count(len(w.changes), "file"), state.VersionName(w.head.Number), gitobj.HashFrom(w.head.Commit))
	return inert.Phrase(text + section("Intent", w.intents()) + section("Symbols", w.files()) + section("Impact", w.impact()) + section("Evidence", w.evidence()))
}

func (w *work) intents() (items []string) {
	for _, version := range w.landings {
		item := fmt.Sprintf("%s by %s: %s", state.VersionName(version.Number), code(version.Agent), code(version.subject))
		shown := 0
		for _, symbol := range version.Symbols {
			if symbol.Rationale != "" && shown < maxNamed {
				item += fmt.Sprintf("\n  - %s: %s", code(cmp.Or(symbol.Name, string(symbol.Path))), code(symbol.Rationale))
				shown++
			}
		}
		items = append(items, item)
	}
	return items
}

func (w *work) files() (items []string) {
	for i, change := range w.changes {
		item := code(change.Path)
		switch {
		case !change.Before.Exists():
			item += " (new)"
		case !change.After.Exists():
			item += " (deleted)"
		}
		byChange := map[syntax.Change][]string{}
		for _, symbol := range w.symbolsOf(i) {
			byChange[symbol.Change] = append(byChange[symbol.Change], symbol.QualifiedName)
		}
		separator := ": "
		for _, kind := range slices.Sorted(maps.Keys(byChange)) {
			item += separator + string(kind) + " " + named(byChange[kind])
			separator = "; "
		}
		items = append(items, item)
	}
	return items
}

// impact names, for each modified symbol, the code that uses it and the tests that reach it.
func (w *work) impact() (items []string) {
	for i, change := range w.changes {
		for _, changed := range w.symbolsOf(i) {
			symbol, found := w.graph.Symbol(graph.SymbolID(change.Path, changed.QualifiedName))
			if changed.Change != syntax.Modified || !found || w.graph.InTestCode(symbol) {
				continue
			}
			if len(items) == maxTraced {
				return append(items, "further modified symbols were not traced")
			}
			items = append(items, fmt.Sprintf("%s in %s: %s", code(symbol.QualifiedName), code(symbol.Path), w.reach(symbol)))
		}
	}
	if len(w.symbols) < len(w.changes) {
		return append(items, "the symbols of further files were not traced")
	}
	if len(items) == 0 && len(w.changes) > 0 {
		return []string{"no symbol that existed before was modified, outside tests"}
	}
	return items
}

func (w *work) reach(symbol graph.Symbol) string {
	var users, tests []string
	edges := w.graph.Incoming(symbol, maxUsers)
	for _, edge := range edges {
		name := edge.From.QualifiedName
		if name == graph.FileScope {
			name = edge.From.Path
		}
		if !w.graph.InTestCode(edge.From) && !slices.Contains(users, name) {
			users = append(users, name)
		}
	}
	for _, test := range w.graph.Tests(symbol, maxNamed) {
		tests = append(tests, test.QualifiedName)
	}
	used, tested := "no use found", "no test found"
	if len(users) > 0 {
		used = "used by " + named(users)
	}
	if len(edges) == maxUsers {
		used += fmt.Sprintf(" (of the first %d references)", maxUsers)
	}
	if len(tests) > 0 {
		tested = "tests include " + named(tests)
	}
	return used + "; " + tested
}

// evidence joins neighbouring versions that have the same steps and results.
func (w *work) evidence() (items []string) {
	if len(w.landings) == 0 {
		return nil
	}
	items = []string{"no run of the gates was on exactly the pushed tree"}
	if proof := w.head.Evidence; proof.GetPassed() && gitobj.HashFrom(proof.Tree) == w.pushed {
		items[0] = "on exactly the pushed tree: " + describeEvidence(proof)
	}
	for rest := w.landings; len(rest) > 0; {
		description, run := describeEvidence(rest[0].Evidence), 1
		for run < len(rest) && describeEvidence(rest[run].Evidence) == description {
			run++
		}
		span := state.VersionName(rest[0].Number)
		if run > 1 {
			span += " to " + state.VersionName(rest[run-1].Number)
		}
		items, rest = append(items, span+": "+description), rest[run:]
	}
	return items
}

func describeEvidence(evidence *record.Evidence) string {
	if len(evidence.GetSteps()) == 0 {
		return "nothing recorded"
	}
	steps := make([]string, len(evidence.Steps))
	for i, step := range evidence.Steps {
		steps[i] = code(step.Name) + " " + step.Status
	}
	text := fmt.Sprintf("%s (profile %s)", strings.Join(steps, ", "), evidence.Profile)
	if !evidence.Verified() {
		text += "; unverified, since no gate that runs a command passed"
	}
	return text
}

func section(heading string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("\n### " + heading + "\n\n")
	for i, item := range items {
		if text.Len()+len(item) > maxSectionBytes {
			fmt.Fprintf(&text, "- and %d more\n", len(items)-i)
			break
		}
		text.WriteString("- " + item + "\n")
	}
	return text.String()
}

func named(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), maxNamed)] {
		quoted = append(quoted, code(name))
	}
	if more := len(names) - maxNamed; more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(quoted, ", ")
}

// code makes a Markdown code span that no text can break out of.
func code(text string) string {
	text = cmp.Or(shorten(oneLine(text), maxQuotedRunes), "(none)")
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

func oneLine(text string) string {
	breaks := func(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), breaks), " ")
}

func shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
