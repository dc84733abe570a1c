package access

import (
	"context"

	"github.com/gems-archive/gems/client"
)

// Links implements client.Service.
func (g *Guard) Links(ctx context.Context) (client.LinkMap, error) {
	return operate(ctx, g, bare(g.archive.Links), none{})
}

// ProbeLinks implements client.Service.
func (g *Guard) ProbeLinks(ctx context.Context, progress client.ProgressFunc) (client.LinkMap, error) {
	return operate(ctx, g, func(ctx context.Context, _ none) (client.LinkMap, error) { return g.archive.ProbeLinks(ctx, progress) }, none{})
}
