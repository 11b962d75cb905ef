package auth

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

const jwtKey = "0123456789abcdef0123456789abcdef"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAuthority(t *testing.T) {
	store, log := statetest.Open(t)
	a := &Authority{Store: store, Log: log, CatchUp: func(context.Context) error { return nil }, Secrets: Secrets{Shared: "a.shared.secret\n", JWTKey: jwtKey}}
	t.Run("dkod's credentials", func(t *testing.T) { testSecrets(t, a) })
	t.Run("a token does not outlive its maker's", func(t *testing.T) {
		maker := Principal{Identity: "maker", Expires: time.Now().Add(time.Hour).UnixMilli()}
		for _, ttl := range []time.Duration{0, 2 * time.Hour} {
			_, token, err := a.Issue(t.Context(), maker, TokenSpec{Identity: "made", TTL: ttl})
			if check(t, err); token.ExpiresAt != maker.Expires {
				t.Errorf("with a ttl of %v it expires at %d", ttl, token.ExpiresAt)
			}
		}
		if _, err := a.Revoke(t.Context(), maker, "made"); fault.KindOf(err) != fault.Invalid {
			t.Errorf("revoking an identity with two tokens: %v", err)
		}
	})
	t.Run("bad requests", func(t *testing.T) {
		for _, spec := range []TokenSpec{{}, {Identity: "op\u0435rator"}, {Identity: "a", Role: "unspecified"}, {Identity: "a", Paths: []string{"../x"}}} {
			if _, _, err := a.Issue(t.Context(), Principal{}, spec); fault.KindOf(err) != fault.Invalid {
				t.Errorf("%+v: %v", spec, err)
			}
		}
	})
	t.Run("a revoked token file is replaced", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "admin.token")
		ensure := func() string {
			check(t, a.EnsureTokenFile(t.Context(), file, "operator", Operator))
			text, err := os.ReadFile(file)
			check(t, err)
			return string(text)
		}
		first := ensure()
		if ensure() != first {
			t.Error("a valid token was replaced")
		}
		_, err := a.Revoke(t.Context(), Principal{}, first)
		check(t, err)
		_, err = a.Authenticate(t.Context(), ensure())
		check(t, err)
		if _, err := a.Authenticate(t.Context(), first); fault.KindOf(err) != fault.Unauthenticated {
			t.Errorf("the revoked token gives %v", err)
		}
	})
}

func testSecrets(t *testing.T, a *Authority) {
	sign := func(method jwt.SigningMethod, key any, changes jwt.MapClaims) string {
		claims := jwt.MapClaims{"sub": "bot", "iss": "dkod", "exp": time.Now().Add(time.Hour).Unix()}
		for name, value := range changes {
			if claims[name] = value; value == nil {
				delete(claims, name)
			}
		}
		token, err := jwt.NewWithClaims(method, claims).SignedString(key)
		check(t, err)
		return token
	}
	signed := func(changes jwt.MapClaims) string { return sign(jwt.SigningMethodHS256, []byte(jwtKey), changes) }
	for name, c := range map[string]struct {
		token, identity string
		role            Role
	}{
		"shared secret":   {"a.shared.secret", "anonymous", Agent},
		"JWT":             {signed(jwt.MapClaims{"scope": "administrator"}), "bot", Agent},
		"admin JWT":       {signed(jwt.MapClaims{"scope": "read admin"}), "bot", Operator},
		"empty":           {token: " "},
		"expired":         {token: signed(jwt.MapClaims{"exp": 1})},
		"no expiry":       {token: signed(jwt.MapClaims{"exp": nil})},
		"no subject":      {token: signed(jwt.MapClaims{"sub": nil})},
		"other issuer":    {token: signed(jwt.MapClaims{"iss": "else"})},
		"other key":       {token: sign(jwt.SigningMethodHS256, []byte(strings.ToUpper(jwtKey)), nil)},
		"other algorithm": {token: sign(jwt.SigningMethodHS512, []byte(jwtKey), nil)},
		"unsigned":        {token: sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil)},
	} {
		p, err := a.Authenticate(t.Context(), c.token)
		if p.Identity != c.identity || p.Role != c.role || (c.identity == "") != (fault.KindOf(err) == fault.Unauthenticated) {
			t.Errorf("%s: %+v, %v", name, p, err)
		}
	}
	for _, unsafe := range []Secrets{{JWTKey: "short"}, {Shared: jwtKey, JWTKey: jwtKey}} {
		if unsafe.Check() == nil {
			t.Errorf("%+v passes", unsafe)
		}
	}
}
