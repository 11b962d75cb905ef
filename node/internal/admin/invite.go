package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	defaultInviteLife = time.Hour
	maxInviteLife     = 30 * 24 * time.Hour
	// maxContacts is how many members an invite names. Any one of them can admit the node.
	maxContacts = 5

	invitePrefix  = "agentmesh"
	inviteVersion = "1"
	maxInviteSize = 8 << 10
)

// invite is all that a node needs to join. The cluster keeps only the hash of the secret, with the
// invite's role and expiry.
type invite struct {
	clusterID, secret string
	contacts          []Peer
}

// Invite returns one line that lets one node join, as a member or a guest. A life of 0 means an hour.
func (c *Cluster) Invite(ctx context.Context, guest bool, life time.Duration) (string, error) {
	if err := c.refuseGuest("invite others"); err != nil {
		return "", err
	}
	if life < 0 || life > maxInviteLife {
		return "", fault.New(fault.Invalid, "an invite cannot last %v: give a time of up to %v", life, maxInviteLife)
	}
	in := invite{clusterID: c.currentRoster().ClusterID, secret: rand.Text(), contacts: c.contacts()}
	err := c.commit(ctx, &record.Command{Action: &record.Command_AddInvite{AddInvite: &record.AddInvite{Invite: &record.Invite{
		Hash:      hashSecret(in.secret),
		Guest:     guest,
		ExpiresAt: time.Now().Add(cmp.Or(life, defaultInviteLife)).UnixMilli(),
	}}}})
	if err != nil {
		return "", err
	}
	return in.String(), nil
}

// contacts returns the members most likely to answer: this node, then those that it reaches.
func (c *Cluster) contacts() []Peer {
	var reached, others []Peer
	for _, member := range c.Members() {
		switch peer := (Peer{ID: member.ID, Addr: member.Addr}); {
		case member.ID == c.config.ID || member.Role == Guest || member.Addr == "":
		case member.Reachable:
			reached = append(reached, peer)
		default:
			others = append(others, peer)
		}
	}
	all := slices.Concat([]Peer{{ID: c.config.ID, Addr: c.config.Addr}}, reached, others)
	return all[:min(len(all), maxContacts)]
}

func hashSecret(secret string) []byte {
	hash := sha256.Sum256([]byte(secret))
	return hash[:]
}

// String writes the invite with no character that a shell or a chat program would change. Its words
// are joined by spaces and end with a checksum, which tells a slip in copying from a wrong invite.
func (in invite) String() string {
	words := []string{in.clusterID, in.secret}
	for _, contact := range in.contacts {
		words = append(words, contact.ID, contact.Addr)
	}
	payload := []byte(strings.Join(words, " "))
	payload = binary.BigEndian.AppendUint32(payload, crc32.ChecksumIEEE(payload))
	return invitePrefix + inviteVersion + "-" + base64.RawURLEncoding.EncodeToString(payload)
}

// CheckInvite says whether text is a whole invite. Only the cluster knows whether it is still good.
func CheckInvite(text string) error {
	_, err := parseInvite(text)
	return err
}

// parseInvite forgives the line breaks, quotes and byte order mark that an invite picks up on its way.
func parseInvite(text string) (invite, error) {
	notOne := fault.New(fault.Invalid, "that is not an invite: run `agentmesh invite` on a member, and pass the line that it prints to --join")
	if len(text) > maxInviteSize {
		return invite{}, notOne
	}
	text = strings.Trim(strings.Join(strings.Fields(text), ""), "\"'`\ufeff")
	rest, isOurs := strings.CutPrefix(text, invitePrefix)
	version, encoded, hasVersion := strings.Cut(rest, "-")
	if !isOurs || !hasVersion || version == "" || strings.Trim(version, "0123456789") != "" {
		return invite{}, notOne
	}
	if version != inviteVersion {
		return invite{}, fault.New(fault.Invalid,
			"the invite has format version %.20s, and this build reads version %s: upgrade agentmesh on this machine", version, inviteVersion)
	}

	garbled := fault.New(fault.Invalid, "the invite is garbled or cut short: copy the whole line that `agentmesh invite` printed")
	payload, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	end := len(payload) - crc32.Size
	if err != nil || end < 0 || binary.BigEndian.Uint32(payload[end:]) != crc32.ChecksumIEEE(payload[:end]) {
		return invite{}, garbled
	}
	words := strings.Split(string(payload[:end]), " ")
	if len(words) < 4 || len(words)%2 != 0 {
		return invite{}, garbled
	}
	in := invite{clusterID: words[0], secret: words[1]}
	for contact := range slices.Chunk(words[2:], 2) {
		in.contacts = append(in.contacts, Peer{ID: contact[0], Addr: contact[1]})
	}
	return in, nil
}
