package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"
)

// selfSigned writes a certificate for 127.0.0.1, and its key.
func selfSigned(t *testing.T) (certFile, keyFile string, roots *x509.CertPool) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	dir, certPEM := t.TempDir(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	writeFiles(t, dir, map[string]string{"cert.pem": string(certPEM), "key.pem": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))})
	roots = x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	return filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), roots
}

func TestTLSWithDkodsCredentials(t *testing.T) {
	t.Parallel()
	const shared, jwtKey = "the shared secret", "a key of thirty-two bytes or more"
	certFile, keyFile, roots := selfSigned(t)
	// With no policy file, the flow from Connect to Merge needs no other step.
	node := startNodeWith(t, []string{"AGENTMESH_SHARED_SECRET=" + shared, "AGENTMESH_JWT_KEY=" + jwtKey},
		writeProject(t, map[string]string{"a.txt": "a\n"}), "--tls-cert", certFile, "--tls-key", keyFile)
	signed, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "signer", "iss": "dkod", "exp": time.Now().Add(time.Hour).Unix()}).SignedString([]byte(jwtKey))
	check(t, err)
	for _, c := range []*client.Client{node.client, node.withToken(t, shared), node.withToken(t, signed)} {
		s, err := c.Connect(t.Context(), client.Options{Agent: "writer"})
		check(t, err)
		a := agent{s, t}
		a.write("a.txt", a.read("a.txt")+"more\n")
		a.land()
	}
	wantText(t, node.run("audit").ok(t), `agent, as "writer"`, `anonymous, as "writer"`, `signer, as "writer"`)

	for _, fingerprint := range []string{"", strings.Repeat("0", 64)} {
		c, err := client.Dial(client.Config{Addr: node.info.GRPC, Token: shared, TLSFingerprint: fingerprint})
		check(t, err)
		_, err = c.Status(t.Context())
		wantCode(t, err, codes.Unavailable)
		check(t, c.Close())
	}
	if runtime.GOOS == "linux" { // Only there does the variable name the system's authorities.
		trusting := func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+certFile, "AGENTMESH_TOKEN="+shared) }
		wantText(t, run(t, trusting, "status", "--addr", "https://"+node.info.GRPC).ok(t), "v4")
	}
	for version, served := range map[uint16]bool{tls.VersionTLS13: true, tls.VersionTLS12: false} {
		web := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MaxVersion: version}, DisableKeepAlives: true}}
		response, err := web.Get("https://" + node.info.HTTP + "/healthz")
		if err == nil {
			check(t, response.Body.Close())
		}
		if (err == nil) != served {
			t.Errorf("%s: %v", tls.VersionName(version), err)
		}
	}
}
