package api

import "github.com/gems-archive/gems/client"

func (s *server) routeMeta(svc client.MetaService) {}
