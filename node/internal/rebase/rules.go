package rebase

import (
	"cmp"
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// Rules say how files are merged. With the zero value, two edits to one symbol conflict, and attributes are not read.
type Rules struct {
	// WithinSymbols tells whether two edits to one symbol may be combined. It is asked only when there are such edits.
	WithinSymbols func() bool
	Attributes    *attributes.Reader

	ctx      context.Context
	memo     Memo
	onlyMemo bool
}

// Until gives rules under which a merge fails once a context has ended.
func (r Rules) Until(ctx context.Context) Rules {
	r.ctx = ctx
	return r
}

// Merge merges one file, under the attributes that it has in a tree.
func (r Rules) Merge(tree gitobj.Files, path string, s Sides) (Merged, error) {
	ctx := cmp.Or(r.ctx, context.Background())
	var opt merge.Options
	if s.needTextMerge() && r.Attributes != nil {
		found, err := r.Attributes.Lookup(tree, []string{"merge"}, path)
		if err != nil {
			return Merged{}, err
		}
		switch found[path]["merge"] {
		case attributes.Unset, "binary":
			s.Obstacle = "both changed it, and .gitattributes says that it is not to be merged"
		case "union":
			opt.Union = true
		}
	}
	strict, err := r.recallOrMerge(ctx, path, s, opt)
	if err != nil || strict.Clean() || strict.text == nil || r.WithinSymbols == nil || !r.WithinSymbols() {
		return strict, err
	}
	opt.WithinSymbols = true
	m, err := r.recallOrMerge(ctx, path, s, opt)
	for _, c := range strict.Conflicts {
		if !slices.ContainsFunc(m.Conflicts, func(left merge.Conflict) bool { return left.Symbol == c.Symbol }) {
			m.Combined = append(m.Combined, Place{path, c.Symbol})
		}
	}
	return m, err
}

func (s Sides) needTextMerge() bool {
	return s.Obstacle == "" && s.Ours.Mode.IsRegular() && s.Theirs.Mode.IsRegular() &&
		s.Ours.Hash != s.Theirs.Hash && s.Base.Hash != s.Ours.Hash && s.Base.Hash != s.Theirs.Hash
}
