package rpc

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/crew"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/query"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// The questions about a session, by the names that they have between nodes.
const (
	askDiff  = "diff"
	askFiles = "files"
	askFile  = "file"
)

func (s *Server) newInspector() *crew.Inspector {
	return crew.NewInspector(s.Raft, s.Sessions, map[string]crew.Answer{
		askDiff:  answering(sessionDiff),
		askFiles: answering(sessionFiles),
		askFile:  answering(sessionFile),
	})
}

// answering has a function of messages take and give their bytes.
func answering[Request any, Pointer interface {
	*Request
	proto.Message
}, Reply proto.Message](answer func(context.Context, session.Inspection, Pointer) (Reply, error)) crew.Answer {
	return func(ctx context.Context, in session.Inspection, encoded []byte) ([]byte, error) {
		request := Pointer(new(Request))
		if err := proto.Unmarshal(encoded, request); err != nil {
			return nil, err
		}
		reply, err := answer(ctx, in, request)
		if err != nil {
			return nil, err
		}
		return proto.Marshal(reply)
	}
}

type sessionQuestion interface {
	proto.Message
	GetCodebase() string
	GetAlias() string
}

// inspect fills in the reply from whichever node has the session.
func inspect[Reply proto.Message](ctx context.Context, s *Server, question string, request sessionQuestion, reply Reply) (Reply, error) {
	codebases, err := s.namedOrAll(ctx, request.GetCodebase())
	if err != nil {
		return reply, err
	}
	encoded, err := proto.Marshal(request)
	if err != nil {
		return reply, err
	}
	answer, err := s.inspector.Ask(ctx, crew.Question{Codebases: codebases, Session: request.GetAlias(), Kind: question, Body: encoded})
	if err != nil {
		return reply, err
	}
	return reply, proto.Unmarshal(answer, reply)
}

func (s activityService) GetSessionDiff(ctx context.Context, req *agentmeshv1.GetSessionDiffRequest) (*agentmeshv1.GetSessionDiffResponse, error) {
	return inspect(ctx, s.Server, askDiff, req, &agentmeshv1.GetSessionDiffResponse{})
}

func sessionDiff(ctx context.Context, in session.Inspection, _ *agentmeshv1.GetSessionDiffRequest) (*agentmeshv1.GetSessionDiffResponse, error) {
	patch, truncated, err := patchBetween(ctx, in.Base, in.Tree)
	return &agentmeshv1.GetSessionDiffResponse{Version: state.VersionName(in.Version), Patch: patch, PatchTruncated: truncated}, err
}

func (s activityService) ListSessionFiles(ctx context.Context, req *agentmeshv1.ListSessionFilesRequest) (*agentmeshv1.ListSessionFilesResponse, error) {
	return inspect(ctx, s.Server, askFiles, req, &agentmeshv1.ListSessionFilesResponse{})
}

func sessionFiles(_ context.Context, in session.Inspection, req *agentmeshv1.ListSessionFilesRequest) (*agentmeshv1.ListSessionFilesResponse, error) {
	const most = 5000
	reply, size, full := &agentmeshv1.ListSessionFilesResponse{}, 0, errors.New("full")
	err := in.Tree.Walk(strings.TrimPrefix(string(req.Prefix), "./"), func(path string, _ gitobj.Entry) error {
		if path <= string(req.After) {
			return nil
		}
		if reply.More = len(reply.Files) == int(min(cmp.Or(req.Limit, most), most)) || size > maxReplyText; reply.More {
			return full
		}
		listed := in.Describe(path)
		reply.Files = append(reply.Files, &agentmeshv1.SessionFile{Path: []byte(path), Modified: listed.Modified, ModifiedByOther: clean(listed.ByOthers)})
		size += len(path) + len(listed.ByOthers)
		return nil
	})
	if errors.Is(err, full) {
		err = nil
	}
	return reply, err
}

func (s activityService) ReadSessionFile(ctx context.Context, req *agentmeshv1.ReadSessionFileRequest) (*agentmeshv1.ReadSessionFileResponse, error) {
	return inspect(ctx, s.Server, askFile, req, &agentmeshv1.ReadSessionFileResponse{})
}

func sessionFile(_ context.Context, in session.Inspection, req *agentmeshv1.ReadSessionFileRequest) (*agentmeshv1.ReadSessionFileResponse, error) {
	_, entry, err := query.View{Tree: in.Tree}.File(string(req.Path))
	if err != nil {
		return nil, err
	}
	content, err := in.Tree.Blob(entry.Hash)
	rest := content[min(int(req.Offset), len(content)):]
	return &agentmeshv1.ReadSessionFileResponse{Content: rest[:min(len(rest), maxReplyText)], Size: uint32(len(content)), Blob: entry.Hash.String()}, err
}
