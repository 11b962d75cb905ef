package state

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// filesPerCount bounds the pause that one entry of a reindex causes, and the work that an election wastes.
const filesPerCount = 256

// agreedExtractor is the newest extractor that every member's build has, or has replaced.
func (s *Store) agreedExtractor() (uint32, error) {
	version, err := s.ClusterVersion()
	if err != nil {
		return 0, err
	}
	return s.steps[version].extractor, nil
}

// NeedsReindex reports whether this build can, and the cluster version lets it, give a codebase better facts.
func (s *Store) NeedsReindex(codebase *record.Codebase) (bool, error) {
	agreed, err := s.agreedExtractor()
	return agreed == syntax.ExtractorVersion && codebase.Extractor < agreed, err
}

// extractorsOf lists, oldest first, the extractors under which a codebase's new files must have facts. A build has
// only one extractor, so until the switch its facts stand in for an earlier one's. The first that are stored hold for all.
func (s *Store) extractorsOf(name string) ([]uint32, error) {
	agreed, err := s.agreedExtractor()
	if err != nil {
		return nil, err
	}
	codebase, err := shared[record.Codebase](s, codebasePrefix+name)
	if codebase == nil {
		return []uint32{agreed}, err
	}
	behind, err := s.NeedsReindex(codebase)
	if !behind {
		return []uint32{codebase.Extractor}, err
	}
	// With both, landings cannot keep a reindex from catching up.
	return []uint32{codebase.Extractor, agreed}, err
}

// ReindexStep does the next part of a codebase's reindex, from wherever the last leader left it: it stores
// and counts some files' facts, or else makes the switch. It does nothing unless NeedsReindex.
func (s *Store) ReindexStep(ctx context.Context, log Log, name string) error {
	codebase, err := s.Codebase(name)
	if err != nil {
		return err
	}
	if behind, err := s.NeedsReindex(codebase); !behind || err != nil {
		return err
	}
	totals, err := reindexOf(s, spaceOf(name), syntax.ExtractorVersion)
	if err != nil {
		return err
	}
	count := &record.CountFacts{Extractor: syntax.ExtractorVersion, Version: codebase.Version, Tree: codebase.Tree, Files: filesPerCount}
	if totals != nil {
		count.Version, count.Tree, count.Counted = totals.Version, totals.Tree, totals.Files
	}
	command := &record.Command{Action: &record.Command_CountFacts{CountFacts: count}}
	tree := s.content(name).tree(count.Tree)
	files, err := filesAfter(tree, count.Counted, filesPerCount)
	if err == nil && totals != nil && len(files) == 0 {
		command.Action = &record.Command_SwitchExtractor{SwitchExtractor: &record.SwitchExtractor{Extractor: count.Extractor}}
		files, err = tree.Diff(s.Head(codebase))
	}
	if err != nil {
		return err
	}
	upload := s.NewUpload(log, name)
	for _, c := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := upload.addFacts(ctx, c, func() (*syntax.Facts, error) { return Facts(tree, c.Path, c.After) }); err != nil {
			return err
		}
	}
	if err := upload.Flush(ctx); err != nil {
		return err
	}
	return upload.Do(ctx, command)
}
