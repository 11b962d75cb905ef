package badgerdb

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"
)

// verifyManifest finds a list of tables that was cut short. Badger would delete the tables that it no longer names, and a
// later write-ahead log would hide the hole from the Mark. A crash also leaves such tables, but then their
// writes are still in the log that was being flushed, or in the tables that were being compacted.
func verifyManifest(dir string) error {
	listed, err := listTables(dir)
	if err != nil {
		return nil //nolint:nilerr // VerifyTables reports it
	}
	lastNamed := lastInManifest(dir)
	var unlisted uint64
	for _, file := range filesOf(dir, ".sst") {
		if id, _ := table.ParseFileID(file); id > lastNamed {
			unlisted = max(unlisted, newestInTable(file))
		}
	}
	if unlisted == 0 {
		return nil
	}
	for id := range listed {
		if newestInTable(table.NewFilename(id, dir)) >= unlisted {
			return nil
		}
	}
	for _, file := range filesOf(dir, ".mem") {
		if first := firstInLog(file); first > 0 && first <= unlisted {
			return nil
		}
	}
	return fmt.Errorf("%s %w: its %s lacks the newest table", dir, ErrDamaged, badger.ManifestFilename)
}

// lastInManifest returns the highest table that the manifest names, even as deleted: a crash can leave that one's file too.
// After a header, each record is a length, a checksum and a set of changes. listTables has checked them.
func lastInManifest(dir string) (last uint64) {
	const headerSize, prefixSize = 8, 8
	data, _ := os.ReadFile(filepath.Join(dir, badger.ManifestFilename))
	for data = data[min(headerSize, len(data)):]; len(data) >= prefixSize; {
		end := prefixSize + int(binary.BigEndian.Uint32(data))
		var set pb.ManifestChangeSet
		if end > len(data) || proto.Unmarshal(data[prefixSize:end], &set) != nil {
			break
		}
		for _, change := range set.Changes {
			last = max(last, change.Id)
		}
		data = data[end:]
	}
	return last
}

// newestInTable returns a table's highest version, or 0 if it is not whole.
func newestInTable(file string) uint64 {
	data, _ := os.ReadFile(file)
	if _, index := splitTable(data); index != nil {
		return fb.GetRootAsTableIndex(index, 0).MaxVersion()
	}
	return 0
}

// firstInLog returns the version of a write-ahead log's first entry, or 0 if it has none.
func firstInLog(name string) uint64 {
	const longestKey = 1 << 16
	file, err := os.Open(name)
	if err != nil {
		return 0
	}
	defer file.Close()
	data, _ := io.ReadAll(io.NewSectionReader(file, logHeaderSize, 2+3*binary.MaxVarintLen64+longestKey))
	if at, keySize, _ := entryHeader(data); keySize > 0 && at+keySize <= len(data) {
		return y.ParseTs(data[at : at+keySize])
	}
	return 0
}
