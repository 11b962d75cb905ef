package badgerdb

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"os"
)

// logHeaderSize is what comes before the first entry of a write-ahead log.
const logHeaderSize = 20

// verifyFullLogs checks the write-ahead logs that were still waiting to become tables. Badger would cut one short and go
// on with the next, which leaves a hole that no Mark shows. Only the newest may end in an entry that a crash has torn.
func verifyFullLogs(dir string) error {
	logs := filesOf(dir, ".mem")
	for _, file := range logs[:max(0, len(logs)-1)] {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		rest := data[min(logHeaderSize, len(data)):]
		for size := entrySize(rest); size > 0; size = entrySize(rest) {
			rest = rest[size:]
		}
		if bytes.Count(rest, []byte{0}) != len(rest) {
			return fmt.Errorf("%s %w: the entry at byte %d fails its checksum", file, ErrDamaged, len(data)-len(rest))
		}
	}
	return nil
}

// entrySize returns 0 unless data starts with a sound entry: a header, the key, the value, and a checksum of all that.
func entrySize(data []byte) int {
	at, keySize, valueSize := entryHeader(data)
	end := at + keySize + valueSize
	if keySize == 0 || end+crc32.Size > len(data) || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return 0
	}
	return end + crc32.Size
}

// entryHeader reads two bytes of flags, and then the key's length, the value's length and the expiry time as uvarints.
// keySize is 0 if data does not start with those.
func entryHeader(data []byte) (size, keySize, valueSize int) {
	var fields [3]uint64
	size = min(2, len(data))
	for i := range fields {
		value, n := binary.Uvarint(data[size:])
		if n <= 0 {
			return 0, 0, 0
		}
		fields[i], size = value, size+n
	}
	if max(fields[0], fields[1]) > math.MaxInt32 {
		return 0, 0, 0
	}
	return size, int(fields[0]), int(fields[1])
}
