package oversight

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	maxBody = 64 << 10
	// maxAgentParts bounds all the parts that agents make of one item, at any depth.
	maxAgentParts = 50
)

// WorkSpec describes a work item to create. Only the title is required.
type WorkSpec struct {
	Title, Link                string
	Paths, Symbols             []string
	AgentMode, EvidenceProfile string
	NeedsLink, NeedsReadiness  bool

	Body          string
	After         []string
	Priority      int32
	Needs, Parent string
	Limits        Limits
	// Source, if set, names what the item is made from. The same source never makes a second item.
	Source []byte
	// ForSession keeps workers from an item that is made for one session to select.
	ForSession bool
}

// Limits are an item's. Zero sets none, and the cost is in millionths of a US dollar.
type Limits struct {
	Attempts uint32
	Cost     int64
}

// usesPlan reports that the first cluster version has no place for the item.
func (s WorkSpec) usesPlan() bool {
	return s.Body != "" || len(s.After) > 0 || s.Priority != 0 || s.Needs != "" || s.Parent != "" || s.Limits != Limits{} || s.Source != nil
}

// Source names what an item is made from.
func Source(parts ...string) []byte {
	hash := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hash[:16]
}

// CreateWork adds a work item. Any role may: an item narrows a session's token, and an attempt at it
// reaches no further than its maker's token does.
func (o Overseer) CreateWork(ctx context.Context, codebase string, by Actor, spec WorkSpec) (*record.Work, error) {
	token, err := o.Token(by)
	if err != nil {
		return nil, err
	}
	if token.Attempt != 0 {
		if spec.ForSession || spec.Parent != "" && spec.Parent != token.WorkId {
			return nil, errBound(token)
		}
		// A later attempt that splits the work in the same way finds its parts.
		spec.Parent, spec.Source = token.WorkId, Source("part", token.WorkId, strings.TrimSpace(spec.Title))
	}
	if spec.Source != nil {
		if made, err := o.Store.WorkFrom(codebase, spec.Source); made != nil || err != nil {
			return made, err
		}
	}
	var parent *record.Work
	if spec.Parent != "" {
		if parent, err = o.Store.Work(codebase, spec.Parent); err != nil {
			return nil, err
		}
	}
	work, err := DraftWork(token, spec, parent)
	if err == nil && token.Attempt != 0 {
		err = o.holdToParent(codebase, work, parent)
	}
	if err == nil {
		err = o.addOne(ctx, codebase, work, spec.usesPlan())
	}
	if err != nil {
		return nil, err
	}
	return o.Store.Work(codebase, work.Id)
}

func (o Overseer) addOne(ctx context.Context, codebase string, work *record.Work, usesPlan bool) error {
	version, err := o.Store.ClusterVersion()
	if err != nil {
		return err
	}
	if version < state.PlanVersion && !usesPlan {
		return o.do(ctx, codebase, &record.Command{Action: &record.Command_CreateWork{CreateWork: &record.CreateWork{Work: work}}})
	}
	return o.do(ctx, codebase, &record.Command{Action: &record.Command_AddWork{AddWork: &record.AddWork{Items: []*record.Work{work}}}})
}

// DraftWork checks a spec, and makes the record that its maker may add. parent is nil unless it is a part.
func DraftWork(maker *record.Token, spec WorkSpec, parent *record.Work) (*record.Work, error) {
	const maxSymbols = 200
	title, titleErr := requireText("title", spec.Title)
	paths, pathsErr := policy.CleanPatterns(spec.Paths)
	mode, modeErr := policy.ParseMode(spec.AgentMode)
	profile, profileErr := policy.ParseProfile(spec.EvidenceProfile)
	needs, needsErr := CleanCapability(spec.Needs)
	if err := errors.Join(titleErr, pathsErr, modeErr, profileErr, needsErr, CheckText("link", spec.Link), CheckBody(spec.Body)); err != nil {
		return nil, fault.New(fault.Invalid, "%v", err)
	}
	unusable := func(name string) bool { return strings.TrimSpace(name) == "" || len(name) > 512 }
	if len(spec.Symbols) > maxSymbols || slices.ContainsFunc(spec.Symbols, unusable) {
		return nil, fault.New(fault.Invalid, "a work item names at most %d symbols, each as NAME or FILE::NAME and of at most 512 bytes", maxSymbols)
	}
	if err := ScreenText("list of targets", strings.Join(slices.Concat(paths, spec.Symbols), "\n")); err != nil {
		return nil, err
	}
	after, err := CleanIDs(spec.After)
	if err != nil {
		return nil, err
	}
	work := &record.Work{
		Id:              newID("w-"),
		Title:           title,
		Paths:           paths,
		Symbols:         spec.Symbols,
		AgentMode:       string(mode),
		EvidenceProfile: string(profile),
		Link:            strings.TrimSpace(spec.Link),
		NeedsLink:       spec.NeedsLink,
		NeedsReadiness:  spec.NeedsReadiness,
		CreatedBy:       maker.Identity,
		Body:            spec.Body,
		After:           after,
		Priority:        spec.Priority,
		Needs:           needs,
		Bounds:          maker.Paths,
		Source:          spec.Source,
		MaxAttempts:     spec.Limits.Attempts,
		MaxCost:         spec.Limits.Cost,
	}
	if spec.ForSession {
		work.Waiting = "it was made for one session, which has let it go"
	}
	if parent == nil {
		return work, nil
	}
	return work, makePart(work, parent)
}

// makePart keeps a part inside its parent's scope, and gives it what it does not set.
func makePart(part, parent *record.Work) error {
	if outside := workOf(parent).Outside(workOf(part)); len(outside) > 0 {
		return fault.New(fault.Denied, "a part stays inside its parent's targets (%s), and %s does not: narrow it, or leave its targets out",
			policy.List(slices.Concat(parent.Paths, parent.Symbols)), policy.List(outside))
	}
	bounds, ok := policy.Intersect(part.Bounds, parent.Bounds)
	if !ok {
		return fault.New(fault.Denied, "the token's paths lie outside those of the token that made %s", parent.Id)
	}
	if len(part.Paths)+len(part.Symbols) == 0 {
		part.Paths, part.Symbols = parent.Paths, parent.Symbols
	}
	if policy.Profile(part.EvidenceProfile).Below(policy.Profile(parent.EvidenceProfile)) {
		part.EvidenceProfile = parent.EvidenceProfile
	}
	part.Parent, part.Bounds = parent.Id, bounds
	// It starts after its parent in any case.
	part.After = slices.DeleteFunc(part.After, func(id string) bool { return id == parent.Id })
	part.AgentMode, part.Link, part.Needs = cmp.Or(part.AgentMode, parent.AgentMode), cmp.Or(part.Link, parent.Link), cmp.Or(part.Needs, parent.Needs)
	part.Priority, part.MaxAttempts = cmp.Or(part.Priority, parent.Priority), cmp.Or(part.MaxAttempts, parent.MaxAttempts)
	return nil
}

// holdToParent keeps an agent from gaining anything by a split. Cost needs no check here: a part's is its parents' too.
func (o Overseer) holdToParent(codebase string, part, parent *record.Work) error {
	part.Priority, part.Needs = min(part.Priority, parent.Priority), parent.Needs
	part.MaxAttempts = min(part.MaxAttempts, state.MaxAttempts(parent))
	lineage, err := o.Store.Items(codebase).Lineage(parent)
	if err != nil {
		return err
	}
	first := parent
	for _, work := range lineage {
		if work.Attempts > 0 {
			first = work
		}
	}
	for count, queue := 0, slices.Clone(first.Parts); len(queue) > 0; queue = queue[1:] {
		if count++; count >= maxAgentParts {
			return fault.New(fault.Limit, "the work item %s has %d parts in all, its limit: do the rest of the work in this one", first.Id, maxAgentParts)
		}
		work, err := o.Store.Work(codebase, queue[0])
		if err != nil {
			return err
		}
		queue = append(queue, work.Parts...)
	}
	return nil
}

// CheckBody refuses a body that is too long to replicate, or must not be.
func CheckBody(body string) error {
	if len(body) > maxBody {
		return fault.New(fault.Invalid, "the body is %d bytes long, and the limit is %d: put the rest in a file of the codebase, and name that", len(body), maxBody)
	}
	return ScreenText("body", body)
}

var capabilityForm = regexp.MustCompile(`^[^\pC\pZ,]{0,200}$`)

// CleanCapability gives a capability its one spelling. Empty text is none.
func CleanCapability(text string) (string, error) {
	capability := strings.ToLower(strings.TrimSpace(text))
	if !capabilityForm.MatchString(capability) {
		return "", fault.New(fault.Invalid, "%.60q is not a capability: use one word, such as gpu or lang.rust", text)
	}
	return capability, nil
}

// CleanIDs drops the repeats from a list of work items' ids.
func CleanIDs(texts []string) (ids []string, err error) {
	if len(texts) > state.MaxAfter {
		return nil, fault.New(fault.Invalid, "an item waits for at most %d others", state.MaxAfter)
	}
	for _, text := range texts {
		if id := cut(strings.TrimSpace(text), 100); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Printable makes a worker's report fit to replicate. It cannot be refused, so a credential in it costs the text.
func Printable(text string, limit int) string {
	text = cut(ownSecret.ReplaceAllLiteralString(strings.TrimSpace(text), "(a token)"), limit)
	if kind, _ := findSecret("text", nil, []byte(text), nil); kind != "" {
		return "(left out, since it holds " + kind + ")"
	}
	return text
}

// HideTokens takes this program's tokens and invites out of text.
func HideTokens(text []byte) []byte { return ownSecret.ReplaceAllLiteral(text, []byte("(a token)")) }
