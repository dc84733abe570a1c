package api

import (
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

func (s *server) route(svc client.Service) {
	unary(s, "Init", withoutRequest(svc.Init))
	unary(s, "ChangeStore", svc.ChangeStore)
	watched(s, "Drain", svc.Drain)
	watched(s, "Rebalance", svc.Rebalance)

	unary(s, "Offer", svc.Offer)
	unary(s, "Fit", svc.Fit)
	s.routePut(svc)
	unary(s, "List", svc.List)
	s.routeFetch(svc)
	unary(s, "Where", svc.Where)

	unary(s, "Remove", svc.Remove)
	unary(s, "Undelete", svc.Undelete)
	unary(s, "Move", svc.Move)

	unary(s, "Status", withoutRequest(svc.Status))
	unary(s, "Problems", svc.Problems)
	unary(s, "Risk", svc.Risk)
	unary(s, "Snapshot", withoutRequest(svc.Snapshot))
	unary(s, "History", svc.History)
	unary(s, "Usage", svc.Usage)
	unary(s, "Log", svc.Log)
	unary(s, "TestNotify", withoutRequest(svc.TestNotify))

	watched(s, "Audit", svc.Audit)
	watched(s, "Repair", svc.Repair)
	unary(s, "Steer", svc.Steer)
	watched(s, "GC", svc.GC)
	watched(s, "Recover", func(ctx context.Context, _ wire.None, progress client.ProgressFunc) (client.RecoverReport, error) {
		return svc.Recover(ctx, progress)
	})
	unary(s, "TakeOver", withoutRequest(svc.TakeOver))

	s.routeMeta(svc)
	s.routeRecipes(svc)
	s.routeOfferings(svc)
	s.routeDoctor(svc)
	s.routeTokens(svc)
	s.routeNodes(svc)
	s.routeLinks(svc)
	s.routeRoutes(svc)
	s.routeWorkflow(svc)
	s.routeStreams(svc)
	s.routePipelines(svc)
	s.routeSubscriptions(svc)
}

// watched routes a method that reports its progress.
func watched[Request, Reply any](s *server, method string, do func(context.Context, Request, client.ProgressFunc) (Reply, error)) {
	s.handle(method, wire.Protocol(*new(Request), *new(Reply), client.Progress{}), func(c *call) {
		conduct(c, 0, func(req Request) (Reply, error) { return do(c.ctx, req, c.progress.add) })
	})
	if s.limits != nil {
		routeJSON(s, method, do)
	}
}

// unary routes a method that only replies.
func unary[Request, Reply any](s *server, method string, do func(context.Context, Request) (Reply, error)) {
	watched(s, method, func(ctx context.Context, req Request, _ client.ProgressFunc) (Reply, error) {
		return do(ctx, req)
	})
}

func withoutRequest[Reply any](do func(context.Context) (Reply, error)) func(context.Context, wire.None) (Reply, error) {
	return func(ctx context.Context, _ wire.None) (Reply, error) { return do(ctx) }
}

func (s *server) routePut(svc client.Service) {
	protocol := wire.Protocol(client.PutOptions{}, client.PutReply{}, client.Progress{}, client.FileInfo{}, client.Trailer{})
	s.handle("Put", protocol, func(c *call) {
		conduct(c, putDrainWait, func(opts client.PutOptions) (client.PutReply, error) {
			return svc.Put(c.ctx, opts, &putSource{call: c}, c.progress.add)
		})
	})
}

func (s *server) routeFetch(svc client.Service) {
	s.handle("Fetch", wire.Protocol(client.FetchRequest{}, wire.None{}), func(c *call) {
		conduct(c, 0, func(req client.FetchRequest) (wire.None, error) {
			return wire.None{}, svc.Fetch(c.ctx, req, c.sendPieces)
		})
	})
}
