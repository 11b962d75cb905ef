package upstream

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func (m *team) purge(path string) {
	m.t.Helper()
	purge := &record.Purge{Id: path, Paths: [][]byte{[]byte(path)}}
	check(m.t, m.config.Log.Do(m.t.Context(), &record.Command{Codebase: name, Action: &record.Command_Purge{Purge: purge}}))
}

func (m *team) collect() {
	m.t.Helper()
	garbage, err := m.store.FindGarbage(m.t.Context(), name, time.Now())
	check(m.t, err)
	_, err = garbage.Free(m.t.Context(), func(ctx context.Context, entry []byte, _ func() error) ([]byte, error) {
		return m.config.Log(ctx, entry)
	})
	check(m.t, err)
}

func TestAnUpstreamIsUsableAgainOnceItIsRewrittenToo(t *testing.T) {
	for how, imported := range map[string]files{"imported": {"key": "secret\n"}, "landed": {}} {
		t.Run(how, func(t *testing.T) {
			imported["app.go"] = program("1", "1")
			m := newTeam(t, imported)
			m.land("leak", files{"key": "secret, changed\n"})
			m.push()
			m.person.Git("merge", pushed)
			m.commitUpstream(files{"colleague.txt": "not pulled yet\n"})
			m.purge("key")

			// A pull that fails may leave commits from behind the cut, without their files.
			_, err := m.Pull(t.Context(), PullRequest{AllowUnrelated: true})
			equal(t, "refusal", fault.CodeOf(err), state.CodePurged)
			m.storeCommitAlone()
			m.collect()
			_, err = m.Push(t.Context(), PushRequest{})
			equal(t, "a push onto the old branch", strings.Contains(fmt.Sprint(err), "delete that branch"), true)

			m.person.Git("-c", "alias.rewrite=!FILTER_BRANCH_SQUELCH_WARNING=1 git filter-branch", "rewrite", "--index-filter", "git rm --cached --ignore-unmatch key")
			m.person.Git("push", "--force", "origin", "HEAD", ":"+DefaultBranch)
			m.pull(PullRequest{AllowUnrelated: true})
			m.holds(files{"colleague.txt": "not pulled yet\n", "key": gone})
			m.collect()
			m.land("go on", files{"app.go": program("2", "1")})
			m.push()
			equal(t, "commits with the file", m.origin.Git("log", "--all", "--format=%H", "--", "key"), "")
			m.soundMirror()
		})
	}
}

// storeCommitAlone stores the upstream's first commit, and nothing that it names.
func (m *team) storeCommitAlone() {
	first := m.person.Git("rev-list", "--max-parents=0", "HEAD")
	commit := gitobj.Object{Type: gitobj.CommitObject, Data: []byte(m.person.Git("cat-file", "commit", first) + "\n")}
	equal(m.t, "the commit", commit.Hash().String(), first)
	upload := m.store.NewUpload(m.config.Log, name)
	check(m.t, upload.AddObject(m.t.Context(), commit.Hash(), commit))
	check(m.t, upload.Flush(m.t.Context()))
}
