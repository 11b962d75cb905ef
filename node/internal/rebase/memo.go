package rebase

import (
	"context"
	"errors"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// Memo keeps the latest merge of each file's texts, for a change that is merged onto one head after another.
// It is not safe for concurrent use.
type Memo map[memoKey]Merged

type memoKey struct {
	path string
	opt  merge.Options
}

// ErrNotInMemo is the error of a merge that needs more than its memo holds.
var ErrNotInMemo = errors.New("the texts of a file have not been merged yet")

// Remembering gives rules that merge texts only if a memo lacks them, and then add them to it.
func (r Rules) Remembering(memo Memo) Rules {
	r.memo = memo
	return r
}

// OnlyFrom gives rules that merge no text: what a memo lacks is ErrNotInMemo.
func (r Rules) OnlyFrom(memo Memo) Rules {
	r.memo, r.onlyMemo = memo, true
	return r
}

func (r Rules) recallOrMerge(ctx context.Context, path string, s Sides, opt merge.Options) (Merged, error) {
	if r.memo == nil || !s.needTextMerge() {
		return mergeUntil(ctx, path, s, opt)
	}
	key := memoKey{path, opt}
	if known, ok := r.memo[key]; ok && known.entries() == s.entries() {
		return known, nil
	}
	if r.onlyMemo {
		return Merged{}, ErrNotInMemo
	}
	m, err := mergeUntil(ctx, path, s, opt)
	if err == nil {
		r.memo[key] = m
	}
	return m, err
}

func (s Sides) entries() [3]gitobj.Entry {
	return [...]gitobj.Entry{s.Base.Entry, s.Ours.Entry, s.Theirs.Entry}
}
