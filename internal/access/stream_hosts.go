package access

import (
	"context"

	"github.com/gems-archive/gems/client"
)

// StreamHosts implements client.Service. No ticket outlasts the caller's token.
func (g *Guard) StreamHosts(ctx context.Context, req client.StreamHostsRequest) (client.StreamHosts, error) {
	c := g.caller(ctx)
	token, _ := ctx.Value(identityKey{}).(client.Token)
	// The subscription is tried out, and a quality request would run commands.
	req.Expires, req.Subscribe.Quality = token.Expires, nil
	return pass(ctx, c, c.mayRead(req.Subscribe.Name), g.archive.StreamHosts, req)
}
