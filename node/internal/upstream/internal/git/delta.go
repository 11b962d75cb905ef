package git

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

const (
	// maxDeltaDepth is git's own limit. It would compute a longer chain anew.
	maxDeltaDepth = 50
	// refDelta is the type of a pack's entry that names its base by hash.
	refDelta gitobj.ObjectType = 7
)

// packer decides how each object of one pack is stored.
type packer struct {
	load func(gitobj.Hash) (gitobj.Object, error)
	// depths counts the deltas below each object so far.
	depths map[gitobj.Hash]int
}

// next returns an entry's header, and what follows it before compression.
func (p packer) next(e PackEntry) (header, data []byte, err error) {
	o, err := p.load(e.Hash)
	if err != nil {
		return nil, nil, err
	}
	depth, inPack := p.depths[e.Replaces]
	p.depths[e.Hash] = 0
	if !inPack || depth == maxDeltaDepth {
		return entryHeader(o), o.Data, nil
	}
	base, err := p.load(e.Replaces)
	if err != nil {
		return nil, nil, err
	}
	delta := deltaOf(base.Data, o.Data)
	if base.Type != o.Type || len(delta) >= len(o.Data) {
		return entryHeader(o), o.Data, nil
	}
	p.depths[e.Hash] = depth + 1
	return append(entryHeader(gitobj.Object{Type: refDelta, Data: delta}), e.Replaces[:]...), delta, nil
}

// deltaOf copies what two versions share at their start and their end, and spells
// out the rest. That costs a fraction of a search for more, or of compressing the whole.
func deltaOf(base, target []byte) []byte {
	const stride, maxInsert = 64, 127
	start, end, most := 0, 0, min(len(base), len(target))
	for start+stride <= most && bytes.Equal(base[start:][:stride], target[start:][:stride]) {
		start += stride
	}
	for start+end+stride <= most && bytes.Equal(base[len(base)-end-stride:][:stride], target[len(target)-end-stride:][:stride]) {
		end += stride
	}
	delta := binary.AppendUvarint(nil, uint64(len(base)))
	delta = binary.AppendUvarint(delta, uint64(len(target)))
	delta = appendCopy(delta, 0, start)
	for piece := range slices.Chunk(target[start:len(target)-end], maxInsert) {
		delta = append(append(delta, byte(len(piece))), piece...)
	}
	return appendCopy(delta, len(base)-end, end)
}

// appendCopy writes instructions that have all four bytes of the offset, and two of the length.
func appendCopy(delta []byte, offset, length int) []byte {
	const instruction, maxCopy = 0x80 | 0x0f | 0x30, 0xffff
	for length > 0 {
		piece := min(length, maxCopy)
		delta = binary.LittleEndian.AppendUint32(append(delta, instruction), uint32(offset))
		delta = binary.LittleEndian.AppendUint16(delta, uint16(piece))
		offset, length = offset+piece, length-piece
	}
	return delta
}
