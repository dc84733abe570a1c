package api

import "github.com/gems-archive/gems/client"

func (s *server) routeRoutes(svc client.RouteService) {}
