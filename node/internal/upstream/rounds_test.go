package upstream

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var long = flag.Bool("long", false, "run many more random histories")

// TestRandomRounds mixes landings, pushes, pulls and each way of taking work
// upstream. Agents and people keep to files of their own, so no pull may have a
// conflict, and each must leave every file as its owner last wrote it. No push may
// lose a change, repeat one, or touch the people's file. There are few contents, so that changes are often taken back and made again.
func TestRandomRounds(t *testing.T) {
	seeds, count := 1, 5
	if *long {
		seeds, count = 20, 6
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rounds{team: newTeam(t, files{"mesh/keep": "", "mesh/a": "0", "people": "0"}), random: rand.New(rand.NewPCG(uint64(seed), 0))}
			r.want, r.taken = files{"mesh/a": "0", "people": "0"}, map[string]bool{}
			moves := []func(){r.landOne, r.pushAll, r.takeUpstream, r.commitOutside, r.pullAll, r.pullAll}
			for range count {
				// Every round has the order that needs care; the rest falls between.
				for _, move := range []func(){r.landOne, r.pushAll, r.landOne, r.takeUpstream} {
					move()
					moves[r.random.IntN(len(moves))]()
				}
			}
			r.pullAll()
		})
	}
}

type rounds struct {
	*team
	random *rand.Rand
	want   files
	// offered is the commit last pushed, until the upstream takes it.
	offered string
	// taken holds the changesets that the upstream has taken.
	taken map[string]bool
}

func (r *rounds) landOne() {
	edit := files{"mesh/" + string(rune('a'+r.random.IntN(2))): []string{"0", "1", gone}[r.random.IntN(3)]}
	r.t.Log("land", edit)
	r.land("edit", edit)
	maps.Copy(r.want, edit)
}

func (r *rounds) pushAll() {
	request := PushRequest{Squash: r.random.IntN(4) == 0}
	r.t.Log("push, squash", request.Squash)
	result := r.pushAs(request)
	r.offered = result.Commit.String()
	equal(r.t, "the branch", r.origin.Git("rev-parse", DefaultBranch), r.offered)
	equal(r.t, "the agents' files", r.origin.Git("rev-parse", r.offered+":mesh"), r.soundMirror().Git("rev-parse", "main:mesh"))
	equal(r.t, "changes to people's files", r.origin.Git("diff", "main..."+r.offered, "--", "people"), "")
	if len(result.Changesets) == 0 {
		// The branch stays as it was, and has nothing to offer.
		r.offered = ""
		return
	}
	seen := maps.Clone(r.taken)
	for _, changeset := range r.onOffer() {
		if seen[changeset] {
			r.t.Fatalf("the branch repeats %s", changeset)
		}
		seen[changeset] = true
	}
}

func (r *rounds) onOffer() []string {
	changesets := strings.Fields(r.origin.Git("log", "--format=%(trailers:key=Changeset,valueonly)", "main.."+r.offered))
	return slices.DeleteFunc(changesets, func(id string) bool { return strings.HasPrefix(id, pullChangeset) })
}

func (r *rounds) commitOutside() {
	r.want["people"] = strconv.Itoa(r.random.IntN(3))
	r.t.Log("outside", r.want["people"])
	r.commitUpstream(files{"people": r.want["people"]})
}

// takeUpstream sets the agents' files as a person who settled git's conflicts would.
func (r *rounds) takeUpstream() {
	if r.offered == "" {
		return
	}
	take := func(commit, message string) {
		r.person.Git("checkout", "--no-overlay", commit, "--", "mesh")
		r.person.Commit(message, nil)
	}
	way := []string{"merge", "squash", "squash with trailers", "rebase"}[r.random.IntN(4)]
	r.t.Log(way)
	// A squash with no trailers and no net change leaves no trace, and then the next push offers that work again.
	if way != "squash" || r.origin.Git("diff", "main..."+r.offered) != "" {
		for _, changeset := range r.onOffer() {
			r.taken[changeset] = true
		}
	}
	switch span := "HEAD.." + r.offered; way {
	case "merge":
		r.person.Git("merge", "--no-ff", "--no-commit", "--strategy=ours", r.offered)
		take(r.offered, "Merge")
	case "squash":
		take(r.offered, "Squash")
	case "squash with trailers":
		take(r.offered, "Squash\n\n"+r.person.Git("log", "--first-parent", "--format=%B", span))
	case "rebase":
		for _, commit := range strings.Fields(r.person.Git("rev-list", "--reverse", "--first-parent", "--no-merges", span)) {
			take(commit, r.person.Git("log", "-1", "--format=%B", commit))
		}
	}
	r.person.Git("push", "origin", "main")
	r.offered = ""
}

func (r *rounds) pullAll() {
	r.t.Log("pull")
	r.pull(PullRequest{})
	if r.holds(r.want); r.t.Failed() {
		r.t.FailNow()
	}
}
