package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// InfoFile holds a serving node's NodeInfo, in its data folder.
const InfoFile = "node.json"

// TokenFile names a token in a node's data folder.
type TokenFile string

// The tokens that a node makes for itself.
const (
	AgentToken TokenFile = "agent.token"
	AdminToken TokenFile = "admin.token"
)

// NodeInfo says where a running node listens. Each address is HOST:PORT.
type NodeInfo struct {
	NodeID string `json:"node_id"`
	PID    int    `json:"pid"`
	GRPC   string `json:"grpc"`
	HTTP   string `json:"http"`
	P2P    string `json:"p2p"`
	// TLSFingerprint is set if GRPC and HTTP use TLS: the certificate's SHA-256, in hex.
	TLSFingerprint string `json:"tls_fingerprint,omitempty"`
}

// DefaultDataDir is $AGENTMESH_DATA, or else agentmesh in the user's state folder.
func DefaultDataDir() string {
	if dir := os.Getenv("AGENTMESH_DATA"); dir != "" {
		return dir
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "agentmesh")
	}
	// With no home, this gives a folder under the current one.
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "agentmesh")
}

// ReadNodeInfo finds the node that runs in a data folder.
func ReadNodeInfo(dataDir string) (NodeInfo, error) {
	var info NodeInfo
	file := filepath.Join(dataDir, InfoFile)
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return info, fmt.Errorf("no node is serving from %s: start one with `agentmesh up`, or name another folder with --data", dataDir)
	}
	if err != nil {
		return info, err
	}
	if err := json.Unmarshal(text, &info); err != nil {
		return info, fmt.Errorf("%s is damaged: restart the node to write it again: %w", file, err)
	}
	return info, nil
}

// ReadToken reads one of a node's own tokens.
func ReadToken(dataDir string, file TokenFile) (string, error) {
	text, err := os.ReadFile(filepath.Join(dataDir, string(file)))
	if err != nil {
		return "", fmt.Errorf("no token to call with: set AGENTMESH_TOKEN, or name the node's data folder with --data: %w", err)
	}
	return strings.TrimSpace(string(text)), nil
}

// Open dials the node that runs in a data folder, with one of its own tokens.
func Open(dataDir string, token TokenFile) (*Client, error) {
	info, err := ReadNodeInfo(dataDir)
	if err != nil {
		return nil, err
	}
	secret, err := ReadToken(dataDir, token)
	if err != nil {
		return nil, err
	}
	return Dial(info.Config(secret))
}
