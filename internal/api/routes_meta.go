package api

import "github.com/gems-archive/gems/client"

func (s *server) routeMeta(svc client.MetaService) {
	unary(s, "Match", svc.Match)
	unary(s, "GetMeta", svc.GetMeta)
	unary(s, "MetaKeys", withoutRequest(svc.MetaKeys))
	unary(s, "SetMeta", svc.SetMeta)
}
