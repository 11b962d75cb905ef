package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/e2e/internal/ledger"
	"github.com/agentmesh/agentmesh/node/client"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults the fault tests inject (default: a few)")
	faultSeed  = flag.Uint64("fault-seed", 0, "the seed of the fault tests (default: a new one)")
	faultKinds = flag.String("fault-kinds", "", "inject only the kinds of fault that match this regular expression")
)

// faultRun is one run of the fault test.
type faultRun struct {
	wiring wiring
	// newDrive is nil where a node cannot have a disk of its own.
	newDrive func(*process) drive
	// first is the faults that it begins with, and all that it injects unless -faults says otherwise.
	first []string
}

// gateFailure is what the project's test prints when it fails.
const gateFailure = "the slots test fails"

// faultProject has a test that takes a few milliseconds, and is run in the sandbox if there is one.
func faultProject(t *testing.T) (dir string, gated bool) {
	files := map[string]string{
		policyPath: "verify: sh test.sh\n",
		"test.sh":  `test "$(grep -c '^func Slot' slots.go)" = 3 && test ! -e ` + brokenFile + " || { echo " + gateFailure + "; exit 1; }\n",
		slotsFile:  slotsSource(ledger.Slots{}),
	}
	t.Run("gates", func(t *testing.T) {
		needSandbox(t)
		gated = true
	})
	if !gated {
		files[policyPath] = structural
	}
	return writeProject(t, files), gated
}

// run takes a seed, which fixes the faults and the agents' dice, but not how the processes are scheduled.
func (r faultRun) run(t *testing.T) {
	seed := cmp.Or(*faultSeed, rand.Uint64())
	t.Logf("-fault-seed %d", seed)
	kinds, first := r.kinds(t)
	project, gated := faultProject(t)
	f := &fleet{t: t, wiring: r.wiring, newDrive: r.newDrive}
	f.found(3, project)
	f.joinLaptop()
	load := startWorkload(f, ledger.Head{Version: 1, Commit: f.nodes.agreeOn("v1").Commit}, seed, gated)
	watch := load.startWatch(seed)

	n, took := newNemesis(f, load), map[string]time.Duration{}
	random, began := rand.New(rand.NewPCG(seed, 0)), time.Now()
	for i, kind := range schedule(random, first, slices.Sorted(maps.Keys(kinds)), cmp.Or(*faultCount, len(r.first))) {
		outage := time.Duration(50+random.IntN(650)) * time.Millisecond
		n.longIsDue = n.longIsDue || i%100 == 49
		struck := time.Now()
		t.Logf("%s fault %d: %s, %v", struck.Format("15:04:05.000"), i+1, kind, outage)
		n.random = rand.New(rand.NewPCG(random.Uint64(), 0))
		if n.strike(kinds[kind], outage); t.Failed() {
			return
		}
		n.counts[kind]++
		took[kind] += time.Since(struck)
	}
	f.settle()
	load.finish()
	for _, p := range f.nodes {
		if n.drafts.check(p); n.latent[p] {
			n.scrub(p)
		}
	}
	n.wantNoOtherDamage()

	if err := load.ledger.Linearizable(); err != nil {
		t.Error(err)
	}
	f.wantEqualStates()
	commits := clonedCommits(t, f.laptop)
	check(t, load.ledger.ExactlyOnce(commits))
	f.nodes.agreeOn(fmt.Sprint("v", 1+len(commits)))
	watch.wantMerges(commits)
	if file := f.nodes.fileWith(n.secrets...); file != "" {
		t.Errorf("a secret that was purged is back in %s", file)
	}
	t.Logf("in %v:\n%s", time.Since(began).Round(time.Second), faultTables(n.counts, took, load.tally(), f.logCounts()))
}

// kinds returns what the run can do and -fault-kinds allows, and those that it begins with.
func (r faultRun) kinds(t *testing.T) (kinds map[string]func(*nemesis), first []string) {
	wanted, err := regexp.Compile(*faultKinds)
	check(t, err)
	kinds = damageFaults()
	maps.Copy(kinds, clusterFaults)
	maps.Copy(kinds, reclaimFaults)
	if r.newDrive != nil {
		maps.Copy(kinds, driveFaults)
	}
	if maps.DeleteFunc(kinds, func(kind string, _ func(*nemesis)) bool { return !wanted.MatchString(kind) }); len(kinds) == 0 {
		t.Skipf("skipped: this run has no fault that matches %s", wanted)
	}
	return kinds, slices.DeleteFunc(slices.Clone(r.first), func(kind string) bool { return kinds[kind] == nil })
}

// faultTables is in Markdown, for docs/faults.md.
func faultTables(faults map[string]int, took map[string]time.Duration, events ...map[string]int) string {
	text, total := "| Fault | Times | Seconds |\n|---|---|---|\n", 0
	for _, kind := range slices.Sorted(maps.Keys(faults)) {
		text += fmt.Sprintf("| %s | %d | %.0f |\n", kind, faults[kind], took[kind].Seconds())
		total += faults[kind]
	}
	text += fmt.Sprintf("| **In all** | **%d** | |\n\n| Meanwhile | Times |\n|---|---|\n", total)
	for _, counts := range events {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			text += fmt.Sprintf("| %s | %d |\n", name, counts[name])
		}
	}
	return text
}

func (f *fleet) logCounts() map[string]int {
	counts := map[string]int{}
	for _, p := range f.ever {
		log := p.log()
		for name, phrase := range map[string]string{
			"snapshots taken":              "took a snapshot",
			"snapshots installed":          "caught up from a snapshot",
			"states built anew":            "the state is mended",
			"Raft logs set aside":          "the Raft log is damaged, and is set aside",
			"stores of sessions set aside": "the store of sessions and inboxes is damaged",
		} {
			counts[name] += strings.Count(log, phrase)
		}
	}
	return counts
}

// wantEqualStates has every node hash its whole state at one index, and one of them read all its objects back.
func (f *fleet) wantEqualStates() {
	f.t.Helper()
	operator := f.laptop.dial(client.AdminToken)
	eventually(f.t, "every node gives its digest", func() bool {
		reply, err := operator.Check(f.t.Context())
		check(f.t, err)
		digests := slices.Collect(maps.Values(reply.Comparison.GetDigests()))
		answered := len(digests) == len(f.nodes) && !slices.Contains(digests, "")
		if reply.Diverged || len(reply.Codebases[0].Problems) > 0 || answered && len(slices.Compact(digests)) > 1 {
			f.t.Fatalf("the states differ or are damaged: %v", reply)
		}
		return answered
	})
}

// clonedCommits is what git makes of a node's history. It also checks the head's files, byte for byte.
func clonedCommits(t *testing.T, p *process) (commits []ledger.Commit) {
	clone := gittest.Clone(t, p.gitURL("project"))
	wantSame(t, "git fsck", clone.Git("fsck", "--strict"), "")
	var slots ledger.Slots
	log := clone.Git("log", "--reverse", "--patch", "--unified=0", "--no-renames", "--min-parents=1",
		"--format=%x00%H %(trailers:key=Changeset,valueonly,separator=%x2C)")
	for _, text := range strings.Split(log, "\x00")[1:] {
		header, patch, _ := strings.Cut(text, "\n")
		var commit ledger.Commit
		commit.Hash, commit.Changeset, _ = strings.Cut(header, " ")
		commit.Changeset = strings.TrimSuffix(commit.Changeset, ".1") // each is submitted once
		for line := range strings.SplitSeq(patch, "\n") {
			if name, ok := strings.CutPrefix(line, "+made "); ok {
				commit.Added = append(commit.Added, name)
				content, _ := os.ReadFile(filepath.Join(clone.Dir, "changes", name))
				wantSame(t, "at the head, "+name, string(content), "made "+name+"\n")
			} else if strings.HasPrefix(line, "+") {
				slots = withSlots(slots, line)
			}
		}
		commit.Slots = slots
		commits = append(commits, commit)
	}
	wantSame(t, slotsFile, clone.Git("show", "HEAD:"+slotsFile)+"\n", slotsSource(slots))
	return commits
}

// testAgain runs one test in a process of its own, against a binary.
func testAgain(name, binary string) *exec.Cmd {
	return exec.Command(os.Args[0], "-test.run=^"+name+"$", "-test.v", "-binary="+binary,
		fmt.Sprint("-faults=", *faultCount), fmt.Sprint("-fault-seed=", *faultSeed), "-fault-kinds="+*faultKinds)
}
