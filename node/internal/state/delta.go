package state

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// A landing changes a few bytes of a file, of its facts and of each folder above
// it. So each is stored as a delta, in git's format, against the one that it
// replaces. Apply takes a delta only after its base, and a base is deleted only after its deltas.
const (
	// maxDeltaDepth is how many deltas may stand on one whole value. A read applies them all.
	maxDeltaDepth = 12
	// Below the first size a delta saves nothing, and above the second a read would copy too much.
	minDeltaSource, maxDeltaSource = 256, 4 << 20
)

var errDamagedDelta = fmt.Errorf("%w: its delta does not fit its base", errUnsound)

// packDelta returns nil if the content is better stored whole.
func packDelta(stored partReader, key, base partKey, o gitobj.Object, encode encoder) *record.Part {
	if base == "" || len(o.Data) < minDeltaSource || len(o.Data) > maxDeltaSource {
		return nil
	}
	source, err := stored.read(base, 0)
	if err != nil || source.depth >= maxDeltaDepth || len(source.Data) > maxDeltaSource {
		return nil
	}
	delta := gitobj.Delta(source.Data, o.Data)
	if len(delta) > min(len(o.Data)/2, chunkSize) {
		return nil
	}
	// This may be the only copy, so it is read back before it is trusted.
	if again, err := gitobj.ApplyDelta(source.Data, delta, maxDeltaSource); err != nil || !bytes.Equal(again, o.Data) {
		return nil
	}
	head := binary.AppendUvarint([]byte{byte(o.Type), storedDelta}, uint64(len(base)))
	return &record.Part{Key: []byte(key), Data: slices.Concat(head, []byte(base), encode(delta))}
}

// deltaOf splits a stored value that is a delta. For any other, base is empty.
func deltaOf(value []byte) (base partKey, compressed []byte) {
	if len(value) < 2 || value[1] != storedDelta {
		return "", nil
	}
	length, n := binary.Uvarint(value[2:])
	rest := value[2+max(n, 0):]
	if n <= 0 || length > uint64(len(rest)) {
		return "", nil
	}
	return partKey(rest[:length]), rest[length:]
}

// applyDelta returns a delta's content, and the number of deltas that made it.
func (r partReader) applyDelta(value []byte, above int) (data []byte, depth int, err error) {
	// A chain can be longer than maxDeltaDepth: the proposer counts from its own encoding of the base, and the
	// store keeps whichever came first. So the limit here only stops a cycle, which damaged data could form.
	const maxChain = 1000
	base, compressed := deltaOf(value)
	if base == "" || above > maxChain {
		return nil, 0, errDamagedDelta
	}
	source, err := r.read(base, above+1)
	if err != nil {
		return nil, 0, err
	}
	delta, err := s2.Decode(nil, compressed)
	if err == nil {
		data, err = gitobj.ApplyDelta(source.Data, delta, maxDeltaSource)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("%w: %w", errDamagedDelta, err)
	}
	return data, source.depth + 1, nil
}
