package api

import "github.com/gems-archive/gems/client"

func (s *server) routeRoutes(svc client.RouteService) {
	unary(s, "Estimate", svc.Estimate)
	watched(s, "Replicate", svc.Replicate)
	unary(s, "Release", svc.Release)
}
