package api

import "github.com/gems-archive/gems/client"

func (s *server) routeLinks(svc client.LinkService) {}
