package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// The join protocol is one question and one answer, both JSON.
const (
	maxQuestionSize = 4 << 10
	maxAnswerSize   = 4 << 20

	contactTimeout = 3 * time.Second
	// answerTimeout leaves a member time to wait out an election, or to move a vote.
	answerTimeout = 30 * time.Second
	// joinPatience is how long a node keeps trying members that are down or have no leader.
	joinPatience = 8 * time.Second
)

// question asks to be admitted, or, with no secret, for the roster.
type question struct {
	ClusterID string `json:"cluster_id"`
	Secret    string `json:"secret,omitempty"`
	Addr      string `json:"address"`
	Replica   bool   `json:"replica,omitempty"`
	// NewestVersion is the newest cluster version that the node's build knows.
	NewestVersion uint32 `json:"newest_version,omitempty"`
	// Leave asks for the node's own removal.
	Leave bool `json:"leave,omitempty"`
}

type answer struct {
	Roster roster `json:"roster,omitzero"`
	// Refusal is set instead of Roster.
	Refusal string     `json:"refusal,omitempty"`
	Kind    fault.Kind `json:"kind,omitempty"`
	// Removed says that the node is out for good.
	Removed bool `json:"removed,omitempty"`
}

// join spends the invite. A node that crashes before it has saved its membership asks again with the same
// key, and the cluster gives the same answer.
func (c *Cluster) join(ctx context.Context, in invite) (membership, error) {
	q := question{ClusterID: in.clusterID, Secret: in.secret, Addr: c.config.Addr, Replica: c.config.Replica, NewestVersion: c.config.newestVersion}
	for giveUp := time.Now().Add(joinPatience); ; {
		var problems []string
		for _, contact := range in.contacts {
			r, err := c.ask(ctx, contact, q)
			if self, admitted := r.find(c.config.ID); admitted {
				c.log.Info("joined a cluster", "through", contact.Addr, "guest", self.Guest)
				return membership{Guest: self.Guest, Founding: self.Guest, Roster: r}, nil
			}
			if kind := fault.KindOf(err); kind != fault.Internal && kind != fault.Unavailable || errors.Is(err, ErrRemoved) {
				return membership{}, err
			}
			problems = append(problems, fmt.Sprintf("%s: %s", contact.Addr, strings.Join(strings.Fields(fmt.Sprint(err)), " ")))
		}
		if !notify.Sleep(ctx, 250*time.Millisecond) {
			return membership{}, ctx.Err()
		}
		if time.Now().After(giveUp) {
			return membership{}, fault.New(fault.Unavailable,
				"no member named in the invite could admit this node. Check that they run, and that their --p2p or --advertise address can be reached from here.\n  %s",
				strings.Join(problems, "\n  "))
		}
	}
}

func (c *Cluster) ask(ctx context.Context, member Peer, q question) (roster, error) {
	dialling, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	conn, err := c.config.Join.DialAt(dialling, member.ID, member.Addr)
	if err != nil {
		return roster{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	if err := errors.Join(conn.SetDeadline(time.Now().Add(answerTimeout)), json.NewEncoder(conn).Encode(q)); err != nil {
		return roster{}, err
	}
	var a answer
	if err := json.NewDecoder(io.LimitReader(conn, maxAnswerSize)).Decode(&a); err != nil {
		return roster{}, fmt.Errorf("no answer: %w", err)
	}
	if a.Removed {
		return roster{}, ErrRemoved
	}
	if a.Refusal != "" {
		return roster{}, &fault.Error{Kind: a.Kind, Message: a.Refusal}
	}
	if _, listed := a.Roster.find(c.config.ID); !listed || a.Roster.ClusterID != q.ClusterID {
		return roster{}, errors.New("the answer does not list this node")
	}
	return a.Roster, nil
}
