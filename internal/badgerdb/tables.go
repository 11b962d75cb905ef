package badgerdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"
)

// Pace is told of the bytes that a check has read. It may wait, and its error ends the check.
type Pace func(bytes int) error

// Unpaced lets a check run at full speed.
func Unpaced(int) error { return nil }

// errIndex is damage past which Badger cannot open a store: it would panic.
var errIndex = errors.New("its index fails its checksum")

// VerifyTables checks every table of the store in dir against Badger's checksums. The store may be open.
// Badger's own check cannot be paced, and panics at a block whose lengths are wrong.
func VerifyTables(dir string, pace Pace) error {
	tables, err := listTables(dir)
	if err != nil {
		return err
	}
	var damage error
	for id, listing := range tables {
		file := table.NewFilename(id, dir)
		data, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if flaw := verifyTable(data, listing.Compression); flaw != nil {
			// A compaction may have deleted it meanwhile.
			now, err := listTables(dir)
			if err != nil {
				return err
			}
			if _, listed := now[id]; listed {
				damage = errors.Join(damage, fmt.Errorf("%s %w: %w", file, ErrDamaged, flaw))
			}
		}
		if err := pace(len(data)); err != nil {
			return err
		}
	}
	return damage
}

// listTables leaves out the files that a crash has cut short, or that are still being written.
func listTables(dir string) (map[uint64]badger.TableManifest, error) {
	tables, err := readManifest(dir)
	if err != nil {
		// Badger's reader can take a record that was appended while it read for damage.
		return readManifest(dir)
	}
	return tables, nil
}

func readManifest(dir string) (map[uint64]badger.TableManifest, error) {
	path := filepath.Join(dir, badger.ManifestFilename)
	file, err := os.Open(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && len(filesOf(dir, ".sst")) == 0:
		return nil, nil
	case errors.Is(err, fs.ErrNotExist): // Badger would start afresh, and delete the tables
		return nil, fmt.Errorf("%s %w: its %s is gone", dir, ErrDamaged, badger.ManifestFilename)
	case err != nil:
		return nil, err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, 0, badger.Options{})
	if err != nil {
		return nil, fmt.Errorf("%s %w: %w", path, ErrDamaged, err)
	}
	return manifest.Tables, nil
}

// splitTable takes a table's file: its blocks, then an index and the index's checksum, each before its length.
// The index is nil unless it is sound.
func splitTable(data []byte) (blocks, index []byte) {
	rest, sum := cutTrailer(data)
	if blocks, index = cutTrailer(rest); !matches(index, sum) {
		return nil, nil
	}
	return blocks, index
}

func verifyTable(data []byte, compression options.CompressionType) error {
	blocks, encoded := splitTable(data)
	if encoded == nil {
		return errIndex
	}
	if compression != options.None {
		return nil // another tool wrote it, and its blocks' checksums are compressed too
	}
	index := fb.GetRootAsTableIndex(encoded, 0)
	var at fb.BlockOffset
	for i := range index.OffsetsLength() {
		index.Offsets(&at, i)
		start, end := int(at.Offset()), int(at.Offset())+int(at.Len())
		if end > len(blocks) || !matches(cutTrailer(blocks[start:end])) {
			return fmt.Errorf("the block at byte %d fails its checksum", start)
		}
	}
	return nil
}

// cutTrailer splits off a field that is followed by its length. The field is nil if it does not fit.
func cutTrailer(data []byte) (before, field []byte) {
	end := len(data) - 4
	if end < 0 || int64(binary.BigEndian.Uint32(data[end:])) > int64(end) {
		return nil, nil
	}
	start := end - int(binary.BigEndian.Uint32(data[end:]))
	return data[:start], data[start:end]
}

func matches(data, encodedSum []byte) bool {
	var sum pb.Checksum
	return len(data) > 0 && proto.Unmarshal(encodedSum, &sum) == nil && sum.Algo == pb.Checksum_CRC32C && y.VerifyChecksum(data, &sum) == nil
}
