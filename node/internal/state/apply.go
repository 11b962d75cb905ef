package state

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// flushBytes bounds a transaction: this much and one more command's writes fit
// well inside Badger's limit.
const flushBytes = 1 << 20

var _ consensus.StateMachine = (*Store)(nil)

// Apply carries out committed entries. Their writes and the applied index
// reach the disk in one transaction. With an error come the results of the entries that did.
func (s *Store) Apply(entries []consensus.Entry) ([][]byte, error) {
	results, stored := make([][]byte, len(entries)), 0
	batch := newWrites(s)
	flush := func(count int) error {
		index := entries[count-1].Index
		if err := s.commit(batch, index); err != nil {
			return fmt.Errorf("store Raft entry %d: %w", index, err)
		}
		batch, stored = newWrites(s), count
		return nil
	}
	for i, entry := range entries {
		command, err := decodeCommand(entry.Data)
		if err != nil {
			return results[:stored], fmt.Errorf("apply Raft entry %d: %w", entry.Index, err)
		}
		// A migration or a purge may scan the store, and a scan does not see the batch.
		if (command.GetRaiseVersion() != nil || command.GetPurge() != nil) && i > stored {
			if err := flush(i); err != nil {
				return results[:stored], err
			}
		}
		results[i], err = s.applyCommand(batch, command)
		if err != nil {
			return results[:stored], fmt.Errorf("apply Raft entry %d: %w", entry.Index, err)
		}
		if batch.size >= flushBytes || i == len(entries)-1 {
			if err := flush(i + 1); err != nil {
				return results[:stored], err
			}
		}
	}
	return results, nil
}

func (s *Store) applyCommand(batch *writes, command *record.Command) ([]byte, error) {
	version, err := clusterVersion(batch)
	if err != nil {
		return nil, err
	}
	a := applier{writes: newWrites(batch), store: s, command: command, space: spaceOf(command.Codebase), clusterVersion: version}
	err = a.run()
	if errors.Is(err, errMissing) {
		err = refuse(record.Refusal_REFUSAL_INVALID, "the command names content that was never sent: %v", err)
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return proto.Marshal(&record.Result{Refusal: refusal.Reason, Message: refusal.Message})
	}
	if err != nil {
		return nil, err
	}
	for key, value := range a.values {
		batch.set(key, value)
	}
	return nil, nil
}

func (s *Store) commit(batch *writes, index uint64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	gen, err := s.acquire()
	if err != nil {
		return err
	}
	defer gen.users.Done()
	batch.set(appliedKey, []byte(ordered(index)))
	err = gen.commit(batch.values)
	if err != nil {
		return err
	}
	if batch.pending(purgesKey) {
		s.caches.clear()
	}
	s.advance(index)
	return nil
}

// applier carries out one command. Its writes are dropped if it is refused.
type applier struct {
	*writes
	store   *Store
	command *record.Command
	space   space
	// clusterVersion alone chooses between an old rule and a new one, so that members on different builds apply the same rule.
	clusterVersion uint32
}

func (a *applier) run() error {
	if err := a.checkVersion(); err != nil {
		return err
	}
	switch action := a.command.Action.(type) {
	case *record.Command_RaiseVersion:
		return a.raiseVersion(action.RaiseVersion)
	case *record.Command_Found:
		return a.found(action.Found)
	case *record.Command_AddInvite:
		return a.addInvite(action.AddInvite)
	case *record.Command_Admit:
		return a.admit(action.Admit)
	case *record.Command_SetAddress:
		return a.setAddress(action.SetAddress)
	case *record.Command_AddToken:
		return a.addToken(action.AddToken)
	case *record.Command_SetRole:
		return a.setRole(action.SetRole)
	case *record.Command_RemoveMember:
		return a.expel(action.RemoveMember.GetNodeId())
	case *record.Command_Refound:
		return a.refound(action.Refound)
	case *record.Command_ForgetInvites:
		return a.forgetInvites(action.ForgetInvites)
	case *record.Command_RevokeToken:
		return a.revokeToken(action.RevokeToken)

	case *record.Command_PutParts:
		return a.putUploaded(action.PutParts.GetParts())
	case *record.Command_CreateCodebase:
		return a.createCodebase(action.CreateCodebase)
	case *record.Command_Submit:
		return a.submit(action.Submit)
	case *record.Command_RecordEvidence:
		return a.recordEvidence(action.RecordEvidence)
	case *record.Command_Approve:
		return a.approve(action.Approve)
	case *record.Command_Land:
		return a.land(action.Land)
	case *record.Command_Reassign:
		return a.reassign(action.Reassign)
	case *record.Command_EndChangeset:
		return a.endChangeset(action.EndChangeset)
	case *record.Command_ExpireChangeset:
		return a.expireChangeset(action.ExpireChangeset)
	case *record.Command_Escalate:
		return a.escalate(action.Escalate)
	case *record.Command_Decide:
		return a.decide(action.Decide)
	case *record.Command_HoldSubmission:
		return a.holdSubmission(action.HoldSubmission)
	case *record.Command_UpdateHold:
		return a.updateHold(action.UpdateHold)
	case *record.Command_EndMandate:
		return a.endMandate(action.EndMandate.GetChangesetId())
	case *record.Command_CreateWork:
		return a.createWork(action.CreateWork.GetWork())
	case *record.Command_SelectWork:
		return a.selectWork(action.SelectWork)
	case *record.Command_AdvanceWork:
		return a.advanceWork(action.AdvanceWork)
	case *record.Command_AddWork:
		return a.addWork(action.AddWork)
	case *record.Command_EditWork:
		return a.editWork(action.EditWork)
	case *record.Command_RetryWork:
		return a.retryWork(action.RetryWork)
	case *record.Command_CancelWork:
		return a.cancelWork(action.CancelWork)
	case *record.Command_StartAttempt:
		return a.startAttempt(action.StartAttempt)
	case *record.Command_JoinAttempt:
		return a.joinAttempt(action.JoinAttempt)
	case *record.Command_RenewAttempt:
		return a.renewAttempt(action.RenewAttempt)
	case *record.Command_EndAttempt:
		return a.endAttempt(action.EndAttempt)
	case *record.Command_SetPause:
		return a.setPause(action.SetPause)
	case *record.Command_Note:
		return a.note(action.Note)
	case *record.Command_RecordReview:
		return a.recordReview(action.RecordReview)
	case *record.Command_RecordVerdicts:
		return a.recordVerdicts(action.RecordVerdicts)
	case *record.Command_Free:
		return a.free(action.Free)
	case *record.Command_Purge:
		return a.purge(action.Purge)
	case *record.Command_CountFacts:
		return a.countFacts(action.CountFacts)
	case *record.Command_SwitchExtractor:
		return a.switchExtractor(action.SwitchExtractor)
	case *record.Command_SetUpstream:
		return a.setUpstream(action.SetUpstream)
	}
	return errUnknownKind
}

// writes are changes that are not yet committed, readable over what is below.
type writes struct {
	below  getter
	values map[string][]byte // nil deletes
	size   int
}

func newWrites(below getter) *writes { return &writes{below: below, values: map[string][]byte{}} }

func (w *writes) get(key string) ([]byte, error) {
	if value, ok := w.values[key]; ok {
		return value, nil
	}
	return w.below.get(key)
}

func (w *writes) pending(key string) bool {
	_, written := w.values[key]
	return written || pending(w.below, key)
}

func (w *writes) report(damage error) error { return report(w.below, damage) }

func (w *writes) set(key string, value []byte) {
	const entryOverhead = 100
	w.values[key] = value
	w.size += len(key) + len(value) + entryOverhead
}

func (w *writes) remove(key string) { w.set(key, nil) }

func (w *writes) put(key string, m proto.Message) error {
	value, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, m)
	w.set(key, value)
	return err
}
