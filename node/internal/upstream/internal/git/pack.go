package git

import (
	"bufio"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/zlib"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// PackEntry is an object to store.
type PackEntry struct {
	Hash gitobj.Hash
	// Replaces may name what stood in its place before. If that is earlier in the same pack, it can serve as a base.
	Replaces gitobj.Hash
}

// AddPack stores objects as one pack, with two objects in memory at a time.
func (r Repo) AddPack(ctx context.Context, entries []PackEntry, load func(gitobj.Hash) (gitobj.Object, error)) error {
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := WritePack(writer, entries, load)
		writer.CloseWithError(err)
		written <- err
	}()
	_, err := r.Stream(ctx, reader, io.Discard, "index-pack", "--stdin")
	reader.Close()
	if cause := <-written; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

// WritePack writes the entries in git's pack format.
func WritePack(to io.Writer, entries []PackEntry, load func(gitobj.Hash) (gitobj.Object, error)) error {
	const packVersion = 2
	checksum := sha1.New()
	// A buffered writer keeps its first error for Flush to return.
	out := bufio.NewWriterSize(io.MultiWriter(to, checksum), 256<<10)
	header := binary.BigEndian.AppendUint32([]byte("PACK"), packVersion)
	_, _ = out.Write(binary.BigEndian.AppendUint32(header, uint32(len(entries))))

	compressor, err := zlib.NewWriterLevel(out, 3)
	if err != nil {
		return err
	}
	packed := packer{load: load, depths: make(map[gitobj.Hash]int, len(entries))}
	for _, e := range entries {
		header, data, err := packed.next(e)
		if err != nil {
			return err
		}
		_, _ = out.Write(header)
		compressor.Reset(out)
		_, err = compressor.Write(data)
		if err = errors.Join(err, compressor.Close()); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err = to.Write(checksum.Sum(nil))
	return err
}

// entryHeader holds the type and the size's low four bits, then the rest of
// the size as a varint.
func entryHeader(o gitobj.Object) []byte {
	const more = 0x80
	size := uint64(len(o.Data))
	first := byte(o.Type)<<4 | byte(size&0x0f)
	if size>>4 == 0 {
		return []byte{first}
	}
	return binary.AppendUvarint([]byte{first | more}, size>>4)
}
