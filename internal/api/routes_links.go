package api

import (
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

func (s *server) routeLinks(svc client.LinkService) {
	unary(s, "Links", withoutRequest(svc.Links))
	watched(s, "ProbeLinks", func(ctx context.Context, _ wire.None, progress client.ProgressFunc) (client.LinkMap, error) {
		return svc.ProbeLinks(ctx, progress)
	})
}
