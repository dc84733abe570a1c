package access

import (
	"context"

	"github.com/gems-archive/gems/client"
)

// AddNode implements client.Service.
func (g *Guard) AddNode(ctx context.Context, req client.AddNodeRequest) (client.NodeInvitation, error) {
	return administer(ctx, g, g.archive.AddNode, req)
}

// Nodes implements client.Service.
func (g *Guard) Nodes(ctx context.Context) (client.NodeList, error) {
	return operate(ctx, g, bare(g.archive.Nodes), none{})
}

// RevokeNode implements client.Service.
func (g *Guard) RevokeNode(ctx context.Context, req client.RevokeNodeRequest) (client.Node, error) {
	return administer(ctx, g, g.archive.RevokeNode, req)
}
