package logstore

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

const (
	// entryHeader is a checksum of all that follows, the entry's type and its term. The data comes next.
	// Raft's extensions are not used, and its time of appending only feeds metrics.
	entryHeader = 4 + 1 + 8
	// entryOverhead is what an entry counts for beyond its data, so that many small ones also lead to a snapshot.
	entryOverhead = 256
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func entryKey(index uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{entryPrefix}, index)
}

func encodeEntry(entry *raft.Log) []byte {
	value := make([]byte, 4, entryHeader+len(entry.Data))
	value = append(value, byte(entry.Type))
	value = binary.BigEndian.AppendUint64(value, entry.Term)
	value = append(value, entry.Data...)
	binary.BigEndian.PutUint32(value, crc32.Checksum(value[4:], castagnoli))
	return value
}

func decodeEntry(index uint64, value []byte, entry *raft.Log) error {
	if len(value) < entryHeader || binary.BigEndian.Uint32(value) != crc32.Checksum(value[4:], castagnoli) {
		return fmt.Errorf("entry %d of the Raft log %w", index, badgerdb.ErrDamaged)
	}
	*entry = raft.Log{
		Index: index,
		Type:  raft.LogType(value[4]),
		Term:  binary.BigEndian.Uint64(value[5:]),
		Data:  value[entryHeader:],
	}
	return nil
}
