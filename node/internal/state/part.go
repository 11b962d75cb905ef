package state

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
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
	factsType gitobj.ObjectType = 0x80
)

// errMissing marks content that a record names and the store lacks.
var errMissing = errors.New("is not stored")

// Missing reports whether a read failed for lack of such content.
func Missing(err error) bool { return errors.Is(err, errMissing) }

// errUnsound marks a stored value that does not give the content which its key names.
var errUnsound = errors.New("it does not read back")

// getter reads committed state, or state with a batch's writes on top.
type getter interface {
	get(key string) ([]byte, error)
}

// pending reports whether from holds a write to the key that is not committed.
func pending(from getter, key string) bool {
	w, ok := from.(interface{ pending(key string) bool })
	return ok && w.pending(key)
}

// An encoder makes an S2 block.
type encoder func(data []byte) []byte

func compress(data []byte) []byte { return s2.Encode(nil, data) }

// uncompressed is for Apply: what S2 makes of the same data differs between processors and releases.
func uncompressed(data []byte) []byte {
	const longLiteral = 63 << 2
	block := binary.AppendUvarint(nil, uint64(len(data)))
	if len(data) == 0 {
		return block
	}
	return append(binary.LittleEndian.AppendUint32(append(block, longLiteral), uint32(len(data)-1)), data...)
}

// pack turns content into the parts that store it, in the order to send them.
func pack(key partKey, o gitobj.Object, encode encoder) []*record.Part {
	compressed := encode(o.Data)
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

// partReader reads what pack and packDelta stored in one codebase.
type partReader struct {
	from  getter
	space space
	// objects spares a read the deltas below it. It holds facts too.
	objects *cache.Cache[string, unpacked]
}

// unpacked is content, with the number of deltas that made it.
type unpacked struct {
	gitobj.Object
	depth int
}

// read asks the store first, so that what is missing is so on every node. above counts the deltas that wait for this content.
func (r partReader) read(key partKey, above int) (unpacked, error) {
	storedAt := r.space.part(key)
	value, err := r.from.get(storedAt)
	if err != nil {
		return unpacked{}, err
	}
	if len(value) < 2 {
		return unpacked{}, errMissing
	}
	if known, ok := r.objects.Get(storedAt); ok {
		return known, nil
	}
	content := unpacked{Object: gitobj.Object{Type: gitobj.ObjectType(value[0])}}
	if value[1] == storedDelta {
		content.Data, content.depth, err = r.applyDelta(value, above)
	} else {
		content.Data, err = r.decompress(value)
	}
	if err == nil && key[0] == objectTag && !content.Matches(gitobj.HashFrom([]byte(key[1:]))) {
		err = fmt.Errorf("%w: its content has the hash %s", errUnsound, content.Hash())
	}
	if errors.Is(err, errUnsound) {
		return unpacked{}, report(r.from, fmt.Errorf("%s %w: %s", describe(storedAt), badgerdb.ErrDamaged, err.Error()))
	}
	// The key of facts is not their hash, so those of a command that is then refused may be followed by others.
	if err == nil && (key[0] == objectTag || !pending(r.from, storedAt)) {
		r.objects.Set(storedAt, content, cap(content.Data))
	}
	return content, err
}

func (r partReader) decompress(value []byte) (data []byte, err error) {
	compressed := value[2:]
	if value[1] == storedChunked {
		compressed, err = r.joinChunks(value)
		if err != nil {
			return nil, err
		}
	}
	data, err = s2.Decode([]byte{}, compressed)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnsound, err)
	}
	return data, nil
}

func isChunked(value []byte) bool { return len(value) > 2+sha256.Size && value[1] == storedChunked }

// partsBelow lists what the stored value of an object or of facts is made from.
func partsBelow(value []byte) (keys []partKey) {
	if base, _ := deltaOf(value); base != "" {
		return []partKey{base}
	}
	if !isChunked(value) {
		return nil
	}
	// No value has this many, and a damaged count must not become an allocation.
	const maxChunks = 1 << 16
	count, _ := binary.Uvarint(value[2+sha256.Size:])
	for index := range min(count, maxChunks) {
		keys = append(keys, chunkKey(value[2:2+sha256.Size], index))
	}
	return keys
}

func (r partReader) joinChunks(value []byte) ([]byte, error) {
	if !isChunked(value) {
		return nil, errMissing
	}
	var joined []byte
	for _, key := range partsBelow(value) {
		chunk, err := r.from.get(r.space.part(key))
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
