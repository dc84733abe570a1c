package api

import "github.com/gems-archive/gems/client"

func (s *server) routeNodes(svc client.NodeService) {}
