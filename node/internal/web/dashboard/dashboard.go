// Package dashboard serves the node's web page, and carries its calls to the
// node's own gRPC port with the viewer's token. It grants nothing itself.
//
// The page keeps the token and sends it as a header. No cookie is set, so a
// request that another site causes carries no authority.
package dashboard

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"
)

// contentPolicy allows the page's own files and calls. With no Trusted Types
// policy, the browser also refuses to parse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Config says how to reach the node, and where a browser finds it.
type Config struct {
	// Node has no token of its own.
	Node *client.Client
	// Asked and Bound are the HTTP port's HOST:PORT, as it was given and as it came
	// out. A certificate names the first one's host, and only the second has the port.
	Asked, Bound string
	TLS          bool
}

// Dashboard is the page and its routes.
type Dashboard struct {
	home    url.URL
	files   files
	calls   bridge
	tickets *tickets
}

// New reads the embedded page.
func New(cfg Config) (*Dashboard, error) {
	files, err := loadFiles()
	if err != nil {
		return nil, fmt.Errorf("load the dashboard: %w", err)
	}
	asked, bound := url.URL{Host: cfg.Asked}, url.URL{Host: cfg.Bound}
	home := url.URL{Scheme: "http", Host: net.JoinHostPort(cmp.Or(asked.Hostname(), bound.Hostname()), bound.Port()), Path: "/"}
	if cfg.TLS {
		home.Scheme = "https"
	}
	return &Dashboard{home: home, files: files, calls: bridge{cfg.Node.Conn()}, tickets: newTickets()}, nil
}

// Register adds the routes.
func (d *Dashboard) Register(mux *http.ServeMux) {
	mux.Handle("GET /{$}", guard(d.files))
	mux.Handle("GET /dashboard/{file...}", guard(d.files))
	mux.Handle("POST /dashboard/sign-in", guard(d.tickets))
	mux.Handle("POST /dashboard/api/{method}", guard(d.calls))
}

// Home is the page's address.
func (d *Dashboard) Home() url.URL { return d.home }

// Link makes an address that signs a browser in once. Its secret is in the
// fragment, which a browser sends to no server.
func (d *Dashboard) Link(token string) string {
	link := d.home
	link.Fragment = "ticket=" + d.tickets.issue(token)
	return link.String()
}

// guard keeps other sites' pages out, and tells the browser to do the same.
func guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		if rebound(r) {
			http.Error(w, "This port is on loopback, so the dashboard answers only to localhost or an IP address. "+
				"A proxy in front of it must send one of those as Host.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// rebound reports a request that reached loopback under a name which someone
// else's DNS can point there. With TLS, the certificate refuses such a name.
func rebound(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if r.TLS != nil || local == nil || !local.IP.IsLoopback() {
		return false
	}
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	_, notAnAddress := netip.ParseAddr(host)
	return notAnAddress != nil && host != "localhost" && !strings.HasSuffix(host, ".localhost")
}
