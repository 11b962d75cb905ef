package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// secretPrefix lets scanners, ours included, tell a token in a file.
const secretPrefix = "amt_"

// An identity is printable ASCII, so that no two look alike in the audit record.
var identityForm = regexp.MustCompile(`^[A-Za-z0-9_][!-~]{0,199}$`)

func checkIdentity(identity string) error {
	if !identityForm.MatchString(identity) || strings.Contains(identity, secretPrefix) {
		return fault.New(fault.Invalid, "that cannot be an identity: use up to 200 ASCII characters without spaces, such as ci-bot or a mail address")
	}
	return nil
}

// TokenSpec describes a token to issue. Only the identity is required.
type TokenSpec struct {
	Identity, Role   string
	Codebases, Paths []string
	TTL              time.Duration
}

// Issue makes a token. Its secret is returned once, and kept nowhere.
func (a *Authority) Issue(ctx context.Context, by Principal, spec TokenSpec) (secret string, token *record.Token, err error) {
	if err := checkIdentity(spec.Identity); err != nil {
		return "", nil, err
	}
	token = &record.Token{Identity: spec.Identity, CreatedBy: by.Identity}
	token.Role = Role(record.Role_value["ROLE_"+strings.ToUpper(cmp.Or(spec.Role, "agent"))])
	if token.Role < Agent {
		return "", nil, fault.New(fault.Invalid, "%.40q is not a role: use agent, reviewer or operator", spec.Role)
	}
	if token.Paths, err = policy.CleanPatterns(spec.Paths); err != nil {
		return "", nil, fault.New(fault.Invalid, "%v", err)
	}
	a.catchUp(ctx)
	for _, name := range spec.Codebases {
		codebase, err := a.Store.FindCodebase(name)
		if err != nil {
			return "", nil, err
		}
		if !slices.Contains(token.Codebases, codebase.Name) {
			token.Codebases = append(token.Codebases, codebase.Name)
		}
	}
	if spec.TTL > 0 {
		token.ExpiresAt = time.Now().Add(spec.TTL).UnixMilli()
	}
	// Otherwise a token that expires could give its holder one that does not.
	if by.Expires != 0 && (token.ExpiresAt == 0 || token.ExpiresAt > by.Expires) {
		token.ExpiresAt = by.Expires
	}
	secret = newSecret()
	return secret, token, a.register(ctx, secret, token)
}

// Mint makes a secret and its hash, for a token that a command of another kind stores.
func Mint() (secret string, hash []byte) {
	secret = newSecret()
	return secret, hashOf(secret)
}

// isDamaged reports a secret of ours that is cut short, and so could be guessed, or any that no header can carry.
func isDamaged(secret string) bool {
	ours := strings.HasPrefix(secret, secretPrefix) || strings.HasPrefix(secretPrefix, secret)
	return ours && len(secret) < len(newSecret()) || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' })
}

func newSecret() string { return secretPrefix + rand.Text() }

func hashOf(secret string) []byte {
	hash := sha256.Sum256([]byte(secret))
	return hash[:]
}

func (a *Authority) register(ctx context.Context, secret string, token *record.Token) error {
	token.Hash, token.CreatedAt = hashOf(secret), time.Now().UnixMilli()
	return a.Log.Do(ctx, &record.Command{Action: &record.Command_AddToken{AddToken: &record.AddToken{Token: token}}})
}

// Tokens lists every token, oldest first.
func (a *Authority) Tokens(ctx context.Context) ([]*record.Token, error) {
	a.catchUp(ctx)
	tokens, err := a.Store.Tokens()
	slices.SortStableFunc(tokens, func(a, b *record.Token) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	return tokens, err
}

// Revoke ends a token for good. name is its id or its secret, or an identity
// that has one active token.
func (a *Authority) Revoke(ctx context.Context, by Principal, name string) (*record.Token, error) {
	tokens, err := a.Tokens(ctx)
	if err != nil {
		return nil, err
	}
	name = strings.TrimSpace(name)
	var found []*record.Token
	for _, token := range tokens {
		if state.TokenID(token.Hash) == name || slices.Equal(token.Hash, hashOf(name)) {
			found = []*record.Token{token}
			break
		}
		if token.Identity == name && state.TokenStatusAt(token, time.Now()) == state.TokenActive {
			found = append(found, token)
		}
	}
	// The name may be a mistyped secret, so no message repeats it.
	switch {
	case len(found) == 0:
		return nil, fault.New(fault.NotFound, "no token has that id, and no active one that identity: `agentmesh token list` shows them")
	case len(found) > 1:
		return nil, fault.New(fault.Invalid, "%s has %d active tokens: give the id of one, from `agentmesh token list`", found[0].Identity, len(found))
	}
	revoke := &record.RevokeToken{Hash: found[0].Hash, Identity: by.Identity}
	if err := a.Log.Do(ctx, &record.Command{Action: &record.Command_RevokeToken{RevokeToken: revoke}}); err != nil {
		return nil, err
	}
	return a.Store.Token(revoke.Hash)
}

// EnsureTokenFile makes a token file unless there is one, and has the cluster
// honour it. It replaces a revoked token, so that whoever has the machine is
// never locked out, and a damaged one. It needs a quorum only for a new token.
func (a *Authority) EnsureTokenFile(ctx context.Context, file, identity string, role Role) error {
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	secret := strings.TrimSpace(string(text))
	held, err := a.Store.Token(hashOf(secret))
	if err != nil || held != nil && held.RevokedAt == 0 {
		return err
	}
	if isDamaged(secret) || held != nil {
		secret = newSecret()
		if err := atomicfile.Write(file, []byte(secret+"\n"), 0o600); err != nil {
			return err
		}
	}
	if err := a.register(ctx, secret, &record.Token{Identity: identity, Role: role, CreatedBy: state.NodeIdentity, NodeId: a.NodeID}); err != nil {
		return fmt.Errorf("register %s: %w", file, err)
	}
	return nil
}
