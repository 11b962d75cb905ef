package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/agentmesh/agentmesh/"

// importRules lists what each package imports from this module, outside its tests. Before you add
// to a list, check that the reason still holds. Names leave out "node/internal/".
var importRules = []importRule{
	{"cmd/agentmesh", "Parses, calls and prints. A node's insides stay behind package node and the API.",
		`cmd/agentmesh/internal/demo cmd/agentmesh/internal/mcpsetup envelope internal/atomicfile internal/scriptedagent mesh/agh node
		node/api/agentmesh/v1 node/api/dkod/v1 node/client node/mcp node/runner node/workdir semantic/merge`},
	{"cmd/agentmesh/internal/demo", "Drives nodes as any client would.",
		"internal/scriptedagent node/api/agentmesh/v1 node/api/dkod/v1 node/client"},
	{"node", "Wires the parts together, and so is the one package that may know them all.",
		`admin alert attributes auth consensus crew delegation disk doctor envelope fault gates gitpush index internal/atomicfile internal/badgerdb internal/version landing landing/schedule mesh
		mesh/agh mesh/natsbridge monitor node/api/agentmesh/v1 node/client node/mcp plan policy policy/strictyaml preflight
		reclaim reindex rpc scrub session session/feed session/presence state state/record upstream verify web web/dashboard`},
	{"node/client", "The SDK: a program that uses it must not link a node.",
		"excerpt node/api/agentmesh/v1 node/api/dkod/v1"},
	{"node/mcp", "A client of the API, so that it can run apart from the node.",
		"eventfilter excerpt internal/notify internal/version node/api/agentmesh/v1 node/api/dkod/v1 node/client node/workdir"},
	{"node/runner", "A client of the API, so that the node never holds a model's credentials.",
		"hosttools internal/atomicfile internal/notify node/api/agentmesh/v1 node/client node/runner/internal/acp node/workdir sandbox"},
	{"node/workdir", "A client of the API, so that it can run apart from the node.",
		"internal/atomicfile internal/notify node/api/agentmesh/v1 node/api/dkod/v1 node/client"},
	{"node/api/agentmesh/v1", "Extends the frozen protocol, never the reverse.",
		"node/api/dkod/v1"},
	{"rpc", "Translates between the API and the parts that decide. Merges go through session, never straight to landing.",
		`admin auth consensus crew delegation envelope excerpt fault gates gitobj internal/cache landing/schedule mesh/agh
		node/api/agentmesh/v1 node/api/dkod/v1 oversight patch plan policy preflight query rebase reclaim scrub semantic/review session
		session/feed state state/record undo upstream verify workspace`},
	{"web", "Serves health and speaks git's protocol. What a push lands is for gitpush to decide.",
		"auth excerpt fault gitobj gitpush upstream"},
	{"gitpush", "Joins a quarantine to a session, from outside both. It never calls the queue itself.",
		"auth excerpt fault gitobj landing landing/schedule oversight rebase session state upstream verify workspace"},
	{"web/dashboard", "Calls the API with the viewer's token, so it can show no more than that allows.",
		"node/api/agentmesh/v1 node/client"},
	{"monitor", "Reads the parts' counters, so that they need not know of it.",
		"admin auth consensus disk fault landing landing/schedule mesh/agh scrub session state verify"},
	{"doctor", "Looks at the parts, and reports in the API's terms.",
		"admin consensus disk node/api/agentmesh/v1 oversight policy preflight scrub session state survey verify"},
	{"scrub", "Has each store check and mend itself, and knows none of their formats.",
		"consensus disk fault internal/badgerdb internal/notify state"},
	{"reindex", "Only says when. What a step does is the state's.",
		"consensus state state/record"},
	{"reclaim", "Has the state free and purge, and each store erase. What else holds content is for node to name.",
		"consensus disk fault gitobj internal/atomicfile internal/badgerdb internal/notify state state/record survey"},
	{"query", "Answers in the API's terms about a tree that it is handed. It knows no session.",
		`fault gitobj node/api/agentmesh/v1 node/api/dkod/v1 semantic/graph semantic/search semantic/syntax state
		state/record`},
	{"plan", "Hands out work items and ends their leases. It knows no session, and lands nothing.",
		`auth consensus disk fault index internal/atomicfile internal/notify oversight plan/checklist policy semantic/graph
		semantic/search state state/record`},
	{"alert", "Finds what needs a person and runs a command for it. It changes nothing that is replicated.",
		"consensus crew disk internal/badgerdb internal/notify oversight plan state state/record"},
	{"crew", "Tells people how sessions stand, and reads them. It changes none.",
		"consensus fault landing/schedule semantic/merge session session/presence state state/record"},
	{"delegation", "Joins AGH to sessions and the plan, from outside them.",
		"envelope fault gitobj mesh/agh oversight plan policy session state state/record"},
	{"session", "Takes an agent's calls to the parts that decide. It knows no gRPC, and reaches Raft only through state, gates and landing.",
		`attributes disk envelope fault gates gitobj index internal/badgerdb internal/cache internal/notify landing landing/schedule mesh/agh oversight policy rebase
		semantic/graph semantic/merge semantic/review semantic/search semantic/syntax session/feed session/presence state state/record
		undo verify workspace`},
	{"undo", "Plans a revert from the history and the graph. It knows no session, and writes nothing.",
		"fault gitobj index rebase semantic/graph state state/record"},
	{"session/feed", "Delivers the stored events. It knows no session.",
		"eventfilter fault gitobj internal/notify state state/record"},
	{"session/presence", "Advice that expires, so it stays out of the replicated state.",
		"internal/notify session/feed"},
	{"workspace", "Decides what an edit does, with no lock, disk or clock.",
		"fault gitobj rebase semantic/graph semantic/merge semantic/syntax state state/record"},
	{"upstream", "A pull lands through the queue like any change. It needs no session.",
		`excerpt fault gates gitobj index inert internal/atomicfile landing policy rebase semantic/graph semantic/merge
		semantic/syntax state state/record upstream/internal/forge upstream/internal/git`},
	{"upstream/internal/forge", "Speaks to GitHub, and knows no codebase.",
		"fault"},
	{"upstream/internal/git", "Runs git, and knows no codebase.",
		"fault gitobj"},
	{"preflight", "Tries the gates on a head. It lands nothing.",
		"excerpt fault gates gitobj internal/atomicfile internal/notify oversight policy state state/record verify"},
	{"landing", "Runs on the leader, from replicated state alone: the session may be on another node.",
		`attributes consensus excerpt fault gates gitobj index inert landing/schedule oversight policy rebase state
		state/record verify`},
	{"gates", "Picks a node and makes evidence, for sessions and the queue alike, so it knows neither.",
		"consensus excerpt fault gitobj index oversight policy state state/record verify"},
	{"rebase", "Merges trees, the same for a session, a pull and the queue.",
		"attributes gitobj index semantic/graph semantic/merge state"},
	{"oversight", "Gathers facts from the state for policy to rule on.",
		"fault gitobj policy policy/strictyaml semantic/review semantic/syntax state state/record"},
	{"policy", "Rules on the facts that it is handed, and reads no state.",
		"envelope policy/strictyaml"},
	{"auth", "Tokens are replicated state, and their roles are policy's.",
		"fault internal/atomicfile policy state state/record"},
	{"admin", "Looks after members and backups, and knows nothing of code.",
		"consensus fault internal/atomicfile internal/notify state state/record survey"},
	{"survey", "Knows who the members are, and not how to reach them.",
		"state state/record"},
	{"index", "Derived from the state on each node, and never written back.",
		"gitobj internal/cache semantic/graph semantic/search state"},
	{"verify", "Judges the trees that it is handed. It knows no cluster, so any node can run it.",
		`gitobj internal/cache internal/notify policy policy/strictyaml semantic/graph semantic/syntax state/record
		verify/internal/checkout verify/internal/checks verify/internal/findings verify/internal/folder verify/internal/pipeline
		sandbox verify/internal/toolchain`},
	{"verify/internal/checkout", "Joins a folder, its toolchain and the sandbox. It knows files, not git or policy.",
		`hosttools sandbox verify/internal/findings verify/internal/folder verify/internal/repository
		verify/internal/toolchain`},
	{"verify/internal/checks", "Reads the graph, and runs no command.",
		"semantic/graph semantic/syntax verify/internal/findings"},
	{"verify/internal/pipeline", "Only reads a settings file.",
		"policy/strictyaml"},
	{"verify/internal/repository", "Only keeps downloads.",
		"internal/atomicfile"},
	{"verify/internal/toolchain", "Says which commands to run, and leaves running them to checkout.",
		"verify/internal/folder"},
	{"state", "Apply only writes, so no policy or gates. Facts are extracted before a command is proposed.",
		`consensus disk fault gitobj internal/atomicfile internal/badgerdb internal/cache internal/notify semantic/graph semantic/merge
		semantic/syntax state/record`},
	{"state/statetest", "Stands in for a cluster of one.",
		"consensus gitobj state state/record"},
	{"attributes", "Asks git about the files that it is handed. It knows no codebase.",
		"fault gitobj internal/cache"},
	{"gitobj", "Git's objects as values, over any store.",
		"fault internal/cache"},
	{"disk", "Stores bytes, whatever they mean.",
		"fault internal/badgerdb"},
	{"consensus", "Knows nothing of what entries mean, or of the network that carries them.",
		"consensus/internal/calls consensus/internal/logstore internal/badgerdb internal/notify"},
	{"consensus/internal/logstore", "Stores entries, whatever they mean.",
		"internal/badgerdb"},
	{"mesh", "Carries bytes between nodes, whatever they mean.",
		"internal/atomicfile internal/notify"},
	{"mesh/agh", "Takes its network as an interface, and knows nothing of code.",
		"envelope internal/cache internal/notify mesh/agh/internal/store mesh/agh/internal/stream"},
	{"mesh/agh/internal/store", "Stores records, whatever they mean.",
		"internal/badgerdb"},
	{"mesh/agh/internal/stream", "A wire format, with no node behind it.",
		"envelope"},
	{"mesh/natsbridge", "Moves envelopes unchanged, and knows no peers.",
		"envelope"},
	{"e2e/nodetest", "Drives a node from a test, as its clients do.",
		"node/api/agentmesh/v1 node/api/dkod/v1 node/client"},
	{"docs/examples/guest", "Shows that a peer needs only the wire format.",
		"envelope"},
	{"semantic/review", "Reads the graph, and runs nothing.",
		"semantic/graph semantic/internal/refs semantic/syntax"},
	{"semantic/search", "Sits beside the graph, so that a landing never waits for it.",
		"semantic/graph semantic/internal/radix semantic/syntax"},
	{"semantic/graph", "Works from stored facts, not from syntax trees.",
		"semantic/internal/radix semantic/internal/refs semantic/syntax"},
	{"semantic/merge", "Merges one file, so it needs no graph.",
		"semantic/internal/members semantic/internal/outline semantic/syntax"},
	{"semantic/internal/members", "Reads more of a file than its facts hold, for merges alone.",
		"semantic/internal/outline"},
	{"semantic/syntax", "The way from source bytes to facts.",
		"semantic/internal/cst semantic/internal/extract semantic/internal/outline semantic/internal/refs semantic/internal/wire"},
	{"semantic/internal/extract", "Fills the record of one file.",
		"semantic/internal/cst semantic/internal/refs"},
	{"semantic/internal/refs", "The record of one file, the same for every language.",
		"semantic/internal/wire"},
	{"semantic/internal/outline", "Parses, and remembers recent results.",
		"internal/cache semantic/internal/cst"},
}

// leaves import nothing from this module, so that any package can use them without taking on more.
const leaves = `cmd/agentmesh/internal/mcpsetup consensus/internal/calls e2e e2e/gittest e2e/internal/ledger envelope
	eventfilter excerpt fault inert internal/atomicfile internal/badgerdb internal/cache internal/notify internal/version
	landing/schedule node/api node/api/dkod/v1 patch plan/checklist policy/strictyaml
	semantic/internal/cst semantic/internal/radix semantic/internal/wire state/record verify/internal/checkout/gooverlay
	verify/internal/findings verify/internal/folder hosttools sandbox internal/scriptedagent node/runner/internal/acp`

type importRule struct{ pkg, reason, imports string }

func shortName(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, module), "node/internal/")
}

// listPackages returns a field of go list, such as Imports, for each package of the module.
func listPackages(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		packages[shortName(paths[0])] = paths[1:]
	}
	return packages
}

func TestImportsAreAsListed(t *testing.T) {
	t.Parallel()
	rules := slices.Clone(importRules)
	for pkg := range strings.FieldsSeq(leaves) {
		rules = append(rules, importRule{pkg: pkg, reason: "It is a leaf."})
	}
	packages := listPackages(t, "Imports")
	for _, rule := range rules {
		imports, exists := packages[rule.pkg]
		if !exists {
			t.Errorf("%s is listed twice, or is not a package", rule.pkg)
		}
		delete(packages, rule.pkg)
		unused := strings.Fields(rule.imports)
		for _, path := range imports {
			if !strings.HasPrefix(path, module) {
				continue
			}
			if at := slices.Index(unused, shortName(path)); at >= 0 {
				unused = slices.Delete(unused, at, at+1)
			} else {
				t.Errorf("%s imports %s, which is not on its list. %s", rule.pkg, shortName(path), rule.reason)
			}
		}
		if len(unused) > 0 {
			t.Errorf("%s does not import %v: shorten its list", rule.pkg, unused)
		}
	}
	for pkg := range packages {
		t.Errorf("%s has no entry: add it to importRules or to leaves", pkg)
	}
}

func TestImportsKeepOutNetworkingAndCgo(t *testing.T) {
	t.Parallel()
	for pkg, deps := range listPackages(t, "Deps") {
		pure := pkg == "envelope" || strings.HasPrefix(pkg, "semantic/")
		portable := slices.Contains([]string{"envelope", "node/client", "node/mcp", "node/runner", "node/workdir"}, pkg)
		for _, dep := range deps {
			if pure && dep == "net" || portable && strings.Contains(dep, "tree-sitter") {
				t.Errorf("%s must not depend on %s", pkg, dep)
			}
		}
	}
}
