package web

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

func (s served) remote() string {
	return fmt.Sprintf("http://agent:%s@%s/git/team/app.git", token, s.Listener.Addr())
}

func (s served) wantNothingLeft(t *testing.T) {
	t.Helper()
	check(t, s.git.Close())
	left, _ := os.ReadDir(filepath.Join(s.dir, "scratch"))
	if len(left) > 0 || len(s.git.places) > 0 {
		t.Errorf("%d scratch folders and %d places are still held", len(left), len(s.git.places))
	}
}

func wantRefusal(t *testing.T, clone gittest.Repo, phrase string, args ...string) {
	t.Helper()
	if output, err := clone.Try(args...); err == nil || !strings.Contains(output, phrase) {
		t.Errorf("git %v gave %v, want a refusal with %q:\n%s", args, err, phrase, output)
	}
}

func TestAPackPastTheLimitIsRefusedInWords(t *testing.T) {
	t.Parallel()
	server := serve(t, func(l *limits) { l.pack = 1 << 20 })
	clone := gittest.Clone(t, server.remote())
	noise := make([]byte, 4<<20)
	rand.Read(noise)
	clone.Commit("Add noise", map[string]string{"noise": string(noise)})
	// git states the size of a pack only if that fits its buffer.
	for _, buffer := range []string{"1m", "8m"} {
		wantRefusal(t, clone, "at most 1 MiB", "-c", "http.postBuffer="+buffer, "push", "origin", "HEAD:"+landingRef)
	}
	server.wantNothingLeft(t)
}

func TestAStalledClientLosesItsPlace(t *testing.T) {
	t.Parallel()
	server := serve(t, func(l *limits) { l.stall = 300 * time.Millisecond })
	command := fmt.Sprintf("%040d %s %s\x00report-status side-band-64k", 0, server.head, landingRef)
	for endpoint, sent := range map[string]string{
		"git-upload-pack":  "0032want",
		"git-receive-pack": fmt.Sprintf("%04x%s0000PACK", len(command)+4, command),
	} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		check(t, err)
		defer conn.Close()
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		fmt.Fprintf(conn, "POST /git/app/%s HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer %s\r\nContent-Length: 9999\r\n\r\n%s", endpoint, token, sent)
		if reply, err := io.ReadAll(conn); err != nil || !bytes.Contains(reply, []byte("no pause of 300ms")) {
			t.Errorf("%s answered %q, then %v", endpoint, reply, err)
		}
	}
	server.wantNothingLeft(t)
}

func TestAClientThatFindsNoPlaceIsTold(t *testing.T) {
	t.Parallel()
	server := serve(t, func(l *limits) { l.placeWait = time.Millisecond })
	clone := gittest.Clone(t, serve(t, func(*limits) {}).remote())
	clone.Git("remote", "set-url", "origin", server.remote())
	for range cap(server.git.places) {
		server.git.places <- struct{}{}
	}
	wantRefusal(t, clone, "use another node", "fetch")
	wantRefusal(t, clone, "use another node", "push", "origin", "HEAD:"+landingRef)
}

func FuzzPushRequest(f *testing.F) {
	hash := strings.Repeat("ab", 20)
	line := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	f.Add("0000")
	f.Add(line("shallow "+hash+"\n") + line(hash+" "+hash+" refs/for/main\x00 side-band-64k") + "0000PACK")
	f.Add(line(hash+" "+hash+" a\nb") + "0001")
	f.Fuzz(func(t *testing.T, text string) {
		input := strings.NewReader(text)
		request, err := readPushRequest(input)
		if err != nil {
			if fault.KindOf(err) != fault.Invalid {
				t.Fatalf("%v is no refusal", err)
			}
			return
		}
		if read := text[:len(text)-input.Len()]; !strings.HasSuffix(read, "0000") {
			t.Fatalf("read %q, which does not end where the pack starts", read)
		}
		var written bytes.Buffer
		request.capabilities = nil
		(&pushReply{request: request, to: &written}).finish("no")
		if lines := strings.Count(written.String(), "\n"); lines != 1+len(request.refs) {
			t.Fatalf("the report on %q is %q", request.refs, &written)
		}
	})
}
