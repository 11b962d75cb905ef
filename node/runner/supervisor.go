package runner

import (
	"cmp"
	"fmt"

	"github.com/agentmesh/agentmesh/node/runner/internal/acp"
)

// verdict is what came of a try at landing.
type verdict string

const (
	landed    verdict = "landed"
	unchanged verdict = "no file has changed"
	conflict  verdict = "it conflicts with what has landed"
	gatesFail verdict = "the gates failed"
	denied    verdict = "the policy stopped it"
	obstacle  verdict = "it could not be sent"
	leaks     verdict = "it holds a credential that the agent was given"
	// incomplete is given once for each file.
	incomplete verdict = "some new files would be left out"
	// later is for a node or a folder that is busy.
	later verdict = "later"
)

// landing is a verdict with what the supervisor needs to know beside it.
type landing struct {
	verdict verdict
	detail  string
	// edits stands for the folder's edits, and is empty if there are none.
	edits string
	// split says that the attempt has added parts to its item.
	split bool
	// open names the decisions that a person has been asked for. onlyApproval says that no edit would make those needless.
	open         []string
	onlyApproval bool
}

// move is what to do next. One field is set.
type move struct {
	prompt string
	land   bool
	// await has the decisions to wait for, before landing again.
	await []string
	end   *ending
}

const (
	// maxStalls is how many turns in a row may leave the folder as it was.
	maxStalls = 2
	// maxWakes keeps peers from holding a landing up.
	maxWakes = 3
)

// supervisor decides how a conversation with an agent goes on. It has no clock, and does nothing itself.
type supervisor struct {
	stalls, wakes int
	// edits are those of the last landing.
	edits string
	// lastWords end the agent's last reply.
	lastWords string
}

func (s *supervisor) takesMail() bool { return s.wakes < maxWakes }

// afterTurn lands only what the agent takes for finished, since an item's first landing is its last.
func (s *supervisor) afterTurn(stop acp.StopReason, words, mail string) move {
	s.lastWords = cmp.Or(words, s.lastWords)
	switch {
	case stop == acp.Refusal:
		return move{end: needsPerson("the agent refused the work%s", s.quote())}
	case stop != acp.EndTurn:
		return move{prompt: fmt.Sprintf("Your turn was cut short (%.40s), so nothing was landed. Go on with the item, and end your turn once it is done.", stop)}
	case mail != "":
		s.wakes++
		return move{prompt: mailPrompt(mail)}
	}
	return move{land: true}
}

// afterLanding is told whether the try followed a person's decision, and so no turn.
func (s *supervisor) afterLanding(l landing, decided bool) move {
	// That is news to the agent, and so no stall.
	if l.verdict == incomplete {
		return move{prompt: landingPrompt(l)}
	}
	if l.edits != s.edits || decided {
		s.edits, s.stalls = l.edits, 0
	} else {
		s.stalls++
	}
	switch {
	case l.verdict == landed:
		return move{end: errLanded}
	case l.verdict == unchanged && l.split:
		return move{end: errSplit}
	// An agent that has heard of a stop and keeps its edits wants the grant.
	case l.verdict == denied && len(l.open) > 0 && (l.onlyApproval || s.stalls > 0):
		return move{await: l.open}
	case s.stalls < maxStalls:
		return move{prompt: landingPrompt(l)}
	case l.verdict == unchanged:
		return move{end: needsPerson("the agent changed nothing in %d turns%s", maxStalls, s.quote())}
	}
	return move{end: needsPerson("the agent changed nothing in %d turns, although %s%s\n%s", maxStalls, l.verdict, s.quote(), clip(l.detail, 2<<10))}
}

func (s *supervisor) quote() string {
	if s.lastWords == "" {
		return ""
	}
	return fmt.Sprintf(". It said: %q", s.lastWords)
}
