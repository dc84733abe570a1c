package access

import (
	"context"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

var (
	errUnknownToken = client.Errorf(client.CodeUnauthorized, "gemsd does not know this token, or it was revoked; ask an admin for a new one")
	errCutShort     = client.Errorf(client.CodeUnauthorized, "the token is cut short; copy the whole line that `gemsctl token add` printed")
	errRevoked      = client.Errorf(client.CodeUnauthorized, "the token was revoked; ask an admin for a new one")
	errExpired      = client.Errorf(client.CodeUnauthorized, "the token has expired; ask an admin for a new one")
)

// session is one call that a token is making.
type session struct {
	token  string
	cancel context.CancelCauseFunc
}

// Login returns the context of one call by a token. It ends when the token is
// revoked or expires. Unless there is an error, logout must be called.
func (g *Guard) Login(parent context.Context, secret wire.Token) (ctx context.Context, logout func(), err error) {
	ctx, cancel := context.WithCancelCause(parent)
	// It is listed before the token is looked up, so that no revocation can fall between the two.
	s := &session{secret.ID, cancel}
	g.sessions.Store(s, nil)
	end := func() {
		g.sessions.Delete(s)
		cancel(nil)
	}
	token, found, err := g.archive.FindToken(parent, secret)
	switch {
	case err != nil:
	case !found && wire.CutShort(secret.Reveal()):
		err = errCutShort
	case !found:
		err = errUnknownToken
	case token.Expired(time.Now()):
		err = errExpired
	}
	if err != nil {
		end()
		return nil, nil, err
	}
	ctx = context.WithValue(client.WithCaller(ctx, "token "+token.Name), identityKey{}, token)
	if token.Expires.IsZero() {
		return ctx, end, nil
	}
	expiry := time.AfterFunc(time.Until(token.Expires), func() { cancel(errExpired) })
	return ctx, func() {
		expiry.Stop()
		end()
	}, nil
}

// TokenOf returns the token for which Login made a context.
func TokenOf(ctx context.Context) client.Token {
	token, _ := ctx.Value(identityKey{}).(client.Token)
	return token
}

// AddToken implements client.Service.
func (g *Guard) AddToken(ctx context.Context, req client.AddTokenRequest) (client.IssuedToken, error) {
	return administer(ctx, g, g.archive.AddToken, req)
}

// Tokens implements client.Service.
func (g *Guard) Tokens(ctx context.Context) ([]client.Token, error) {
	return administer(ctx, g, bare(g.archive.Tokens), none{})
}

// RevokeToken implements client.Service.
func (g *Guard) RevokeToken(ctx context.Context, req client.RevokeTokenRequest) (client.Token, error) {
	token, err := administer(ctx, g, g.archive.RevokeToken, req)
	if err == nil && !req.DryRun {
		for key := range g.sessions.Range {
			if s := key.(*session); s.token == token.ID {
				s.cancel(errRevoked)
			}
		}
	}
	return token, err
}
