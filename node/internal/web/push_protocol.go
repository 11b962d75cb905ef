package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/agentmesh/agentmesh/node/internal/excerpt"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// maxCommandBytes bounds what comes before a push's pack.
const maxCommandBytes = 1 << 20

// advertise tells a client what it need not send. No ref is named, since git would
// refuse a push to a main that has moved by itself, with advice that leads nowhere.
func advertise(w io.Writer, commits []gitobj.Hash) error {
	var text bytes.Buffer
	lines := pktline.NewEncoder(&text)
	err := errors.Join(lines.EncodeString("# service=git-receive-pack\n"), lines.Flush())
	capabilities := "\x00report-status delete-refs side-band-64k ofs-delta object-format=sha1"
	for _, commit := range commits {
		err = errors.Join(err, lines.Encodef("%s .have%s\n", commit, capabilities))
		capabilities = ""
	}
	if err := errors.Join(err, lines.Flush()); err != nil {
		return err
	}
	_, err = text.WriteTo(w)
	return err
}

// pushRequest is what a client says before its pack.
type pushRequest struct {
	refs []string
	// tip is what the last ref is to become. It is zero for a deletion.
	tip          gitobj.Hash
	shallow      []gitobj.Hash
	capabilities []string
}

// readPushRequest reads up to the pack, and no further.
func readPushRequest(r io.Reader) (request pushRequest, err error) {
	lines := pktline.NewScanner(io.LimitReader(r, maxCommandBytes))
	for lines.Scan() {
		if len(lines.Bytes()) == 0 {
			return request, nil
		}
		if err := request.add(strings.TrimSuffix(string(lines.Bytes()), "\n")); err != nil {
			return request, fault.New(fault.Invalid, "the git request is damaged: %v", err)
		}
	}
	return request, fault.New(fault.Invalid, "the git request is damaged, or its list of refs is over %d MiB", maxCommandBytes>>20)
}

func (p *pushRequest) add(line string) error {
	command, capabilities, _ := strings.Cut(line, "\x00")
	p.capabilities = append(p.capabilities, strings.Fields(capabilities)...)
	fields := strings.Split(command, " ")
	switch {
	case len(fields) == 2 && fields[0] == "shallow":
		p.shallow = append(p.shallow, gitobj.Hash{})
		return p.shallow[len(p.shallow)-1].UnmarshalText([]byte(fields[1]))
	case len(fields) != 3 || len(fields[2]) > 4096 || strings.Contains(fields[2], "\n"):
		return fmt.Errorf("%.100q is not a command", command)
	}
	p.refs = append(p.refs, fields[2])
	return p.tip.UnmarshalText([]byte(fields[1]))
}

// pushReply writes what git prints as "remote:" lines, and the outcome. It is safe for concurrent use.
// A write fails only once the client has gone, which also ends the request's context.
type pushReply struct {
	request pushRequest
	mu      sync.Mutex
	to      io.Writer
}

func (p *pushReply) hasSideband() bool {
	return slices.Contains(p.request.capabilities, "side-band-64k")
}

func (p *pushReply) send(channel sideband.Channel, data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.hasSideband() && channel == sideband.PackData:
		_, _ = p.to.Write(data)
	case !p.hasSideband():
	case len(data) == 0:
		_ = pktline.NewEncoder(p.to).Encode(channel.WithPayload(nil))
	default:
		for piece := range slices.Chunk(data, pktline.MaxPayloadSize-1) {
			_ = pktline.NewEncoder(p.to).Encode(channel.WithPayload(piece))
		}
	}
}

// say shows text. Others wrote parts of it, so nothing is left that a terminal would act on.
func (p *pushReply) say(text string) {
	p.send(sideband.ProgressMessage, []byte(excerpt.Printable(text)+"\n"))
}

// keepAlive shows nothing, and keeps a proxy from closing a quiet connection.
func (p *pushReply) keepAlive() { p.send(sideband.PackData, nil) }

// finish gives git its exit status: every ref is accepted, unless there is a reason against.
func (p *pushReply) finish(reason string) {
	status := []string{"unpack ok\n"}
	for _, ref := range p.request.refs {
		if reason == "" {
			status = append(status, "ok "+ref+"\n")
		} else {
			status = append(status, "ng "+ref+" "+reason+"\n")
		}
	}
	var report bytes.Buffer
	_ = pktline.NewEncoder(&report).EncodeString(append(status, pktline.FlushString)...)
	p.send(sideband.PackData, report.Bytes())
	if p.hasSideband() {
		_ = pktline.NewEncoder(p.to).Flush()
	}
}
