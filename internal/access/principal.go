package access

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
)

// PrincipalOf names who is calling, in a form that can be stored for ActAs. It holds no
// secret. A call that came through no Guard is that of this process's user.
func PrincipalOf(ctx context.Context) string {
	peer := Peer{uint32(os.Geteuid()), uint32(os.Getegid())}
	switch who := ctx.Value(identityKey{}).(type) {
	case client.Token:
		return "token " + who.ID
	case Peer:
		peer = who
	}
	return fmt.Sprintf("user %d:%d", peer.UID, peer.GID)
}

// ActAs returns a context for calls with the rights that a principal has now. It does
// not end when a token is revoked, so work that lasts asks again before each step.
func (g *Guard) ActAs(ctx context.Context, principal string) (context.Context, error) {
	id, isToken := strings.CutPrefix(principal, "token ")
	if !isToken {
		var peer Peer
		if _, err := fmt.Sscanf(principal, "user %d:%d", &peer.UID, &peer.GID); err != nil {
			return nil, fmt.Errorf("%.60q names neither a user nor a token", principal)
		}
		return WithPeer(ctx, peer), nil
	}
	tokens, err := g.archive.Tokens(ctx)
	switch i := slices.IndexFunc(tokens, func(t client.Token) bool { return t.ID == id }); {
	case err != nil:
		return nil, err
	case i < 0:
		return nil, errRevoked
	case tokens[i].Expired(time.Now()):
		return nil, errExpired
	default:
		return context.WithValue(ctx, identityKey{}, tokens[i]), nil
	}
}
