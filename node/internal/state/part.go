package state

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// A stored value starts with its type and one of these. Its content is
// compressed once, by the proposer, so the log and the wire carry less too.
const (
	storedInline  = 0 // the compressed content follows
	storedChunked = 1 // the SHA-256 of the compressed content and a chunk count follow
	storedDelta   = 2 // the key of other content, behind its length, and a compressed delta against that follow
)

const (
	chunkSize = 192 << 10
	// factsType stands beside git's object types.
	factsType ObjectType = 0x80
)

// errMissing marks content that a record names and the store lacks.
var errMissing = errors.New("is not stored")

// getter reads committed state, or state with a batch's writes on top.
type getter interface {
	get(key string) ([]byte, error)
}

// pack turns content into the parts that store it, in the order to send them.
func pack(key partKey, o Object) []*record.Part {
	compressed := s2.Encode(nil, o.Data)
	if len(compressed) <= chunkSize {
		return []*record.Part{{Key: []byte(key), Data: slices.Concat([]byte{byte(o.Type), storedInline}, compressed)}}
	}
	digest := sha256.Sum256(compressed)
	var parts []*record.Part
	for chunk := range slices.Chunk(compressed, chunkSize) {
		parts = append(parts, &record.Part{Key: []byte(chunkKey(digest[:], uint64(len(parts)))), Data: chunk})
	}
	head := binary.AppendUvarint(append([]byte{byte(o.Type), storedChunked}, digest[:]...), uint64(len(parts)))
	return append(parts, &record.Part{Key: []byte(key), Data: head})
}

// unpack reads what pack or packDelta stored.
func unpack(from getter, s space, key partKey) (Object, error) {
	o, _, err := unpackDeep(from, s, key, 0)
	return o, err
}

// unpackDeep also counts the deltas that it applied. above counts those that wait for this content.
func unpackDeep(from getter, s space, key partKey, above int) (o Object, depth int, err error) {
	value, err := from.get(s.part(key))
	if err != nil {
		return Object{}, 0, err
	}
	if len(value) < 2 {
		return Object{}, 0, errMissing
	}
	o.Type = ObjectType(value[0])
	compressed := value[2:]
	switch value[1] {
	case storedDelta:
		o.Data, depth, err = unpackDelta(from, s, value, above)
		return o, depth, err
	case storedChunked:
		if compressed, err = joinChunks(from, s, compressed); err != nil {
			return Object{}, 0, err
		}
	}
	if o.Data, err = s2.Decode([]byte{}, compressed); err != nil {
		return Object{}, 0, fmt.Errorf("is damaged: %w", err)
	}
	return o, 0, nil
}

func joinChunks(from getter, s space, head []byte) ([]byte, error) {
	if len(head) <= sha256.Size {
		return nil, errMissing
	}
	count, _ := binary.Uvarint(head[sha256.Size:])
	var joined []byte
	for index := range count {
		chunk, err := from.get(s.part(chunkKey(head[:sha256.Size], index)))
		if err != nil {
			return nil, err
		}
		if chunk == nil {
			return nil, errMissing
		}
		joined = append(joined, chunk...)
	}
	return joined, nil
}
