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

// Estimate implements client.Service.
func (g *Guard) Estimate(ctx context.Context, req client.EstimateRequest) (client.Estimate, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRead(req.Path), g.archive.Estimate, req)
}

// Replicate implements client.Service. It spends money, and runs the whole queue.
func (g *Guard) Replicate(ctx context.Context, req client.ReplicateRequest, progress client.ProgressFunc) (client.ReplicateReport, error) {
	return operate(ctx, g, watched(g.archive.Replicate, progress), req)
}

// Release implements client.Service.
func (g *Guard) Release(ctx context.Context, req client.ReleaseRequest) (client.ChangeReport, error) {
	return operate(ctx, g, g.archive.Release, req)
}
