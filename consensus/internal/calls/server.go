package calls

import (
	"context"
	"net"
	"sync"
)

// Handler answers a request with at most MaxMessage bytes. Its context ends when the caller gives up or is gone.
type Handler func(ctx context.Context, from string, request []byte) []byte

// Serve answers the listener's connections, each request in a goroutine of its own, until the
// listener is closed. The connections end with ctx.
func Serve(ctx context.Context, listener net.Listener, handle Handler) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go serve(newLink(ctx, conn), handle)
	}
}

func serve(l *link, handle Handler) {
	defer l.close()
	from := l.conn.RemoteAddr().String()
	var running sync.Map // call number to context.CancelFunc
	cancel := func(call uint64) {
		if stop, ok := running.LoadAndDelete(call); ok {
			stop.(context.CancelFunc)()
		}
	}
	// However the connection ends, the caller's part is to dial again.
	_ = readMessages(l.conn, func(call uint64, request []byte) {
		ctx, stop := context.WithCancel(l.ctx)
		running.Store(call, stop)
		go func() {
			defer cancel(call)
			if reply := handle(ctx, from, request); ctx.Err() == nil {
				_ = l.send(l.ctx, call, reply)
			}
		}()
	}, cancel)
}
