package api

import "github.com/gems-archive/gems/client"

func (s *server) routeNodes(svc client.NodeService) {
	unary(s, "AddNode", svc.AddNode)
	unary(s, "Nodes", withoutRequest(svc.Nodes))
	unary(s, "RevokeNode", svc.RevokeNode)
}
