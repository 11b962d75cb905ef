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

// SymbolRecords lists as many changed symbols as fit in a submission, first those with a rationale.
func (w *Workspace) SymbolRecords() []*record.SymbolChange {
	var explained, plain []*record.SymbolChange
	for _, path := range w.modified {
		for _, r := range recordsOf(path, w.drafts[path]) {
			if r.Rationale != "" {
				explained = append(explained, r)
			} else {
				plain = append(plain, r)
			}
		}
	}
	records, size := slices.Concat(explained, plain), 0
	for i, r := range records {
		size += proto.Size(r)
		if size > maxSymbolRecords {
			return records[:i]
		}
	}
	return records
}

// CheckRationales refuses an edit after which a submission could not carry every rationale.
func (e *Edit) CheckRationales() error {
	if e.w.updateFor(e.header, e.drafts, nil).rationaleBytes > maxSymbolRecords {
		return fault.New(fault.Limit, "the rationales of one submission are over 96 KiB together: shorten them, or split the change")
	}
	return nil
}

// rationaleBytes is the size of a draft's records that have a rationale.
func rationaleBytes(path string, d Draft) (size int) {
	if len(d.Rationale) == 0 {
		return 0
	}
	for _, r := range recordsOf(path, d) {
		if r.Rationale != "" {
			size += proto.Size(r)
		}
	}
	return size
}

// recordsOf lists the symbols that a draft changes or has a rationale for.
func recordsOf(path string, d Draft) []*record.SymbolChange {
	changes := slices.Clone(d.Symbols)
	for _, name := range slices.Sorted(maps.Keys(d.Rationale)) {
		if !slices.ContainsFunc(changes, func(c SymbolChange) bool { return c.Name == name }) {
			changes = append(changes, SymbolChange{Name: name, Change: syntax.Modified})
		}
	}
	records := make([]*record.SymbolChange, len(changes))
	for i, c := range changes {
		records[i] = &record.SymbolChange{
			Path:      []byte(path),
			Name:      strings.ToValidUTF8(c.Name, "\uFFFD"),
			Kind:      string(c.Kind),
			Change:    string(c.Change),
			Rationale: d.Rationale[c.Name],
		}
	}
	return records
}
