package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
)

const (
	// MembershipFile is the file in the data folder that says which cluster the node belongs to.
	MembershipFile   = "cluster.json"
	membershipFormat = 1
)

// Peer is a node that may connect.
type Peer struct {
	ID   string `json:"node_id"`
	Addr string `json:"address"`
	// Guest is whether only agents' messages may pass between that node and this one.
	Guest bool `json:"guest,omitempty"`
}

// roster is a cluster's nodes as of one index of its log.
type roster struct {
	ClusterID string `json:"cluster_id"`
	Index     uint64 `json:"index"`
	Peers     []Peer `json:"peers"`
}

func (r roster) find(id string) (Peer, bool) {
	at := slices.IndexFunc(r.Peers, func(p Peer) bool { return p.ID == id })
	if at < 0 {
		return Peer{}, false
	}
	return r.Peers[at], true
}

// membership is what a node must know of its place before any replicated state is at hand.
type membership struct {
	Format int `json:"format"`
	// Founding is set until the node's own cluster of one has its first entry.
	Founding bool `json:"founding,omitempty"`
	// Recovering is set beside Founding if the state is that of a cluster which lost its quorum.
	Recovering bool `json:"recovering,omitempty"`
	// Guest is set if Roster is the cluster that the node visits, and not the one whose state it holds.
	Guest   bool   `json:"guest,omitempty"`
	Removed bool   `json:"removed,omitempty"`
	Roster  roster `json:"roster"`
	// Checksum covers the rest, and is set only in the file. The first release wrote none.
	Checksum string `json:"checksum,omitempty"`
}

func (m membership) checksum() string {
	m.Format, m.Checksum = membershipFormat, ""
	text, _ := json.Marshal(m) // it has no type that can fail
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
}

// loadMembership returns nil for a new data folder.
func loadMembership(dir string) (*membership, error) {
	name := filepath.Join(dir, MembershipFile)
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var m membership
	err = json.Unmarshal(text, &m)
	// A later format would have another checksum, so with this one the number itself is damaged.
	if m.Format != 0 && m.Format != membershipFormat && m.Checksum != m.checksum() {
		return nil, fmt.Errorf("%s has format version %d, and this build reads version %d: upgrade agentmesh on this machine", name, m.Format, membershipFormat)
	}
	if err != nil || m.Format != membershipFormat || m.Checksum != "" && m.Checksum != m.checksum() {
		return nil, fmt.Errorf("%s is damaged: delete it, and the node will write it again from its state", name)
	}
	m.Checksum = ""
	return &m, nil
}

// CheckMembership says why a node could not take its place in a cluster from that data folder, if so.
func CheckMembership(dir string) error {
	held, err := loadMembership(dir)
	if held != nil && held.Removed {
		return ErrRemoved
	}
	return err
}

// IsFounding is Cluster.Founding for a stopped node.
func IsFounding(dir string) (bool, error) {
	held, err := loadMembership(dir)
	return held != nil && held.Founding, err
}

func (m membership) save(dir string) error {
	m.Format, m.Checksum = membershipFormat, m.checksum()
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, MembershipFile), append(text, '\n'), 0o600)
}

// peers returns who may connect. To a guest, everyone is a guest.
func (m membership) peers() []Peer {
	peers := slices.Clone(m.Roster.Peers)
	for i := range peers {
		peers[i].Guest = peers[i].Guest || m.Guest
	}
	return peers
}
