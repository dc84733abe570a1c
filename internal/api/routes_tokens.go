package api

import "github.com/gems-archive/gems/client"

func (s *server) routeTokens(svc client.TokenService) {}
