package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// An outsider finds who can fix.go in the channel "project" and sends it the text
// as work. It returns a function that waits for each envelope that follows.
type outsider func(t *testing.T, text string) (next func() aghMessage)

func plainNATSClient(broker *testBroker) outsider {
	return func(t *testing.T, text string) func() aghMessage {
		c := newBrokerClient(t, broker)
		item := jsonObject{"title": text, "paths": []string{text}}
		c.publish(c.direct(c.find("fix.go"), text, jsonObject{"ext": jsonObject{"agentmesh.work_item": item}}))
		return c.nextNew
	}
}

// exampleGuest runs the example peer, which gets its invite from the node.
func exampleGuest(t *testing.T, inviter *process) outsider {
	program := filepath.Join(t.TempDir(), "guest")
	// Built as the binary was, it finds libp2p compiled.
	build := slices.Concat([]string{"build", "-o", program}, buildFlags, []string{"../docs/examples/guest"})
	if out, err := exec.Command("go", build...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return func(t *testing.T, text string) func() aghMessage {
		cmd := exec.CommandContext(t.Context(), program, "-invite", inviter.invite("--guest"), "-timeout", patience.String(),
			"-channel", "project", "-capability", "fix.go", "-text", text, "-path", text)
		cmd.Stderr = os.Stderr
		stdout, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		lines := bufio.NewScanner(stdout)
		next := func() aghMessage {
			if !lines.Scan() {
				t.Fatalf("the guest has ended: %v", cmd.Wait())
			}
			return decodeJSON[aghMessage](t, lines.Text())
		}
		if found := next(); !slices.Contains(found.Body.Card.Capabilities, "fix.go") {
			t.Fatalf("the guest found %+v", found)
		}
		return next
	}
}

func TestOutsidersDelegateAChange(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	edge := startNode(t, writeProject(t, map[string]string{policyPath: structural}), "--nats", broker.ClientURL())
	home := startNode(t, "--join", edge.invite(), "--role", "replica")
	home.run("peers", "join", "fixer", "--capability", "fix.go").ok(t)
	edge.awaitPeer("fixer")
	outsiders := map[string]outsider{"nats": plainNATSClient(broker), "guest": exampleGuest(t, edge)}

	for _, halfway := range []string{"steady", "restarted"} {
		t.Run(halfway, func(t *testing.T) {
			reports, sessions := map[string]func() aghMessage{}, map[string]string{}
			for name, ask := range outsiders {
				reports[name] = ask(t, halfway+"-"+name+".txt")
				fixer := home.client.Peer("", "fixer")
				request, worker := nextMessage(t, fixer), home.agentOn(t, "", "fixer")
				_, err := worker.TakeDelegation(t.Context(), fixer, request.Interaction)
				check(t, err)
				worker.write(request.Body.Text, "fixed\n")
				worker.submit(dkodv1.SubmitStatus_ACCEPTED)
				sessions[name] = worker.ID
			}
			if halfway == "restarted" {
				home.kill()
				home.start()
			}
			for name, next := range reports {
				worker := agent{home.client.Attach(sessions[name]), t}
				_, err := worker.Verify(t.Context(), nil)
				check(t, err)
				landed := worker.merge()
				last := wantReports(t, next, "accepted working:take working:submit working:verify completed:merge")
				if last.Body.Result.Commit != landed.CommitHash {
					t.Errorf("%s was told of the commit %q, not %s", name, last.Body.Result.Commit, landed.CommitHash)
				}
				if verified := last.Body.Result.Verified; verified == nil || *verified {
					t.Errorf("%s was not told that a structural landing is unverified", name)
				}
			}
		})
	}

	t.Run("landed on another node", func(t *testing.T) {
		next, fixer := outsiders["nats"](t, "moved.txt"), home.client.Peer("", "fixer")
		request, worker := nextMessage(t, fixer), home.agentOn(t, "", "fixer")
		_, err := worker.TakeDelegation(t.Context(), fixer, request.Interaction)
		check(t, err)
		worker.write("moved.txt", "fixed\n")
		worker.ready()
		home.kill()
		resumed, err := edge.client.Connect(t.Context(), client.Options{Resume: worker.ID})
		check(t, err)
		landed := agent{resumed, t}.merge()
		home.start()
		last := wantReports(t, next, "accepted working:take working:submit working:verify completed:merge")
		if last.Body.Result.Commit != landed.CommitHash {
			t.Errorf("was told of the commit %q, not %s", last.Body.Result.Commit, landed.CommitHash)
		}
	})

	t.Run("a node as a guest", func(t *testing.T) {
		guest := startNode(t, "--join", edge.invite("--guest"))
		visitor := guest.client.Peer("project", "visitor")
		_, err := visitor.Join(t.Context(), nil)
		check(t, err)
		guest.awaitPeer("fixer")
		sent, err := visitor.Send(t.Context(), &agentmeshv1.SendEnvelopeRequest{Kind: "direct", To: "fixer", Body: `{"text":"hello"}`}, nil)
		check(t, err)
		nextMessage(t, home.client.Peer("", "fixer"))
		home.run("interactions", "reply", sent.InteractionId, "completed", "--as", "fixer").ok(t)
		wantReports(t, func() aghMessage { return nextMessage(t, visitor) }, "completed")
		if codebases := guest.status().Codebases; len(codebases) > 0 {
			t.Errorf("the guest has code: %v", codebases)
		}
	})
}
