package api

import "github.com/gems-archive/gems/client"

func (s *server) routeTokens(svc client.TokenService) {
	unary(s, "AddToken", svc.AddToken)
	unary(s, "Tokens", withoutRequest(svc.Tokens))
	unary(s, "RevokeToken", svc.RevokeToken)
}
