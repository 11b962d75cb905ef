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

// unpack reads what pack stored.
func unpack(from getter, s space, key partKey) (Object, error) {
	value, err := from.get(s.part(key))
	if err != nil {
		return Object{}, err
	}
	if len(value) < 2 {
		return Object{}, errMissing
	}
	compressed := value[2:]
	if value[1] == storedChunked {
		if compressed, err = joinChunks(from, s, compressed); err != nil {
			return Object{}, err
		}
	}
	data, err := s2.Decode([]byte{}, compressed)
	if err != nil {
		return Object{}, fmt.Errorf("is damaged: %w", err)
	}
	return Object{ObjectType(value[0]), data}, nil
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
