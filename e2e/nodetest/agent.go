package nodetest

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Agent is a session whose helpers fail the test on any error.
type Agent struct {
	*client.Session
	T testing.TB
}

// MustRead returns a file as the session has it.
func (a Agent) MustRead(path string) string {
	a.T.Helper()
	content, err := a.Read(a.T.Context(), path)
	Check(a.T, err)
	return string(content)
}

// MustWrite stores a whole file.
func (a Agent) MustWrite(path, content string) *dkodv1.FileWriteResponse {
	a.T.Helper()
	reply, err := a.Write(a.T.Context(), path, []byte(content))
	Check(a.T, err)
	return reply
}

// Replace reads a file and writes it back with the first old replaced. It returns
// what it wrote.
func (a Agent) Replace(path, old, replacement string) string {
	a.T.Helper()
	content := Replaced(a.T, a.MustRead(path), old, replacement)
	a.MustWrite(path, content)
	return content
}

// Apply makes several edits as one.
func (a Agent) Apply(edits ...*agentmeshv1.FileEdit) {
	a.T.Helper()
	_, err := a.Edit(a.T.Context(), edits...)
	Check(a.T, err)
}

// WantSubmit checks that Submit answers with a status.
func (a Agent) WantSubmit(want dkodv1.SubmitStatus, changes ...*dkodv1.Change) *dkodv1.SubmitResponse {
	a.T.Helper()
	reply, err := a.Submit(a.T.Context(), "", changes...)
	Check(a.T, err)
	if reply.Status != want {
		a.T.Fatalf("Submit gave %v, want %v: %v", reply.Status, want, reply)
	}
	return reply
}

// Ready submits and verifies.
func (a Agent) Ready(changes ...*dkodv1.Change) {
	a.T.Helper()
	a.WantSubmit(dkodv1.SubmitStatus_ACCEPTED, changes...)
	steps, err := a.Verify(a.T.Context(), nil)
	Check(a.T, err)
	if failed := steps.Failed(); len(failed) > 0 {
		a.T.Fatalf("Verify failed: %v", failed)
	}
}

// MustMerge checks that Merge lands.
func (a Agent) MustMerge() *dkodv1.MergeSuccess {
	a.T.Helper()
	reply, err := a.Merge(a.T.Context(), "")
	Check(a.T, err)
	if reply.GetSuccess() == nil {
		a.T.Fatalf("Merge did not land: %v", reply)
	}
	return reply.GetSuccess()
}

// MustLand submits, verifies and merges.
func (a Agent) MustLand(changes ...*dkodv1.Change) *dkodv1.MergeSuccess {
	a.T.Helper()
	a.Ready(changes...)
	return a.MustMerge()
}

// Rejected returns why Submit stopped.
func (a Agent) Rejected(changes ...*dkodv1.Change) string {
	a.T.Helper()
	return a.WantSubmit(dkodv1.SubmitStatus_REJECTED, changes...).Errors[0].Message
}

// Forced returns why a Merge with force stopped.
func (a Agent) Forced(code codes.Code) string {
	a.T.Helper()
	_, err := a.Protocol().Merge(a.T.Context(), &dkodv1.MergeRequest{SessionId: a.ID, Force: true})
	return StopOf(a.T, err, code)
}

// Protocol is for the requests that the SDK does not make.
func (a Agent) Protocol() dkodv1.AgentServiceClient {
	return dkodv1.NewAgentServiceClient(a.Client().Conn())
}
