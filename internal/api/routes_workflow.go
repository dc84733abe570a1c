package api

import (
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

func (s *server) routeWorkflow(svc client.WorkflowService) {
	watched(s, "Adopt", svc.Adopt)
	unary(s, "Deliver", func(ctx context.Context, req client.DeliverRequest) (wire.None, error) {
		return wire.None{}, svc.Deliver(ctx, req)
	})
}
