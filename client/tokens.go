package client

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gems-archive/gems/internal/wire"
)

// TokenService issues and revokes the tokens of remote users.
type TokenService interface {
	// AddToken makes a token. Its secret is in the reply and nowhere else.
	AddToken(ctx context.Context, req AddTokenRequest) (IssuedToken, error)
	// Tokens lists the tokens by name.
	Tokens(ctx context.Context) ([]Token, error)
	// RevokeToken ends a token, and the calls that it is making.
	RevokeToken(ctx context.Context, req RevokeTokenRequest) (Token, error)
}

// AddToken implements Service.
func (r *Remote) AddToken(ctx context.Context, req AddTokenRequest) (IssuedToken, error) {
	return callRemote[IssuedToken](ctx, r, "AddToken", req, NoProgress)
}

// Tokens implements Service.
func (r *Remote) Tokens(ctx context.Context) ([]Token, error) {
	return callRemote[[]Token](ctx, r, "Tokens", wire.None{}, NoProgress)
}

// RevokeToken implements Service.
func (r *Remote) RevokeToken(ctx context.Context, req RevokeTokenRequest) (Token, error) {
	return callRemote[Token](ctx, r, "RevokeToken", req, NoProgress)
}

// Rights say what a caller may do. Each includes those before it.
type Rights string

// The rights.
const (
	// RightsMonitor sees the metrics, and no file or name of one.
	RightsMonitor Rights = "monitor"
	RightsRead    Rights = "read"
	RightsWrite   Rights = "write"
	RightsAdmin   Rights = "admin"
)

// MaxGrantPaths bounds the paths of one Grant.
const MaxGrantPaths = 256

var rightsInOrder = []Rights{RightsMonitor, RightsRead, RightsWrite, RightsAdmin}

// Include reports whether r allows all that other does.
func (r Rights) Include(other Rights) bool {
	return slices.Index(rightsInOrder, r) >= max(slices.Index(rightsInOrder, other), 0)
}

// Grant is what a token or a local user may do.
type Grant struct {
	Rights Rights `json:"rights"`
	// Paths limits it to these files and folders. None means the whole archive.
	Paths []Path `json:"paths,omitempty"`
	// Run lets a writer run commands on the control host. An admin always may.
	Run bool `json:"run,omitzero"`
}

// Validate refuses a grant that does not mean what it seems to.
func (g Grant) Validate() error {
	switch {
	case !slices.Contains(rightsInOrder, g.Rights):
		return Errorf(CodeUsage, "the rights %.40q are unknown; choose monitor, read, write or admin", g.Rights)
	case g.Rights == RightsAdmin && len(g.Paths) > 0:
		return Errorf(CodeUsage, "admin rights cover the whole archive; leave the paths out, or choose write")
	case g.Rights == RightsMonitor && (len(g.Paths) > 0 || g.Run):
		return Errorf(CodeUsage, "monitor rights show only the metrics of the whole archive; leave the paths and run out")
	case g.Rights == RightsRead && g.Run:
		return Errorf(CodeUsage, "a run stores its outputs, which a reader may not; choose write, or leave run out")
	case len(g.Paths) > MaxGrantPaths:
		return Errorf(CodeUsage, "%d paths are more than the limit of %d; name a folder that holds them", len(g.Paths), MaxGrantPaths)
	case slices.Contains(g.Paths, ""):
		return Errorf(CodeUsage, "a path is empty or the root; leave the paths out to grant the whole archive")
	}
	for _, p := range g.Paths {
		if err := p.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// AddTokenRequest with a zero Expires asks for a token that lasts until it is revoked.
type AddTokenRequest struct {
	Name string `json:"name"`
	Grant
	Expires time.Time `json:"expires,omitzero"`
}

// Validate checks the name and the grant.
func (r AddTokenRequest) Validate() error {
	odd := func(c rune) bool {
		return !unicode.In(c, unicode.L, unicode.M, unicode.N) && !strings.ContainsRune("._-@", c)
	}
	if _, secret := wire.ParseToken(r.Name); secret || r.Name == "" || len(r.Name) > 64 || r.Name[0] == '-' || strings.ContainsFunc(r.Name, odd) {
		return Errorf(CodeUsage, "a token's name is up to 64 letters, digits, dots, @, - and _, like ann-laptop")
	}
	return r.Grant.Validate()
}

// Token describes a token, without its secret.
type Token struct {
	Name string `json:"name"`
	// ID is the part of the token that follows gems_.
	ID string `json:"id"`
	Grant
	Added   time.Time `json:"added"`
	AddedBy string    `json:"added_by"`
	Expires time.Time `json:"expires,omitzero"`
}

// Expired reports whether the token's time is up.
func (t Token) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// IssuedToken is a new token.
type IssuedToken struct {
	Token
	Secret string `json:"token"`
	// Listen is the configured address of the API, or empty if there is none yet.
	Listen string `json:"listen"`
	// Certificate is the one that gemsd made itself, in PEM, for clients that know no pins.
	Certificate string `json:"certificate,omitzero"`
}

// RevokeTokenRequest gives a token's name, or the whole token.
type RevokeTokenRequest struct {
	Name   string `json:"name"`
	DryRun bool   `json:"dry_run,omitzero"`
}
