package rpc

import (
	"bytes"
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/patch"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

type activityService struct {
	agentmeshv1.UnimplementedActivityServiceServer
	*Server
}

func (s activityService) ListVersions(ctx context.Context, req *agentmeshv1.ListVersionsRequest) (*agentmeshv1.ListVersionsResponse, error) {
	const most = 200
	codebase, err := s.Sessions.Codebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	number := codebase.Version
	if req.Before != "" {
		before, err := s.Store.FindVersion(codebase.Name, req.Before)
		if err != nil {
			return nil, err
		}
		number = before.Number - 1
	}
	filter, err := landingsOf(req.Agent, req.Since)
	if err != nil {
		return nil, err
	}
	versions, err := s.Store.FindLandings(codebase.Name, 1, number, filter, int(min(cmp.Or(req.Limit, most), most)))
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.ListVersionsResponse{Codebase: codebase.Name}
	for _, version := range versions {
		info, _, err := s.describeVersion(codebase.Name, version)
		if err != nil {
			return nil, err
		}
		reply.Versions = append(reply.Versions, info)
	}
	return reply, nil
}

func (s activityService) describeVersion(codebase string, v *record.Version) (info *agentmeshv1.VersionInfo, message string, err error) {
	const maxSubject = 500
	commit, err := s.Store.EmptyTree(codebase).Object(gitobj.HashFrom(v.Commit))
	_, message, _ = strings.Cut(string(commit.Data), "\n\n")
	subject, _, _ := strings.Cut(message, "\n")
	var combined []string
	for _, place := range rebase.CombinedIn(commit.Data) {
		combined = append(combined, text(place.String(), maxSubject))
	}
	return &agentmeshv1.VersionInfo{
		Version:     state.VersionName(v.Number),
		Commit:      gitobj.HashFrom(v.Commit).String(),
		Time:        time.UnixMilli(v.Time).UTC().Format(time.RFC3339),
		Agent:       v.Agent,
		Intent:      v.Intent,
		ChangesetId: v.ChangesetId,
		Subject:     text(subject, maxSubject),
		Verified:    v.Verified(),

		WhyUnverified: whyUnverified(v),
		MergedWithin:  combined,
	}, text(message, maxQuotedText), err
}

func whyUnverified(v *record.Version) string {
	switch evidence := v.Evidence; {
	case v.Verified():
		return ""
	case evidence == nil:
		return "it was imported, and did not go through the gates"
	case evidence.Verified():
		return "the gates passed on another tree that held this change, as when changes land together or a purge has rewritten this one; that was on top of " + state.VersionName(evidence.BaseVersion)
	case evidence.Profile == string(policy.Structural):
		return "the evidence profile is structural, which runs no command"
	}
	return "no gate that runs a command passed on it, so nothing built or tested it"
}

func (s activityService) GetVersion(ctx context.Context, req *agentmeshv1.GetVersionRequest) (*agentmeshv1.GetVersionResponse, error) {
	codebase, err := s.Sessions.Codebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	version, err := s.Store.FindVersion(codebase.Name, cmp.Or(req.Version, state.VersionName(codebase.Version)))
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.GetVersionResponse{Evidence: versionEvidence(version.Evidence)}
	for _, symbol := range version.Symbols {
		// A rationale for a whole file is listed with no name.
		if symbol.Name != "" {
			reply.Symbols = append(reply.Symbols, &dkodv1.SymbolChangeDetail{
				SymbolName: clean(symbol.Name), FilePath: clean(string(symbol.Path)), ChangeType: symbol.Change, Kind: symbol.Kind,
			})
		}
	}
	if reply.Info, reply.Message, err = s.describeVersion(codebase.Name, version); err != nil || version.Number == 1 || req.OmitPatch {
		return reply, err
	}
	parent, err := s.Store.VersionTree(codebase.Name, version.Number-1)
	if err != nil {
		return nil, err
	}
	reply.Patch, reply.PatchTruncated, err = patchBetween(ctx, parent, s.Store.Tree(codebase.Name, gitobj.HashFrom(version.Tree)))
	return reply, err
}

func versionEvidence(evidence *record.Evidence) *agentmeshv1.VersionEvidence {
	if evidence == nil {
		return nil
	}
	described := &agentmeshv1.VersionEvidence{
		Profile: evidence.Profile, NodeId: evidence.NodeId, Environment: evidence.Environment, BaseVersion: state.VersionName(evidence.BaseVersion),
	}
	for _, step := range evidence.Steps {
		described.Steps = append(described.Steps, &agentmeshv1.EvidenceStep{Name: step.Name, Status: step.Status, Required: step.Required, Output: step.Output, Log: step.Log})
	}
	return described
}

func patchBetween(ctx context.Context, from, to gitobj.Tree) (text []byte, truncated bool, err error) {
	const maxCompared = 128 << 20
	changes, err := from.Diff(to)
	if err != nil {
		return nil, false, err
	}
	var sides [2][]patch.File
	size := 0
	for _, c := range changes {
		if truncated = size > maxCompared; truncated {
			break
		}
		for side, entry := range []gitobj.Entry{c.Before, c.After} {
			if !entry.HasBlob() {
				continue
			}
			content, err := to.Blob(entry.Hash)
			if err != nil {
				return nil, false, err
			}
			size += len(content)
			sides[side] = append(sides[side], patch.File{Path: c.Path, Mode: uint32(entry.Mode), Content: content})
		}
	}
	var out bytes.Buffer
	err = patch.Write(ctx, &out, sides[0], sides[1])
	return out.Bytes()[:min(out.Len(), maxReplyText)], truncated || out.Len() > maxReplyText, err
}

func (s activityService) CreateDashboardLink(ctx context.Context, _ *agentmeshv1.CreateDashboardLinkRequest) (*agentmeshv1.CreateDashboardLinkResponse, error) {
	return &agentmeshv1.CreateDashboardLinkResponse{Url: s.DashboardLink(bearerToken(ctx))}, nil
}
