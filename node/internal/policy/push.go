package policy

// Push is a request to move a branch of the upstream.
type Push struct {
	Branch string
	// Default marks the upstream's default branch, or the one that the codebase
	// follows. Foreign marks one that exists and that no push of ours made.
	Default, Foreign bool
	PullRequest      bool
}

// Subject is what ties a grant to one push.
func (p Push) Subject() string {
	if p.PullRequest {
		return "push " + Spell(p.Branch) + " and open a pull request"
	}
	return "push " + Spell(p.Branch)
}

// DecidePush judges a push. Of the case, it reads neither work nor changes.
func DecidePush(c Case, push Push) Ruling {
	j := judge{Case: Case{Broken: c.Broken}}
	stop := Stop{Code: ExternalAction, Decider: Operator, Grantable: true, Subject: push.Subject(), Needed: "an operator's grant to " + push.Subject()}
	switch {
	case c.Operator:
		return Ruling{}
	case c.Broken != nil:
		j.orientation()
		return j.Ruling
	case push.Default:
		stop.Conflict, stop.Grantable = "an agent never moves the upstream's branch "+Spell(push.Branch), false
		stop.Needed = "push a new branch, or an operator runs `agentmesh push`"
		return Ruling{Stops: []Stop{stop}}
	case push.Foreign:
		stop.Conflict = "the branch " + Spell(push.Branch) + " exists upstream, and an agent may push only new ones"
	case c.Policy.PushNeedsGrant:
		stop.Conflict = "the policy lets no agent push without a grant"
	default:
		return Ruling{}
	}
	for _, grant := range c.Grants {
		if grant.Code == ExternalAction && grant.Subject == stop.Subject {
			return Ruling{Used: []string{grant.ID}}
		}
	}
	return Ruling{Stops: []Stop{stop}}
}
