package consensus

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// raftLogger passes on Raft's messages, all at debug level: it calls every missed heartbeat an error.
// This package logs what an operator needs by itself.
func raftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: hclog.Off, Output: io.Discard})
	if log.Enabled(context.Background(), slog.LevelDebug) {
		logger.RegisterSink(debugSink{log})
	}
	return logger
}

type debugSink struct{ log *slog.Logger }

func (s debugSink) Accept(_ string, _ hclog.Level, message string, args ...any) {
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = fmt.Sprint(arg)
	}
	s.log.Debug("raft: "+message, texts...)
}
