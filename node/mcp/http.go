package mcp

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/node/client"
)

const (
	// An MCP connection that is silent this long is dropped. Its sessions can be resumed.
	idleTimeout = time.Hour
	// maxBody holds the largest file as a JSON string, if it is mostly text.
	maxBody = 64 << 20
)

// Handler serves MCP over streamable HTTP. Each request must carry a Bearer
// token, and a connection stays with the token that opened it.
type Handler struct {
	serve http.Handler
	dial  func(token string) (*client.Client, error)

	mu      sync.Mutex
	clients map[[sha256.Size]byte]*client.Client
	bridges map[*bridge]bool
}

// NewHandler takes the way to reach the node with a caller's token.
func NewHandler(dial func(token string) (*client.Client, error)) *Handler {
	h := &Handler{dial: dial, clients: map[[sha256.Size]byte]*client.Client{}, bridges: map[*bridge]bool{}}
	streamable := sdk.NewStreamableHTTPHandler(h.newServer, &sdk.StreamableHTTPOptions{SessionTimeout: idleTimeout, MaxRequestBodyBytes: maxBody})
	h.serve = auth.RequireBearerToken(h.verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(streamable)
	return h
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.serve.ServeHTTP(w, r) }

// verify asks the node each time, so that a revocation holds at once.
func (h *Handler) verify(ctx context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	key := sha256.Sum256([]byte(token))
	h.mu.Lock()
	c, known := h.clients[key]
	h.mu.Unlock()
	var err error
	if !known {
		if c, err = h.dial(token); err != nil {
			return nil, err
		}
	}
	_, err = c.Status(ctx)
	if !known {
		c = h.keep(key, c, err == nil)
	}
	if code := status.Code(err); code == codes.Unauthenticated || code == codes.PermissionDenied {
		h.drop(key)
		return nil, fmt.Errorf("%w: %s", auth.ErrInvalidToken, status.Convert(err).Message())
	}
	return &auth.TokenInfo{UserID: fmt.Sprintf("%x", key), Extra: map[string]any{"client": c}}, err
}

// keep holds one connection for each valid token, and closes any other.
func (h *Handler) keep(key [sha256.Size]byte, c *client.Client, valid bool) *client.Client {
	h.mu.Lock()
	defer h.mu.Unlock()
	if valid && h.clients != nil && h.clients[key] == nil {
		h.clients[key] = c
		return c
	}
	_ = c.Close() // it was only used for the check
	return h.clients[key]
}

// drop closes the connection of a token that no longer holds.
func (h *Handler) drop(key [sha256.Size]byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := h.clients[key]; c != nil {
		_ = c.Close() // its calls would be refused anyway
		delete(h.clients, key)
	}
}

// newServer makes the tools for a request that belongs to no connection yet.
func (h *Handler) newServer(r *http.Request) *sdk.Server {
	c, _ := auth.TokenInfoFromContext(r.Context()).Extra["client"].(*client.Client)
	if c == nil {
		return nil
	}
	b := newBridge(r.Context(), Config{Client: c})
	var first sync.Once
	b.server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			if connection, ok := request.GetSession().(*sdk.ServerSession); ok {
				first.Do(func() { go h.follow(b, connection) })
			}
			return next(ctx, method, request)
		}
	})
	return b.server
}

// follow lets go of a connection's sessions when it ends.
func (h *Handler) follow(b *bridge, connection *sdk.ServerSession) {
	h.mu.Lock()
	h.bridges[b] = true
	h.mu.Unlock()
	_ = connection.Wait() // however it ended
	b.release()
	h.mu.Lock()
	delete(h.bridges, b)
	h.mu.Unlock()
}

// Close ends every MCP connection. The node keeps their sessions.
func (h *Handler) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.clients {
		_ = c.Close() // its calls end with it
	}
	h.clients = nil
	for b := range h.bridges {
		for connection := range b.server.Sessions() {
			go connection.Close()
		}
	}
	return nil
}
