package calls

import (
	"bytes"
	"net"
	"testing"
)

func TestPiecesOfDifferentCallsInterleave(t *testing.T) {
	near, far := net.Pipe()
	l := newLink(t.Context(), near)
	go func() {
		_ = l.sendFrame(l.ctx, morePieces, 1, []byte("large "))
		_ = l.sendFrame(l.ctx, morePieces, 3, []byte("given up"))
		_ = l.send(l.ctx, 2, []byte("small"))
		_ = l.sendFrame(l.ctx, cancelCall, 3, nil)
		_ = l.sendFrame(l.ctx, lastPiece, 1, []byte("message"))
		_ = l.sendFrame(l.ctx, lastPiece, 4, make([]byte, maxPiece+1))
	}()
	var seen [][]byte
	err := readMessages(far, func(_ uint64, body []byte) { seen = append(seen, body) }, func(uint64) { seen = append(seen, []byte("cancelled")) })
	if got := string(bytes.Join(seen, []byte(", "))); got != "small, cancelled, large message" || err.Error() != "call 4 is over the size limit" {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzReadMessages(f *testing.F) {
	f.Add([]byte{byte(lastPiece), 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 'h', 'i'})
	f.Fuzz(func(t *testing.T, frames []byte) {
		total := 0
		_ = readMessages(bytes.NewReader(frames), func(_ uint64, body []byte) { total += frameHeader + len(body) }, func(uint64) {})
		if total > len(frames) {
			t.Errorf("%d bytes of messages came out of %d", total, len(frames))
		}
	})
}
