package search

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// maxTextSize is the size in bytes above which a file is left out of text search.
const maxTextSize = 16 << 20

// Text returns a file's content as text search reads it: in UTF-8, with no byte
// order mark. It is nil for a file that is too large, or binary by git's rule of
// a NUL near the start.
func Text(content []byte) []byte {
	switch {
	case len(content) > maxTextSize:
		return nil
	case bytes.HasPrefix(content, []byte{0xff, 0xfe}):
		content = fromUTF16(content, binary.LittleEndian)
	case bytes.HasPrefix(content, []byte{0xfe, 0xff}):
		content = fromUTF16(content, binary.BigEndian)
	}
	if bytes.IndexByte(content[:min(len(content), 8000)], 0) >= 0 {
		return nil
	}
	return bytes.TrimPrefix(content, []byte("\ufeff"))
}

func fromUTF16(content []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(content)/2)
	for i := range units {
		units[i] = order.Uint16(content[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}

// FoldsToASCII reports whether text has one of the two characters outside ASCII
// that match a letter inside it when case is ignored: the Kelvin sign and the long s.
func FoldsToASCII(text []byte) bool {
	return bytes.Contains(text, []byte("\u212a")) || bytes.Contains(text, []byte("\u017f"))
}
