package dashboard

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	maxRequest = 64 << 10
	// stallLimit frees the call of a browser that has stopped sending or reading.
	stallLimit = time.Minute
)

// method is a gRPC method, with an empty request and reply to copy.
type method struct {
	name           string
	request, reply proto.Message
}

// methods is all that the page can call. Only Decide changes anything.
var methods = map[string]method{
	"Status":           {agentmeshv1.NodeService_Status_FullMethodName, &agentmeshv1.StatusRequest{}, &agentmeshv1.StatusResponse{}},
	"WatchActivity":    {agentmeshv1.ActivityService_WatchActivity_FullMethodName, &agentmeshv1.WatchActivityRequest{}, &agentmeshv1.WatchActivityResponse{}},
	"ListSessions":     {agentmeshv1.ActivityService_ListSessions_FullMethodName, &agentmeshv1.ListSessionsRequest{}, &agentmeshv1.ListSessionsResponse{}},
	"GetSessionDiff":   {agentmeshv1.ActivityService_GetSessionDiff_FullMethodName, &agentmeshv1.GetSessionDiffRequest{}, &agentmeshv1.GetSessionDiffResponse{}},
	"ListSessionFiles": {agentmeshv1.ActivityService_ListSessionFiles_FullMethodName, &agentmeshv1.ListSessionFilesRequest{}, &agentmeshv1.ListSessionFilesResponse{}},
	"ReadSessionFile":  {agentmeshv1.ActivityService_ReadSessionFile_FullMethodName, &agentmeshv1.ReadSessionFileRequest{}, &agentmeshv1.ReadSessionFileResponse{}},
	"GetGateLog":       {agentmeshv1.GatesService_GetGateLog_FullMethodName, &agentmeshv1.GetGateLogRequest{}, &agentmeshv1.GetGateLogResponse{}},
	"ListVersions":     {agentmeshv1.ActivityService_ListVersions_FullMethodName, &agentmeshv1.ListVersionsRequest{}, &agentmeshv1.ListVersionsResponse{}},
	"GetVersion":       {agentmeshv1.ActivityService_GetVersion_FullMethodName, &agentmeshv1.GetVersionRequest{}, &agentmeshv1.GetVersionResponse{}},
	"GetQueue":         {agentmeshv1.QueueService_GetQueue_FullMethodName, &agentmeshv1.GetQueueRequest{}, &agentmeshv1.GetQueueResponse{}},
	"FindContext":      {agentmeshv1.QueryService_FindContext_FullMethodName, &agentmeshv1.FindContextRequest{}, &agentmeshv1.FindContextResponse{}},
	"Impact":           {agentmeshv1.QueryService_Impact_FullMethodName, &agentmeshv1.ImpactRequest{}, &agentmeshv1.ImpactResponse{}},
	"SymbolHistory":    {agentmeshv1.QueryService_SymbolHistory_FullMethodName, &agentmeshv1.SymbolHistoryRequest{}, &agentmeshv1.SymbolHistoryResponse{}},
	"GetOrientation":   {agentmeshv1.OversightService_GetOrientation_FullMethodName, &agentmeshv1.GetOrientationRequest{}, &agentmeshv1.Orientation{}},
	"ListEscalations":  {agentmeshv1.OversightService_ListEscalations_FullMethodName, &agentmeshv1.ListEscalationsRequest{}, &agentmeshv1.ListEscalationsResponse{}},
	"GetEscalation":    {agentmeshv1.OversightService_GetEscalation_FullMethodName, &agentmeshv1.GetEscalationRequest{}, &agentmeshv1.Escalation{}},
	"Decide":           {agentmeshv1.OversightService_Decide_FullMethodName, &agentmeshv1.DecideRequest{}, &agentmeshv1.Escalation{}},
	"GetBoard":         {agentmeshv1.PlanService_GetBoard_FullMethodName, &agentmeshv1.GetBoardRequest{}, &agentmeshv1.Board{}},
	"GetWork":          {agentmeshv1.PlanService_GetWork_FullMethodName, &agentmeshv1.GetWorkRequest{}, &agentmeshv1.Work{}},
	"GetTranscript":    {agentmeshv1.PlanService_GetTranscript_FullMethodName, &agentmeshv1.GetTranscriptRequest{}, &agentmeshv1.Transcript{}},
	"GetPatch":         {agentmeshv1.PlanService_GetPatch_FullMethodName, &agentmeshv1.GetPatchRequest{}, &agentmeshv1.Patch{}},
	"ListWork":         {agentmeshv1.WorkService_ListWork_FullMethodName, &agentmeshv1.ListWorkRequest{}, &agentmeshv1.ListWorkResponse{}},
}

var httpStatuses = map[codes.Code]int{
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.AlreadyExists:      http.StatusConflict,
	codes.FailedPrecondition: http.StatusConflict,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unavailable:        http.StatusServiceUnavailable,
}

// bridge turns a POST of JSON into a gRPC call, and each reply into a line of
// JSON. A refusal is plain text.
type bridge struct{ node grpc.ClientConnInterface }

func (b bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	started := false
	err := b.call(w, r, func(reply proto.Message) error {
		started = true
		return writeLine(w, reply)
	})
	// A stream that fails just ends. The page opens it again, and then learns why.
	if err != nil && !started {
		refusal := status.Convert(err)
		http.Error(w, refusal.Message(), cmp.Or(httpStatuses[refusal.Code()], http.StatusInternalServerError))
	}
}

func (b bridge) call(w http.ResponseWriter, r *http.Request, each func(proto.Message) error) error {
	m, ok := methods[r.PathValue("method")]
	if !ok {
		return status.Error(codes.NotFound, "the dashboard has no such call: reload the page, or use the gRPC API")
	}
	credential := r.Header.Get("Authorization")
	if strings.ContainsFunc(credential, func(c rune) bool { return c < ' ' || c > '~' }) {
		return status.Error(codes.Unauthenticated, "a token is plain ASCII: copy it again")
	}
	request := proto.Clone(m.request)
	if err := readRequest(w, r, request); err != nil {
		return status.Errorf(codes.InvalidArgument, "the request must be JSON of at most %d KiB: %v", maxRequest>>10, err)
	}
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(r.Context(), "authorization", credential))
	defer cancel()
	// A single reply is a stream of one.
	stream, err := b.node.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, m.name)
	if err == nil {
		err = stream.SendMsg(request)
	}
	for err == nil {
		reply := proto.Clone(m.reply)
		if err = stream.RecvMsg(reply); err == nil {
			err = each(reply)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func readRequest(w http.ResponseWriter, r *http.Request, request proto.Message) error {
	control := http.NewResponseController(w)
	if err := control.SetReadDeadline(time.Now().Add(stallLimit)); err != nil {
		return err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err != nil {
		return err
	}
	// The server goes on reading, to notice a browser that leaves.
	if err := control.SetReadDeadline(time.Time{}); err != nil || len(body) == 0 {
		return err
	}
	return protojson.Unmarshal(body, request)
}

func writeLine(w http.ResponseWriter, reply proto.Message) error {
	line, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(reply)
	if err != nil {
		return err
	}
	control := http.NewResponseController(w)
	if err := control.SetWriteDeadline(time.Now().Add(stallLimit)); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	_, err = w.Write(append(line, '\n'))
	// The connection may be kept for a later request, which must not meet this deadline.
	return errors.Join(err, control.Flush(), control.SetWriteDeadline(time.Time{}))
}
