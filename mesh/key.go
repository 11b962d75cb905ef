package mesh

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
)

// keyFormat opens a key file. The key follows it after a space, in base64.
const keyFormat = "agentmesh-node-key-v1"

// Key is a node's identity.
type Key struct {
	private crypto.PrivKey
	id      peer.ID
}

// NodeID returns the name by which other nodes know the key's holder.
func (k Key) NodeID() string { return k.id.String() }

// LoadKey reads the key at path. If there is none, it creates one that only the owner can read.
func LoadKey(path string) (Key, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createKey(path)
	}
	if err != nil {
		return Key{}, fmt.Errorf("load the node's key: %w", err)
	}
	key, err := parseKey(text)
	if err != nil {
		return Key{}, fmt.Errorf("node key %s: %w", path, err)
	}
	return key, nil
}

func parseKey(text []byte) (Key, error) {
	damaged := errors.New("the file is damaged; put back a copy, or join again from an empty data folder")
	fields := bytes.Fields(text)
	if len(fields) != 2 {
		return Key{}, damaged
	}
	if string(fields[0]) != keyFormat {
		return Key{}, fmt.Errorf("its format is %.40q, and this build reads only %q. If no later build wrote it, %w", fields[0], keyFormat, damaged)
	}
	raw, err := base64.StdEncoding.DecodeString(string(fields[1]))
	if err != nil {
		return Key{}, damaged
	}
	private, err := crypto.UnmarshalPrivateKey(raw)
	if err != nil {
		return Key{}, damaged
	}
	// The file holds both halves of the key, so either shows a change in the other.
	signature, err := private.Sign(raw)
	if matches, _ := private.GetPublic().Verify(raw, signature); err != nil || !matches {
		return Key{}, damaged
	}
	id, err := peer.IDFromPrivateKey(private)
	return Key{private: private, id: id}, err
}

func createKey(path string) ([]byte, error) {
	private, _, err := crypto.GenerateEd25519Key(rand.Reader)
	if err != nil {
		return nil, err
	}
	raw, err := crypto.MarshalPrivateKey(private)
	if err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, "%s %s\n", keyFormat, base64.StdEncoding.EncodeToString(raw))
	return text, atomicfile.Fill(path, func(file *os.File) error {
		_, err := file.Write(text)
		return err
	})
}
