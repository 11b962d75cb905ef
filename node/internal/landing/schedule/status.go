package schedule

import "time"

// Stage says where in the schedule a ticket is.
type Stage string

// The stages, as people see them.
const (
	InBatch  Stage = "verifying"
	Solo     Stage = "verifying alone"
	Waiting  Stage = "waiting"
	SetAside Stage = "set aside"
)

// Place is where a changeset is, and why. It crosses the wire as JSON.
type Place struct {
	Changeset string    `json:"changeset"`
	Stage     Stage     `json:"stage"`
	Reason    string    `json:"reason"`
	Since     time.Time `json:"since"`
}

// Places lists every ticket, in the order in which they will be decided.
func (s *Schedule) Places() []Place {
	var places []Place
	add := func(stage Stage, entries []*entry) {
		for _, e := range entries {
			places = append(places, Place{Changeset: e.Changeset, Stage: stage, Reason: e.reason, Since: e.since})
		}
	}
	if s.batch != nil {
		add(InBatch, s.batch.entries)
	}
	for _, solo := range s.solos {
		add(Solo, solo.entries)
	}
	add(Waiting, s.retry)
	add(SetAside, s.soloLine)
	add(SetAside, s.suspects)
	add(Waiting, s.waiting)
	return places
}
