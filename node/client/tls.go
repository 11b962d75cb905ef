package client

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// Config is how to reach the node, with a token.
func (info NodeInfo) Config(token string) Config {
	return Config{Addr: info.GRPC, Token: token, TLSFingerprint: info.TLSFingerprint}
}

// transport returns the address to dial, and how to secure the connection.
func (cfg Config) transport() (string, credentials.TransportCredentials) {
	addr, https := strings.CutPrefix(strings.TrimSuffix(cfg.Addr, "/"), "https://")
	addr = strings.TrimPrefix(addr, "http://")
	if !https && cfg.TLSFingerprint == "" {
		return addr, insecure.NewCredentials()
	}
	config := &tls.Config{MinVersion: tls.VersionTLS13}
	if cfg.TLSFingerprint != "" {
		// One exact certificate stands in for the usual checks of issuer and name.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			sum := sha256.Sum256(state.PeerCertificates[0].Raw)
			if !strings.EqualFold(hex.EncodeToString(sum[:]), strings.ReplaceAll(strings.TrimSpace(cfg.TLSFingerprint), ":", "")) {
				return errors.New("the node's certificate does not have the expected fingerprint")
			}
			return nil
		}
	}
	return addr, credentials.NewTLS(config)
}
