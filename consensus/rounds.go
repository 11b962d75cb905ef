package consensus

import "github.com/hashicorp/raft"

// maxRound is how many entries Raft stores, sends and applies at once.
const maxRound = 64

// proposal is an entry that waits for its round.
type proposal struct {
	data []byte
	done chan struct{}
	// These two are set before done closes.
	response any
	err      error
}

// appendInRound returns once the entry is applied, or can no longer be in this term.
func (t *Term) appendInRound(data []byte) (response any, err error) {
	p := &proposal{data: data, done: make(chan struct{})}
	select {
	case t.proposals <- p:
	case <-t.Done():
		return nil, ErrNotLeader
	}
	select {
	case <-p.done:
		return p.response, p.err
	case <-t.Done():
		return nil, ErrNotLeader
	}
}

// runRounds hands Raft the waiting entries together, and the next ones only once those are applied. A round
// then costs each node one sync of its log and one of its state. Raft by itself would start on each entry
// as it came. A lone entry does not wait.
func (t *Term) runRounds() {
	for {
		round := t.nextRound()
		// An entry must not go into the next term.
		if t.ctx.Err() != nil {
			return
		}
		futures := make([]raft.ApplyFuture, len(round))
		for i, p := range round {
			futures[i] = t.node.raft.Apply(p.data, 0)
		}
		for i, p := range round {
			p.err = futures[i].Error()
			if p.err == nil {
				p.response = futures[i].Response()
			}
			close(p.done)
		}
	}
}

// nextRound waits for one proposal, and takes the others that are waiting.
func (t *Term) nextRound() (round []*proposal) {
	select {
	case p := <-t.proposals:
		round = append(round, p)
	case <-t.Done():
		return nil
	}
	for len(round) < maxRound {
		select {
		case p := <-t.proposals:
			round = append(round, p)
		default:
			return round
		}
	}
	return round
}
