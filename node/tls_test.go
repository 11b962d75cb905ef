package node

import "testing"

// The check opens no socket, so no address here is ever bound or dialled.
func TestPlaintextStaysOnLoopback(t *testing.T) {
	for address, beyond := range map[string]bool{
		"localhost:1": false, ":1": false, "127.0.0.1:1": false, "127.8.9.1:1": false, "[::1]:1": false,
		"0.0.0.0:1": true, "[::]:1": true, "192.0.2.1:1": true, "localhost.example:1": true,
	} {
		for _, cfg := range []Config{{DataDir: "data", GRPC: address}, {DataDir: "data", HTTP: address}} {
			if err := cfg.complete(); (err != nil) != beyond {
				t.Errorf("%s: %v", address, err)
			}
			for _, cfg.Security = range []Security{{AllowPlaintext: true}, {CertFile: "cert", KeyFile: "key"}} {
				if err := cfg.complete(); err != nil {
					t.Errorf("%s with %+v: %v", address, cfg.Security, err)
				}
			}
		}
	}
}
