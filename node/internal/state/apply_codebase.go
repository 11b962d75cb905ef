package state

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/big"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// putUploaded is putParts for the command of an Upload.
func (a *applier) putUploaded(parts []*record.Part) error {
	if err := a.checkEpoch(); err != nil {
		return err
	}
	return a.putParts(parts)
}

// putParts keeps the first value that it is given for a key.
func (a *applier) putParts(parts []*record.Part) error {
	for _, part := range parts {
		if len(part.Data) == 0 || !isPartKey(part.Key) {
			return refuse(record.Refusal_REFUSAL_INVALID, "a part is empty or has a key that is not for content")
		}
		key := a.space.part(partKey(part.Key))
		held, err := a.get(key)
		if err != nil {
			return err
		}
		if held != nil {
			continue
		}
		if base, _ := deltaOf(part.Data); base != "" && part.Key[0] != chunkTag {
			if err := a.requirePart(base); err != nil {
				return fmt.Errorf("the base of a delta %w", err)
			}
		}
		if part.Key[0] != chunkTag && isChunked(part.Data) {
			a.store.chunked.Add(1)
		}
		a.set(key, part.Data)
	}
	return nil
}

func (a *applier) createCodebase(c *record.CreateCodebase) error {
	name := a.command.Codebase
	first, err := load[record.Version](a, a.space.version(1))
	switch {
	case err != nil:
		return err
	case first != nil && first.ChangesetId == c.GetImportId():
		return nil
	case first != nil:
		return refuse(record.Refusal_REFUSAL_EXISTS, "the codebase %q exists: import under another name with --name", name)
	}
	if err := a.checkEpoch(); err != nil {
		return err
	}
	codebase := &record.Codebase{
		Name:      name,
		Tree:      gitobj.EmptyTreeHash[:],
		Extractor: c.GetExtractor(),
		Upstream:  c.GetUpstream(),
		Shallow:   c.GetShallow(),
	}
	a.setAuthor(codebase, c.GetAuthor())
	version := &record.Version{
		Number:      1,
		Commit:      c.GetCommit(),
		Tree:        c.GetTree(),
		Time:        a.command.Time,
		ChangesetId: c.GetImportId(),
		Identity:    c.GetIdentity(),
		Intent:      "Import",
	}
	if err := a.appendVersion(codebase, version); err != nil {
		return err
	}
	return a.putCodebase(codebase)
}

func (a *applier) codebase() (*record.Codebase, error) {
	codebase, err := load[record.Codebase](a, codebasePrefix+a.command.Codebase)
	if err == nil && codebase == nil {
		return nil, refuse(record.Refusal_REFUSAL_NOT_FOUND, "there is no codebase %q", a.command.Codebase)
	}
	return codebase, err
}

func (a *applier) putCodebase(codebase *record.Codebase) error {
	return a.put(codebasePrefix+codebase.Name, codebase)
}

func (a *applier) content() *content { return &content{a, a.space, a.store.caches} }

// requirePart checks the store itself: what a cache holds differs between nodes.
func (a *applier) requirePart(key partKey) error {
	held, err := a.get(a.space.part(key))
	if err == nil && held == nil {
		return errMissing
	}
	return err
}

func (a *applier) require(h gitobj.Hash) error {
	if err := a.requirePart(objectKey(h)); err != nil {
		return fmt.Errorf("object %s %w", h, err)
	}
	return nil
}

// changes diffs two trees, and checks that all of the second is stored.
func (a *applier) changes(from, to []byte) ([]gitobj.Change, error) {
	stored := a.content()
	changes, err := stored.tree(from).DiffFolders(stored.tree(to), func(_, h gitobj.Hash) error { return a.require(h) })
	if err != nil {
		return nil, err
	}
	for _, c := range changes {
		if c.After.HasBlob() {
			if err := a.require(c.After.Hash); err != nil {
				return nil, err
			}
		}
	}
	return changes, nil
}

// appendVersion moves the head. The counts and the digest come from what this
// node has stored, not from the proposer, so equal digests show that two nodes hold the same.
func (a *applier) appendVersion(codebase *record.Codebase, version *record.Version) error {
	if version.Number != codebase.Version+1 {
		return refuse(record.Refusal_REFUSAL_STALE, "version %d does not follow version %d", version.Number, codebase.Version)
	}
	commit := gitobj.HashFrom(version.Commit)
	if err := a.require(commit); err != nil {
		return err
	}
	changes, err := a.changes(codebase.Tree, version.Tree)
	if err != nil {
		return err
	}
	if err := a.countChanges(codebase, changes); err != nil {
		return err
	}
	codebase.Version, codebase.Commit, codebase.Tree = version.Number, version.Commit, version.Tree
	a.set(a.space.commit(commit), []byte(ordered(version.Number)))
	return a.put(a.space.version(version.Number), version)
}

func (a *applier) countChanges(codebase *record.Codebase, changes []gitobj.Change) error {
	t := tally{codebase: codebase, content: a.content()}
	t.digest.SetBytes(codebase.GraphDigest)
	for _, c := range changes {
		if err := t.count(c.Path, c.Before, -1); err != nil {
			return err
		}
		if err := t.count(c.Path, c.After, +1); err != nil {
			return err
		}
	}
	codebase.GraphDigest = t.sum()
	return nil
}

// tally keeps a codebase's counts and digest in step with its files.
type tally struct {
	codebase *record.Codebase
	content  *content
	digest   big.Int
}

// count adds a file (sign +1) or takes it away (sign -1).
func (t *tally) count(path string, e gitobj.Entry, sign int64) error {
	if !e.Exists() {
		return nil
	}
	var facts storedFacts
	if e.Mode.IsRegular() {
		var err error
		facts, err = t.content.storedFacts(factsKey(path, e.Hash, t.codebase.Extractor))
		if err != nil {
			return fmt.Errorf("the record of symbols for %q %w", path, err)
		}
	}
	hash := sha256.New()
	hash.Write(binary.BigEndian.AppendUint32([]byte(path+"\x00"), uint32(e.Mode)))
	hash.Write(e.Hash[:])
	hash.Write(facts.encoded)
	term := new(big.Int).SetBytes(hash.Sum(nil))
	t.digest.Add(&t.digest, term.Mul(term, big.NewInt(sign)))

	// Unsigned arithmetic wraps, so a sign of -1 subtracts.
	c := t.codebase
	c.Files += uint64(sign)
	c.Symbols += uint64(sign) * facts.symbols
	if facts.language != "" {
		if c.Languages == nil {
			c.Languages = map[string]uint64{}
		}
		c.Languages[facts.language] += uint64(sign)
		if c.Languages[facts.language] == 0 {
			delete(c.Languages, facts.language)
		}
	}
	return nil
}

func (t *tally) sum() []byte {
	modulus := new(big.Int).Lsh(big.NewInt(1), 8*sha256.Size)
	return new(big.Int).Mod(&t.digest, modulus).FillBytes(make([]byte, sha256.Size))
}
