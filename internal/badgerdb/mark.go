package badgerdb

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"sync"
)

const markSize = 8 + crc32.Size

// Mark is a number in a file of its own, which says how far a store had got. It is raised after the store's own sync
// and needs none itself: a kill loses nothing of it, and a power cut can only leave it too low, which accuses nobody.
type Mark struct {
	mu    sync.Mutex
	file  *os.File
	value uint64
}

// OpenMark opens or creates a mark. One that fails its checksum starts again at 0.
func OpenMark(path string) (*Mark, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	m := &Mark{file: file}
	var stored [markSize]byte
	switch _, err = file.ReadAt(stored[:], 0); {
	case errors.Is(err, io.EOF):
		err = m.write() // takes its block now, so that a full disk cannot refuse it later
	case err == nil:
		m.value = decodeMark(stored[:])
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return m, nil
}

// ReadMark returns a mark's number, or 0 if it is missing or fails its checksum.
func ReadMark(path string) uint64 {
	stored, _ := os.ReadFile(path)
	return decodeMark(stored)
}

func decodeMark(stored []byte) uint64 {
	if len(stored) != markSize || crc32.Checksum(stored[:8], castagnoli) != binary.BigEndian.Uint32(stored[8:]) {
		return 0
	}
	return binary.BigEndian.Uint64(stored)
}

// Value returns the number.
func (m *Mark) Value() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.value
}

// Raise sets the number, unless it is higher already.
func (m *Mark) Raise(value uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if value > m.value {
		m.value = value
		_ = m.write() // a mark that stays too low is still true
	}
}

// Set sets the number, and returns once it is on disk.
func (m *Mark) Set(value uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.value = value
	return errors.Join(m.write(), m.file.Sync())
}

func (m *Mark) write() error {
	stored := binary.BigEndian.AppendUint64(make([]byte, 0, markSize), m.value)
	_, err := m.file.WriteAt(binary.BigEndian.AppendUint32(stored, crc32.Checksum(stored, castagnoli)), 0)
	return err
}

// Close releases the file. It may be called again.
func (m *Mark) Close() error {
	if err := m.file.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
