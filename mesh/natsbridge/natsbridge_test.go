package natsbridge

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/agentmesh/agentmesh/envelope"
)

const patience = 60 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startBroker(t *testing.T, options server.Options) *server.Server {
	options.Host, options.NoLog, options.NoSigs = "127.0.0.1", true, true
	options.AuthTimeout, options.TLSTimeout = patience.Seconds(), patience.Seconds()
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	broker := must(server.NewServer(options.Clone()))
	broker.Start()
	t.Cleanup(broker.Shutdown)
	if !broker.ReadyForConnections(patience) {
		t.Fatal("the broker did not start")
	}
	return broker
}

// recorder is a Mesh that reports each call as a line.
type recorder chan string

func (r recorder) Connected(broker string) { r <- "connected to " + broker }

func (r recorder) Receive(messages [][]byte) {
	for _, message := range messages {
		r <- string(message)
	}
}

func (r recorder) expect(t *testing.T, want string) {
	t.Helper()
	select {
	case got := <-r:
		if got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	case <-time.After(patience):
		t.Fatalf("never got %q", want)
	}
}

func attach(t *testing.T, config Config) (*Conn, recorder, error) {
	conn, err := Dial(config)
	if err != nil {
		return nil, nil, err
	}
	t.Cleanup(conn.Close)
	calls := make(recorder, 100)
	return conn, calls, conn.Attach(calls)
}

func TestWaitsForTheBrokerAndReconnects(t *testing.T) {
	broker := startBroker(t, server.Options{})
	config, port := Config{URL: broker.ClientURL()}, broker.Addr().(*net.TCPAddr).Port
	broker.Shutdown()
	conn, calls, err := attach(t, config)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		calls.expect(t, "connected to ")
		if err := conn.Publish("agh.network.v0.c.broadcast", []byte("lost")); err == nil || envelope.ReasonOf(err) != envelope.Internal || conn.Flush() == nil {
			t.Errorf("publishing with no broker: %v", err)
		}
		broker = startBroker(t, server.Options{Port: port})
		calls.expect(t, "connected to "+broker.ID())
		if conn.Publish("agh.network.v0.c.broadcast", []byte("its own")) != nil || conn.Flush() != nil {
			t.Fatal("cannot publish")
		}
		other := must(Dial(config))
		_ = other.Publish("agh.network.v1.c.peer.x", []byte("another's"))
		calls.expect(t, "another's")
		other.Close()
		broker.Shutdown()
	}
}

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// operatorMode returns a broker's options and the credentials of one of its users.
func operatorMode() (server.Options, []byte) {
	operator, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	resolver := &server.MemAccResolver{}
	_ = resolver.Store(must(account.PublicKey()), must(jwt.NewAccountClaims(must(account.PublicKey())).Encode(operator)))
	token := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account))
	options := server.Options{TrustedKeys: []string{must(operator.PublicKey())}, AccountResolver: resolver}
	return options, must(jwt.FormatUserConfig(token, must(user.Seed())))
}

func TestCredentialsAndTLS(t *testing.T) {
	// httptest has a certificate for 127.0.0.1.
	web := httptest.NewTLSServer(nil)
	web.Close()
	certificate := web.TLS.Certificates[0]
	certFile := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))
	keyFile := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))}))
	secure := func(auth tls.ClientAuthType) *server.Server {
		return startBroker(t, server.Options{TLSConfig: &tls.Config{Certificates: web.TLS.Certificates, ClientAuth: auth}})
	}
	encrypted, mutual := secure(tls.NoClientCert), secure(tls.RequireAnyClientCert)
	narrow := &server.Permissions{Subscribe: &server.SubjectPermission{Allow: []string{"other.>"}}}
	users := startBroker(t, server.Options{Users: []*server.User{
		{Username: "mesh", Password: "hunter2"},
		{Username: "narrow", Password: "hunter2", Permissions: narrow},
	}})
	options, credentials := operatorMode()
	operated := startBroker(t, options)
	at := func(userinfo string, broker *server.Server) string { return fmt.Sprint(userinfo, broker.Addr()) }

	for name, test := range map[string]struct {
		config Config
		want   string // in the error
	}{
		"password":              {Config{URL: at("nats://mesh:hunter2@", users)}, ""},
		"wrong password":        {Config{URL: at("nats://mesh:hunter22@", users)}, "Authorization Violation"},
		"may not subscribe":     {Config{URL: at("nats://narrow:hunter2@", users)}, "must be allowed"},
		"unreadable URL":        {Config{URL: at("nats://mesh:hunter2%zz@", users)}, "percent-encode"},
		"credentials file":      {Config{URL: at("", operated), CredentialsFile: writeFile(t, credentials)}, ""},
		"no credentials":        {Config{URL: at("", operated)}, "Authorization Violation"},
		"missing credentials":   {Config{URL: at("", operated), CredentialsFile: certFile + "x"}, "no such file"},
		"TLS":                   {Config{URL: at("tls://", encrypted), CAFile: certFile}, ""},
		"unknown authority":     {Config{URL: at("tls://", encrypted)}, "certificate"},
		"broker without TLS":    {Config{URL: at("tls://mesh:hunter2@", users)}, "secure connection"},
		"client certificate":    {Config{URL: at("tls://", mutual), CAFile: certFile, CertFile: certFile, KeyFile: keyFile}, ""},
		"no client certificate": {Config{URL: at("tls://", mutual), CAFile: certFile}, "TLS settings"},
		"certificate, no key":   {Config{URL: at("tls://", mutual), CertFile: certFile}, "needs both"},
	} {
		_, calls, err := attach(t, test.config)
		switch {
		case test.want == "" && (err != nil || <-calls == "connected to "):
			t.Errorf("%s: not connected: %v", name, err)
		case test.want != "" && (err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%s: got %v, want %q and no password", name, err, test.want)
		}
	}
}
