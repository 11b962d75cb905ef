package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

const (
	minJWTKey = 32
	jwtIssuer = "dkod"
	// sharedIdentity is what dkod calls the holder of the shared secret.
	sharedIdentity = "anonymous"
)

// Secrets are dkod's two kinds of credential. They hold only on the node that
// was given them, and are never stored.
type Secrets struct {
	// Shared, if set, is a token with the agent role.
	Shared string
	// JWTKey, if set, verifies HS256 tokens.
	JWTKey string
}

// Check refuses secrets that would be unsafe or could never match.
func (s Secrets) Check() error {
	if s.JWTKey != "" && len(s.JWTKey) < minJWTKey {
		return fmt.Errorf("the JWT key has %d bytes: use at least %d, such as the output of `openssl rand -hex 32`", len(s.JWTKey), minJWTKey)
	}
	if s.JWTKey != "" && strings.TrimSpace(s.Shared) == strings.TrimSpace(s.JWTKey) {
		return errors.New("the shared secret is also the JWT key, so any agent could sign an operator's token: use two different ones")
	}
	return nil
}

// authenticate leaves known false for a token that is of neither kind.
func (s Secrets) authenticate(token string) (p Principal, known bool, err error) {
	if s.JWTKey != "" && strings.Count(token, ".") == 2 {
		if p, err = s.verifyJWT(token); err == nil {
			return p, true, nil
		}
	}
	given, shared := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(strings.TrimSpace(s.Shared)))
	if subtle.ConstantTimeCompare(given[:], shared[:]) == 1 {
		return Principal{Identity: sharedIdentity, Role: Agent}, true, nil
	}
	return Principal{}, err != nil, err
}

func (s Secrets) verifyJWT(token string) (Principal, error) {
	var claims struct {
		jwt.RegisteredClaims
		Scope string `json:"scope"`
	}
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return []byte(s.JWTKey), nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithIssuer(jwtIssuer), jwt.WithExpirationRequired())
	// The library's messages may quote the token.
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return Principal{}, fault.New(fault.Unauthenticated, "the JWT has expired: get a new one")
	case err != nil || checkIdentity(claims.Subject) != nil:
		return Principal{}, fault.New(fault.Unauthenticated, "the JWT is not valid: it needs HS256 with this node's key, iss %q, exp, and a sub without spaces", jwtIssuer)
	}
	principal := Principal{Identity: claims.Subject, Role: Agent, Expires: claims.ExpiresAt.UnixMilli()}
	if slices.Contains(strings.Fields(claims.Scope), "admin") {
		principal.Role = Operator
	}
	return principal, nil
}
