package schedule

import "time"

// Ticket names a submission that someone has asked to land.
type Ticket struct {
	Changeset  string
	Submission uint64
}

// RunID names one run of the gates.
type RunID int

// Now is what the caller sees at the time of an event.
type Now struct {
	Time time.Time
	// FreeSlot says that this node could start a run at once.
	FreeSlot bool
}

// Event is something that has happened.
type Event interface{ event() }

// Joined brings tickets that cannot land without a run of the gates.
type Joined struct{ Arrivals []Arrival }

// Arrival is a ticket, and why it needs a run.
type Arrival struct {
	Ticket Ticket
	Reason string
	// Untested says that its author has not run the gates on it.
	Untested bool
}

// Started answers Start. An offered ticket that is in neither list has had its answer:
// it conflicts with the head, say. If Running is empty, at least one has.
type Started struct {
	Running, Later []Ticket
	// ChangesGates says that the last of Running changes the gates' definition.
	ChangesGates bool
}

// Checked tells how the runs are doing. The caller sends it regularly while there are any.
type Checked struct {
	// Overdue runs have taken far longer than the gates usually do.
	Overdue []RunID
	// Withdrawn tickets have been closed or replaced by their authors.
	Withdrawn []Ticket
	// IdleNode says that some node has a free slot and an idle core. It counts only if WantsIdleNode.
	IdleNode bool
}

// Result is how a run ended.
type Result int

// The results of a run. The last two say nothing about the changes.
const (
	Passed Result = iota
	Failed
	Unavailable // no node could run these gates
	Errored     // there is no verdict at all
)

// Finished brings the result of a run. That of a stopped run is ignored.
type Finished struct {
	Run     RunID
	Result  Result
	Overdue bool
	// Failure counts only if the result is Failed.
	Failure Failure
}

// Failure is what a failed run tells about its cause.
type Failure struct {
	// Gates names those that failed, for people.
	Gates string
	// Nearest holds, for each place that failed, the changes nearest to it, by position in the run.
	Nearest [][]int
	// HeadRed says that the head fails with none of the changes.
	HeadRed  bool
	TimedOut bool
}

// Landed answers Land.
type Landed struct {
	// Again lists the tickets that neither landed nor had another answer.
	Again []Ticket
	// Overtaken says that they did not land because the head moved during the run, in a way that may matter to them.
	Overtaken bool
}

// WaitEnded says that the wait which AwaitSlot began is over.
type WaitEnded struct{}

func (Joined) event()    {}
func (Started) event()   {}
func (Checked) event()   {}
func (Finished) event()  {}
func (Landed) event()    {}
func (WaitEnded) event() {}

// Action is something for the caller to do.
type Action interface{ action() }

// Start merges up to Limit of the tickets onto the head, in order, and starts the gates on the result.
// The next event must be Started.
type Start struct {
	Run     RunID
	Tickets []Ticket
	Limit   int
}

// Stop ends a run whose result is no longer wanted. Its tickets stay in the schedule.
type Stop struct{ Run RunID }

// Land lands all the changes of a run that passed, or none. The next event must be Landed.
type Land struct{ Run RunID }

// Return takes the one change of an early run that passed out of the schedule, with that run
// as its evidence. It may then land ahead of the batch, or join again.
type Return struct{ Run RunID }

// Reject records the failure of a run against its one change, and answers that ticket.
type Reject struct{ Run RunID }

// GiveUp tells the tickets of a run why it judged nothing, and records nothing against them.
type GiveUp struct{ Run RunID }

// AwaitSlot asks for WaitEnded once any node has a free slot, or after Timeout.
type AwaitSlot struct{ Timeout time.Duration }

// StopWaiting takes AwaitSlot back. No WaitEnded may follow.
type StopWaiting struct{}

func (Start) action()       {}
func (Stop) action()        {}
func (Land) action()        {}
func (Return) action()      {}
func (Reject) action()      {}
func (GiveUp) action()      {}
func (AwaitSlot) action()   {}
func (StopWaiting) action() {}
