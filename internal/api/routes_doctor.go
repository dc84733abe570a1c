package api

import "github.com/gems-archive/gems/client"

func (s *server) routeDoctor(svc client.DoctorService) {
	unary(s, "Doctor", withoutRequest(svc.Doctor))
}
