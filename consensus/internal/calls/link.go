// Package calls carries many concurrent requests and replies over one connection per node.
package calls

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
)

const (
	// MaxMessage is the size limit of a request or reply: 64 MiB, and room for the caller's header.
	MaxMessage = 64<<20 + 4<<10
	// maxPiece is the most that one frame carries, so that a large message does not hold up small ones.
	maxPiece = 64 << 10
	// frameHeader is the frame's kind, its call's number and the length of its piece.
	frameHeader = 1 + 8 + 4
)

// ErrUndelivered and ErrBroken are the two ways in which a connection fails a call.
var (
	ErrUndelivered = errors.New("the node cannot be reached")
	ErrBroken      = errors.New("the connection to the node broke")
)

type frameKind byte

const (
	morePieces frameKind = iota + 1
	lastPiece
	cancelCall
)

// link sends and receives whole messages on a connection. Each belongs to a numbered call.
type link struct {
	conn   net.Conn
	frames chan []byte
	ctx    context.Context // ends when the connection does
	close  context.CancelFunc
}

func newLink(ctx context.Context, conn net.Conn) *link {
	l := &link{conn: conn, frames: make(chan []byte, 64)}
	l.ctx, l.close = context.WithCancel(ctx)
	context.AfterFunc(l.ctx, func() { _ = conn.Close() })
	go l.writeFrames()
	return l
}

// writeFrames flushes only when no frame is waiting, so that busy callers share packets.
func (l *link) writeFrames() {
	defer l.close()
	w := bufio.NewWriterSize(l.conn, 32<<10)
	for {
		select {
		case frame := <-l.frames:
			if _, err := w.Write(frame); err != nil {
				return
			}
			if len(l.frames) == 0 && w.Flush() != nil {
				return
			}
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *link) send(ctx context.Context, call uint64, message []byte) error {
	for len(message) > maxPiece {
		if err := l.sendFrame(ctx, morePieces, call, message[:maxPiece]); err != nil {
			return err
		}
		message = message[maxPiece:]
	}
	return l.sendFrame(ctx, lastPiece, call, message)
}

func (l *link) sendFrame(ctx context.Context, kind frameKind, call uint64, piece []byte) error {
	frame := append(make([]byte, 0, frameHeader+len(piece)), byte(kind))
	frame = binary.BigEndian.AppendUint64(frame, call)
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(piece)))
	select {
	case l.frames <- append(frame, piece...):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.ctx.Done():
		return ErrBroken
	}
}

// readMessages reads frames until they end or break the format. Neither callback may block.
func readMessages(from io.Reader, message func(call uint64, body []byte), cancelled func(call uint64)) error {
	r := bufio.NewReaderSize(from, 32<<10)
	partial := map[uint64][]byte{}
	var header [frameHeader]byte
	for {
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		kind, call := frameKind(header[0]), binary.BigEndian.Uint64(header[1:])
		size := binary.BigEndian.Uint32(header[9:])
		body := partial[call]
		delete(partial, call)
		if size > maxPiece || len(body)+int(size) > MaxMessage {
			return fmt.Errorf("call %d is over the size limit", call)
		}
		body = append(body, make([]byte, size)...)
		if _, err := io.ReadFull(r, body[len(body)-int(size):]); err != nil {
			return err
		}
		switch kind {
		case morePieces:
			partial[call] = body
		case lastPiece:
			message(call, body)
		case cancelCall:
			cancelled(call)
		default:
			return fmt.Errorf("unknown frame kind %d", kind)
		}
	}
}
