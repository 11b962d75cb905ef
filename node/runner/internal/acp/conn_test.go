package acp

import (
	"bytes"
	"context"
	"io"
	"testing"
)

// Whatever an agent prints, a call ends.
func FuzzOutput(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":1}}` + "\n" + `{"jsonrpc":"2.0","id":1,"error":{"code":-32000}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":null,"method":"session/request_permission","params":{"options":[{"kind":"allow_once"}]}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","method":"session/update","params":{"update":{"sessionUpdate":"tool_call","status":"failed","content":[{"content":{}},7]}}}`))
	f.Fuzz(func(t *testing.T, output []byte) {
		var heard int
		c := Connect(bytes.NewReader(output), io.Discard, func(Update) { heard++ })
		for c.Open(context.Background(), Session{Tools: []string{"tools"}}) == nil {
			continue
		}
		if c.Close(); heard > bytes.Count(output, []byte("\n"))+1 {
			t.Errorf("%d updates came of %q", heard, output)
		}
	})
}
