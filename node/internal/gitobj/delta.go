package gitobj

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
)

// A delta, in git's format, is the lengths of its source and target, and then instructions. One with
// the top bit set copies from the source: its low bits say which bytes of an offset and a length follow.
// Any other is the count of literal bytes that follow. A test holds this codec to go-git's,
// which indexes the whole source however little has changed.
const (
	copyFlag    = 0x80
	offsetBytes = 4
	lengthBytes = 3
	maxLiteral  = 0x7f
	// maxCopy is also what a length of zero stands for.
	maxCopy = 0x10000
	// blockSize is the shortest match that is looked for.
	blockSize = 16
)

// Delta returns the instructions that make target out of source, which must be under 4 GiB.
func Delta(source, target []byte) []byte {
	d := delta(binary.AppendUvarint(nil, uint64(len(source))))
	d = binary.AppendUvarint(d, uint64(len(target)))
	head := commonPrefix(source, target)
	tail := commonSuffix(source[head:], target[head:])
	d.addCopy(0, head)
	d.addMatches(source[head:len(source)-tail], head, target[head:len(target)-tail])
	d.addCopy(len(source)-tail, tail)
	return d
}

type delta []byte

// addMatches spells target with copies from part, which lies at that offset of the source.
func (d *delta) addMatches(part []byte, offset int, target []byte) {
	blocks := indexBlocks(part)
	for at := 0; len(blocks) > 0 && at+blockSize <= len(target); {
		from := int(*blocks.slot(target[at:]))
		after := commonPrefix(part[from:], target[at:])
		if after < blockSize {
			at++
			continue
		}
		before := commonSuffix(part[:from], target[:at])
		d.addLiteral(target[:at-before])
		d.addCopy(offset+from-before, before+after)
		target, at = target[at+after:], 0
	}
	d.addLiteral(target)
}

func (d *delta) addLiteral(text []byte) {
	for len(text) > 0 {
		count := min(len(text), maxLiteral)
		*d = append(*d, byte(count))
		*d = append(*d, text[:count]...)
		text = text[count:]
	}
}

func (d *delta) addCopy(offset, length int) {
	for length > 0 {
		count := min(length, maxCopy)
		instruction := len(*d)
		*d = append(*d, copyFlag)
		operands := uint64(offset) | uint64(count%maxCopy)<<(8*offsetBytes)
		for i := range offsetBytes + lengthBytes {
			if b := byte(operands >> (8 * i)); b != 0 {
				(*d)[instruction] |= 1 << i
				*d = append(*d, b)
			}
		}
		offset += count
		length -= count
	}
}

// blockIndex holds the offsets of a text's blocks, by their hash. What it gives is only a guess.
type blockIndex []uint32

func indexBlocks(text []byte) blockIndex {
	count := len(text) / blockSize
	if count == 0 {
		return nil
	}
	index := make(blockIndex, 2<<bits.Len(uint(count)))
	// Backwards, so that of equal blocks the first stays, whose match runs longest.
	for offset := (count - 1) * blockSize; offset >= 0; offset -= blockSize {
		*index.slot(text[offset:]) = uint32(offset)
	}
	return index
}

func (x blockIndex) slot(block []byte) *uint32 {
	const mixer = 0x9e3779b97f4a7c15
	hash := (binary.LittleEndian.Uint64(block)*mixer ^ binary.LittleEndian.Uint64(block[8:])) * mixer
	slot, _ := bits.Mul64(hash, uint64(len(x)))
	return &x[slot]
}

// stride is how many bytes are compared at once.
const stride = 64

func commonPrefix(a, b []byte) int {
	n, most := 0, min(len(a), len(b))
	for n+stride <= most && bytes.Equal(a[n:n+stride], b[n:n+stride]) {
		n += stride
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}

func commonSuffix(a, b []byte) int {
	most := min(len(a), len(b))
	a, b = a[len(a)-most:], b[len(b)-most:]
	end := most
	for end >= stride && bytes.Equal(a[end-stride:end], b[end-stride:end]) {
		end -= stride
	}
	for end > 0 && a[end-1] == b[end-1] {
		end--
	}
	return most - end
}

var errMalformedDelta = errors.New("it is not a well-formed git delta of that source")

// ApplyDelta returns the target of a delta, unless that is longer than limit.
func ApplyDelta(source, delta []byte, limit int) ([]byte, error) {
	sourceSize, n := binary.Uvarint(delta)
	targetSize, m := binary.Uvarint(delta[max(n, 0):])
	if n <= 0 || m <= 0 || sourceSize != uint64(len(source)) || targetSize > uint64(limit) {
		return nil, errMalformedDelta
	}
	target := make([]byte, 0, targetSize)
	for rest := delta[n+m:]; len(rest) > 0; {
		var piece []byte
		piece, rest = nextPiece(source, rest)
		if len(piece) == 0 || len(piece) > cap(target)-len(target) {
			return nil, errMalformedDelta
		}
		target = append(target, piece...)
	}
	if len(target) < cap(target) {
		return nil, errMalformedDelta
	}
	return target, nil
}

// nextPiece returns what the first instruction stands for, or nothing if it is malformed.
func nextPiece(source, instructions []byte) (piece, rest []byte) {
	instruction, rest := instructions[0], instructions[1:]
	if instruction&copyFlag == 0 {
		if int(instruction) > len(rest) {
			return nil, nil
		}
		return rest[:instruction], rest[instruction:]
	}
	if bits.OnesCount8(instruction&^copyFlag) > len(rest) {
		return nil, nil
	}
	var operands uint64
	for i := range offsetBytes + lengthBytes {
		if instruction&(1<<i) != 0 {
			operands |= uint64(rest[0]) << (8 * i)
			rest = rest[1:]
		}
	}
	offset, length := uint64(uint32(operands)), operands>>(8*offsetBytes)
	if length == 0 {
		length = maxCopy
	}
	if offset+length > uint64(len(source)) {
		return nil, nil
	}
	return source[offset : offset+length], rest
}
