package workspace

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Limits on text that is replicated, in bytes.
const (
	maxRationale = 8 << 10
	// maxSymbolRecords bounds a submission's list of symbols. Those with a
	// rationale must fit; the rest are cut.
	maxSymbolRecords = 96 << 10
)

// SymbolRecords lists the changed symbols for a submission.
func (w *Workspace) SymbolRecords() []*record.SymbolChange {
	records, _ := symbolRecords(w.modified, w.Draft)
	return records
}

// CheckRationales refuses an edit after which a submission could not carry every rationale.
func (e *Edit) CheckRationales() error {
	if _, whole := symbolRecords(e.w.updateFor(e.header, e.drafts, nil).modified, e.draft); !whole {
		return fault.New(fault.Limit, "the rationales of one submission are over 96 KiB together: shorten them, or split the change")
	}
	return nil
}

// symbolRecords lists the changed symbols, first those with a rationale. whole
// is false if one of those did not fit.
func symbolRecords(paths []string, draftOf func(string) Draft) (records []*record.SymbolChange, whole bool) {
	var explained, plain []*record.SymbolChange
	for _, path := range paths {
		d := draftOf(path)
		changes := slices.Clone(d.Symbols)
		for _, name := range slices.Sorted(maps.Keys(d.Rationale)) {
			if !slices.ContainsFunc(changes, func(c SymbolChange) bool { return c.Name == name }) {
				changes = append(changes, SymbolChange{Name: name, Change: syntax.Modified})
			}
		}
		for _, c := range changes {
			r := &record.SymbolChange{
				Path:      []byte(path),
				Name:      strings.ToValidUTF8(c.Name, "\uFFFD"),
				Kind:      string(c.Kind),
				Change:    string(c.Change),
				Rationale: d.Rationale[c.Name],
			}
			if r.Rationale != "" {
				explained = append(explained, r)
			} else {
				plain = append(plain, r)
			}
		}
	}
	size := 0
	for _, r := range slices.Concat(explained, plain) {
		size += proto.Size(r)
		if size > maxSymbolRecords {
			break
		}
		records = append(records, r)
	}
	return records, len(records) >= len(explained)
}
