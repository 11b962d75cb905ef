package node_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/health/grpc_health_v1" // for its descriptors
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	_ "google.golang.org/grpc/reflection/grpc_reflection_v1alpha" // for its descriptors
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node"
	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// clearance is the least that a call must bring.
type clearance int

const (
	anybody clearance = iota
	// anyToken answers a token of another codebase too, with nothing of ours.
	anyToken
	anAgent
	aReviewer
	anOperator
	// aSession takes the session's id, and no token stands in for that.
	aSession
)

// rpcClearances names every method on its own, so that a new one fails the test
// until somebody has decided who may call it.
var rpcClearances = map[string]map[clearance]string{
	"grpc.health.v1.Health":                    {anybody: "Check List Watch"},
	"grpc.reflection.v1.ServerReflection":      {anybody: "ServerReflectionInfo"},
	"grpc.reflection.v1alpha.ServerReflection": {anybody: "ServerReflectionInfo"},
	"dkod.v1.AgentService": {
		anAgent:  "Connect",
		aSession: "Context Submit Verify Merge Watch FileRead FileWrite FileList PreSubmitCheck GetSessionStatus Push Approve Resolve Close Abandon Review RecordReview",
	},
	"agentmesh.v1.ActivityService":    {anyToken: "WatchActivity CreateDashboardLink", anAgent: "ListVersions GetVersion ListSessions", anOperator: "GetSessionDiff ListSessionFiles ReadSessionFile"},
	"agentmesh.v1.ClusterService":     {anOperator: "RemoveMember Leave TransferLeader Backup Check Diagnose CollectGarbage Purge"},
	"agentmesh.v1.CodebaseService":    {anAgent: "Export GetUpstream", anOperator: "Import SetUpstream Push Pull"},
	"agentmesh.v1.FolderService":      {aSession: "ReplaceEdits GetEdits GetHistory GetMirror GetSetup NoteDeleted"},
	"agentmesh.v1.GatesService":       {anAgent: "GetGates RunGates GetGateLog"},
	"agentmesh.v1.NetworkService":     {anyToken: "ListPeers", anAgent: "JoinChannel LeaveChannel Whois SendEnvelope ReadInbox AcknowledgeInbox ListInteractions TakeDelegation"},
	"agentmesh.v1.NodeService":        {anyToken: "Status", anOperator: "Invite"},
	"agentmesh.v1.OrientationService": {aSession: "Orient SelectWork RecordDeviation"},
	"agentmesh.v1.OversightService":   {anAgent: "GetOrientation", aReviewer: "ListEscalations GetEscalation Decide GetSubmission ApproveSubmission Audit"},
	"agentmesh.v1.PlanService":        {anAgent: "GetWork GetPatch ImportWork GetBoard WatchPlan ClaimWork RenewLease ReleaseWork AppendTranscript", aReviewer: "EditWork RetryWork CancelWork GetTranscript SetPaused"},
	"agentmesh.v1.QueryService":       {anAgent: "FindContext SearchText Outline ReadLines SymbolHistory Impact CodeMap", aSession: "WatchDependencies"},
	"agentmesh.v1.QueueService":       {anAgent: "GetQueue"},
	"agentmesh.v1.SessionService":     {aSession: "Edit Sync Revert Land Withdraw Offer Events"},
	"agentmesh.v1.TokenService":       {anOperator: "CreateToken ListTokens RevokeToken"},
	"agentmesh.v1.WorkService":        {anAgent: "CreateWork ListWork", aReviewer: "AuthorizeWork AcceptWork CloseWork"},
}

// routeClearances has each pattern of the HTTP server, with a path to try.
var routeClearances = map[string]struct {
	path  string
	least clearance
}{
	"GET /healthz":      {"/healthz", anybody},
	"GET /metrics":      {"/metrics", anybody},
	"GET /debug/pprof/": {"/debug/pprof/", anOperator},
	"GET /readyz":       {"/readyz", anybody},
	"/mcp":              {"/mcp", anyToken},
	"/git/":             {"/git/" + privateCodebase + ".git/info/refs?service=git-upload-pack", anAgent},

	"GET /{$}":                     {"/", anybody},
	"GET /dashboard/{file...}":     {"/dashboard/main.js", anybody},
	"POST /dashboard/sign-in":      {"/dashboard/sign-in", anybody},
	"POST /dashboard/api/{method}": {"/dashboard/api/Status", anyToken},
}

const privateCodebase = "private-code"

// visitor is one of the tokens that every call is tried with.
type visitor struct {
	name, token string
	role        clearance
	// foreign has the highest role, but for another codebase.
	foreign bool
}

func (v visitor) expects(least clearance) codes.Code {
	switch {
	case least == anybody:
		return codes.OK
	case v.role == anybody:
		return codes.Unauthenticated
	case v.role < least || v.foreign && least != anyToken:
		return codes.PermissionDenied
	}
	return codes.OK
}

type doorman struct {
	*testNode
	operator *client.Client
	visitors []visitor
	// fields fills in each request, as far as it has them.
	fields string
}

func TestEveryCallChecksItsCaller(t *testing.T) {
	t.Parallel()
	project := writeProject(t, map[string]string{policyPath: structural})
	d := doorman{testNode: startNode(t, node.Config{Import: node.Import{Source: project, Name: privateCodebase}})}
	d.operator = d.Open(client.AdminToken)
	_, err := d.operator.Import(t.Context(), &agentmeshv1.ImportRequest{Source: []byte(project), Name: "other"}, nil)
	check(t, err)
	token := func(identity, role string, codebases ...string) string {
		return issue(t, d.operator, &agentmeshv1.CreateTokenRequest{Identity: identity, Role: role, Codebases: codebases}).Secret
	}
	d.visitors = []visitor{
		{name: "no token"},
		{name: "a revoked token", token: token("revoked", "operator")},
		{name: "another codebase's token", token: token("foreign", "operator", "other"), role: anOperator, foreign: true},
		{name: "an agent", token: token("an-agent", "agent"), role: anAgent},
		{name: "an agent of this codebase", token: token("local", "agent", privateCodebase), role: anAgent},
		{name: "a reviewer", token: token("a-reviewer", "reviewer"), role: aReviewer},
		{name: "an operator", token: token("an-operator", "operator"), role: anOperator},
	}
	revoked := d.sessionOf(t, d.WithToken(t, d.visitors[1].token))
	_, err = d.operator.Tokens().RevokeToken(t.Context(), &agentmeshv1.RevokeTokenRequest{Id: "revoked"})
	check(t, err)
	// The source to import does not exist, so that call changes nothing.
	d.fields = fmt.Sprintf(`"codebase": %[1]q, "scope": {"codebase": %[1]q}, "peer": {"name": "nobody", "channel": %[2]q}, "source": %[3]q,
		"resolution": "RESOLUTION_MODE_PROCEED", "until_idle": true, "tier": "deep", "kind": "say", "body": "{\"text\": \"hello\"}"`,
		privateCodebase, agh.ChannelFor(privateCodebase), base64.StdEncoding.EncodeToString([]byte(filepath.Join(project, "missing"))))

	rows := map[string]clearance{}
	for service, methods := range rpcClearances {
		for least, names := range methods {
			for name := range strings.FieldsSeq(names) {
				rows[service+"."+name] = least
			}
		}
	}
	for _, method := range d.methods(t) {
		name := string(method.FullName())
		least, listed := rows[name]
		switch delete(rows, name); {
		case !listed:
			t.Errorf("%s has no row: decide who may call it, in node/internal/rpc/access.go and here", name)
		case least == aSession:
			d.trySessions(t, method, revoked)
		default:
			d.tryTokens(t, method, least)
		}
	}
	if len(rows) > 0 {
		t.Errorf("these rows name no method: %v", rows)
	}
	d.tryRoutes(t)
}

func (d doorman) sessionOf(t *testing.T, c *client.Client) string {
	s, err := c.Connect(t.Context(), client.Options{Codebase: privateCodebase})
	check(t, err)
	return s.ID
}

// methods asks the running node what it serves.
func (d doorman) methods(t *testing.T) (methods []protoreflect.MethodDescriptor) {
	stream, err := reflectionv1.NewServerReflectionClient(d.Client.Conn()).ServerReflectionInfo(t.Context())
	check(t, err)
	check(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	reply, err := stream.Recv()
	check(t, errors.Join(err, stream.CloseSend()))
	for _, service := range reply.GetListServicesResponse().Service {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.Name))
		check(t, err)
		for all, i := found.(protoreflect.ServiceDescriptor).Methods(), 0; i < all.Len(); i++ {
			methods = append(methods, all.Get(i))
		}
	}
	return methods
}

// call returns a method's first reply, or its error. Any method can be called as a stream.
func (d doorman) call(t *testing.T, c *client.Client, method protoreflect.MethodDescriptor, session string) (string, error) {
	request, reply := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	check(t, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(fmt.Appendf(nil, `{"session_id": %q, %s}`, session, d.fields), request))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	stream, err := c.Conn().NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()))
	check(t, err)
	// A refused call shows its error when it is read.
	_, _ = stream.SendMsg(request), stream.CloseSend()
	if header, _ := stream.Header(); header != nil && method.IsStreamingServer() {
		return "", nil
	}
	if err := stream.RecvMsg(reply); !errors.Is(err, io.EOF) {
		return fmt.Sprint(reply), err
	}
	return "", nil
}

// atTheDoor is OK for a call that was let in, whatever became of it then.
func atTheDoor(err error) codes.Code {
	switch code := status.Code(err); code {
	case codes.Unauthenticated, codes.PermissionDenied, codes.Internal, codes.Unimplemented, codes.DeadlineExceeded:
		return code
	}
	return codes.OK
}

func (d doorman) tryTokens(t *testing.T, method protoreflect.MethodDescriptor, least clearance) {
	session := ""
	if method.Name() == "TakeDelegation" { // It takes a session and a token.
		session = d.sessionOf(t, d.Client)
	}
	for i, v := range d.visitors {
		// A peer's name belongs to the identity that joined under it.
		own := d
		own.fields = strings.Replace(d.fields, "nobody", fmt.Sprint("visitor", i), 1)
		c := d.WithToken(t, v.token)
		reply, err := own.call(t, c, method, session)
		if want := v.expects(least); atTheDoor(err) != want {
			t.Errorf("%s with %s: got %v, want %v", method.FullName(), v.name, err, want)
		}
		if told := fmt.Sprint(reply, err); v.foreign && strings.Contains(told, privateCodebase) {
			t.Errorf("%s tells %s of this codebase: %s", method.FullName(), v.name, told)
		}
		check(t, c.Close())
	}
}

func (d doorman) trySessions(t *testing.T, method protoreflect.MethodDescriptor, revoked string) {
	for _, v := range d.visitors {
		c := d.WithToken(t, v.token)
		if _, err := d.call(t, c, method, "no such session"); status.Code(err) != codes.NotFound && atTheDoor(err) == codes.OK {
			t.Errorf("%s with %s and no session: %v", method.FullName(), v.name, err)
		}
		check(t, c.Close())
	}
	// The query service wants a token beside the session's id.
	c := d.Client
	if method.Parent().Name() != "QueryService" {
		c = d.WithToken(t, "")
	}
	if _, err := d.call(t, c, method, d.sessionOf(t, d.Client)); atTheDoor(err) != codes.OK {
		t.Errorf("%s with a session: %v", method.FullName(), err)
	}
	if _, err := d.call(t, c, method, revoked); atTheDoor(err) != codes.Unauthenticated {
		t.Errorf("%s with a revoked token's session: %v", method.FullName(), err)
	}
}

// tryRoutes reads the patterns from the source, since a ServeMux does not list them.
func (d doorman) tryRoutes(t *testing.T) {
	registration := regexp.MustCompile(`[mM]ux\.Handle(?:Func)?\(([^,]+),`)
	found := 0
	check(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range registration.FindAllSubmatch(source, -1) {
			if _, listed := routeClearances[strings.Trim(string(match[1]), `"`)]; !listed {
				t.Errorf("the route %s in %s has no row", match[1], path)
			}
			found++
		}
		return err
	}))
	if found != len(routeClearances) {
		t.Errorf("the source has %d routes, and the table %d", found, len(routeClearances))
	}
	refusals := map[int]codes.Code{
		http.StatusUnauthorized: codes.Unauthenticated, http.StatusForbidden: codes.PermissionDenied,
		http.StatusNotFound: codes.NotFound, http.StatusInternalServerError: codes.Internal,
	}
	for pattern, route := range routeClearances {
		method := http.MethodGet
		if strings.HasPrefix(pattern, "POST ") {
			method = http.MethodPost
		}
		for _, v := range d.visitors {
			request, err := http.NewRequestWithContext(t.Context(), method, "http://"+d.Info.HTTP+route.path, nil)
			check(t, err)
			request.Header.Set("Authorization", "Bearer "+v.token)
			response, err := http.DefaultClient.Do(request)
			check(t, err)
			check(t, response.Body.Close())
			if want := v.expects(route.least); refusals[response.StatusCode] != want {
				t.Errorf("%s with %s: got %s, want %v", route.path, v.name, response.Status, want)
			}
		}
	}
}
