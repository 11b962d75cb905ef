package doctor

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// renewWithin is how long before a certificate's end the warnings begin.
const renewWithin = 21 * 24 * time.Hour

// Git checks the git on the PATH.
func (r *Report) Git(ctx context.Context) {
	const install = "install git 2.32 or later, on the PATH that the node starts with"
	output, err := exec.CommandContext(ctx, "git", "--version").Output()
	var major, minor int
	if err == nil {
		_, err = fmt.Sscanf(string(output), "git version %d.%d", &major, &minor)
	}
	switch {
	case err != nil:
		r.Problem("git", install, "there is no working git, which import, clone, push and pull need: %v", err)
	case slices.Compare([]int{major, minor}, []int{2, 32}) < 0:
		r.Problem("git", install, "git %d.%d is too old", major, minor)
	default:
		r.OK("git", "%s", strings.TrimSpace(string(output)))
	}
}

// Gates is what a verify runner says of its sandbox.
type Gates interface {
	Ready() error
	Isolated() bool
}

// Sandbox checks that gates can run, and in isolation. It is vital if no other node can run them instead.
func (r *Report) Sandbox(gates Gates, vital bool) {
	report := r.Warn
	if vital {
		report = r.Problem
	}
	var fault *verify.SandboxError
	switch err := gates.Ready(); {
	case errors.As(err, &fault):
		report("sandbox", fault.Advice, "%v: %s", verify.ErrNoSandbox, fault.Cause)
	case err != nil:
		report("sandbox", "mend that, and restart the node", "%v", err)
	case !gates.Isolated():
		r.Warn("sandbox", "leave out --sandbox none, unless the node runs in a container or a machine of its own", "agents' code runs with all the rights of the node's user")
	default:
		r.OK("sandbox", "gates run in bubblewrap")
	}
}

// Certificate checks the dates of the certificate that gRPC and HTTP use.
func (r *Report) Certificate(cert *x509.Certificate, now time.Time) {
	const renew = "renew the certificate that --tls-cert names, and restart the node"
	end := cert.NotAfter.UTC().Format(time.RFC3339)
	switch {
	case now.After(cert.NotAfter):
		r.Problem("tls", renew, "the certificate expired at %s", end)
	case now.Before(cert.NotBefore):
		r.Problem("tls", "check this machine's clock", "the certificate is not valid before %s", cert.NotBefore.UTC().Format(time.RFC3339))
	case cert.NotAfter.Sub(now) < renewWithin:
		r.Warn("tls", renew, "the certificate expires at %s", end)
	default:
		r.OK("tls", "the certificate holds until %s", end)
	}
}
