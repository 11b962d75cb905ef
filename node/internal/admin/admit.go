package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	// A member hears one question at a time from each node, and only so many in all.
	maxQuestions    = 32
	questionTimeout = 5 * time.Second
	maxAddressSize  = 300
)

// answerStrangers serves the join protocol, the only one that a node can reach without being admitted.
func (c *Cluster) answerStrangers(listener net.Listener) {
	defer context.AfterFunc(c.ctx, func() { _ = listener.Close() })()
	slots := make(chan struct{}, maxQuestions)
	var asking sync.Map
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		from := conn.RemoteAddr().String()
		if _, busy := asking.Load(from); busy || len(slots) == cap(slots) {
			_ = conn.Close()
			continue
		}
		slots <- struct{}{}
		asking.Store(from, true)
		c.workers.Go(func() {
			defer func() { <-slots }()
			defer conn.Close()
			defer context.AfterFunc(c.ctx, func() { _ = conn.Close() })()
			a := c.hear(conn, from)
			asking.Delete(from)
			_ = conn.SetDeadline(time.Now().Add(questionTimeout))
			_ = json.NewEncoder(conn).Encode(a) // a node that misses it asks again
		})
	}
}

func (c *Cluster) hear(conn net.Conn, from string) answer {
	ctx, cancel := context.WithTimeout(c.ctx, answerTimeout)
	defer cancel()
	_ = conn.SetDeadline(time.Now().Add(questionTimeout))
	var q question
	if err := json.NewDecoder(io.LimitReader(conn, maxQuestionSize)).Decode(&q); err != nil {
		return answer{Kind: fault.Invalid, Refusal: "the request to join is malformed or too large"}
	}
	r, err := c.consider(ctx, from, q)
	if err != nil {
		if q.Secret != "" {
			c.log.Info("did not admit a node", "node", from, "reason", err)
		}
		return answer{Kind: fault.KindOf(err), Refusal: err.Error(), Removed: errors.Is(err, ErrRemoved)}
	}
	return answer{Roster: r}
}

func (c *Cluster) consider(ctx context.Context, from string, q question) (roster, error) {
	if err := c.refuseGuest("admit others"); err != nil {
		return roster{}, err
	}
	if q.ClusterID != c.currentRoster().ClusterID {
		return roster{}, errNotIssued
	}
	err := checkAddress(q.Addr)
	switch {
	case err != nil:
	case q.Leave:
		err = c.Remove(ctx, from)
	case q.Secret != "":
		err = c.admit(ctx, from, q)
	}
	if removed, _ := c.store.Removed(from); removed {
		return roster{}, ErrRemoved
	}
	if err != nil {
		return roster{}, err
	}
	if err := c.syncMembers(); err != nil {
		return roster{}, err
	}
	r := c.currentRoster()
	peer, listed := r.find(from)
	if !listed {
		return roster{}, fault.New(fault.Unauthenticated, "this node is not a member or a guest of the cluster")
	}
	// A member announces its address itself. A guest cannot.
	if peer.Guest && peer.Addr != q.Addr {
		if err := c.setAddress(ctx, from, q.Addr); err != nil {
			c.log.Debug("cannot record a guest's address yet", "node", from, "error", err)
		}
	}
	return r, nil
}

var errNotIssued = fault.New(fault.Precondition, "this cluster did not issue the invite: run `agentmesh invite` on a member for a new one")

func (c *Cluster) admit(ctx context.Context, id string, q question) error {
	// Check the invite before proposing, so that a node without one cannot make the log grow.
	hash := hashSecret(q.Secret)
	issued, err := c.store.Invite(hash)
	if err == nil && issued == nil {
		if err := c.node.CatchUp(ctx); err != nil {
			return unavailable(err)
		}
		issued, err = c.store.Invite(hash)
	}
	if err != nil {
		return err
	}
	if issued == nil {
		return errNotIssued
	}

	member := &record.Member{NodeId: id, Address: q.Addr, Role: record.NodeRole_NODE_ROLE_VOTER}
	if issued.Guest {
		member.Role = record.NodeRole_NODE_ROLE_GUEST
	} else if q.Replica {
		member.Role = record.NodeRole_NODE_ROLE_REPLICA
	}
	admit := &record.Admit{InviteHash: hash, Member: member, NewestVersion: q.NewestVersion}
	if err := c.commit(ctx, &record.Command{Action: &record.Command_Admit{Admit: admit}}); err != nil {
		return err
	}
	c.log.Info("admitted a node", "node", id, "address", q.Addr, "guest", issued.Guest)
	return nil
}

func (c *Cluster) setAddress(ctx context.Context, id, addr string) error {
	return c.commit(ctx, &record.Command{Action: &record.Command_SetAddress{SetAddress: &record.SetAddress{NodeId: id, Address: addr}}})
}

// checkAddress keeps out what would break an invite, or a terminal that lists the members.
// A node that only dials out may have no address.
func checkAddress(addr string) error {
	if addr == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	odd := func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII || r == '/' }
	if err != nil || host == "" || len(addr) > maxAddressSize || strings.ContainsFunc(addr, odd) {
		return fault.New(fault.Invalid, "%.60q is not an address of the form HOST:PORT: correct --advertise", addr)
	}
	return nil
}
