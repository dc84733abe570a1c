package engine

import (
	"cmp"
	"context"
	"net"
	"net/http"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/desk"
	"github.com/gems-archive/gems/internal/route"
)

// deskOf reaches the node that a client is visiting, until hangUp is called.
func (e *Engine) deskOf(visit client.Visit) (_ desk.Remote, hangUp func()) {
	pool := &http.Transport{
		DialTLSContext:      func(ctx context.Context, _, _ string) (net.Conn, error) { return e.nodes.dial(ctx, visit.Node) },
		MaxIdleConnsPerHost: 2 * archive.Parallel,
		DisableCompression:  true,
	}
	return desk.Remote{Visit: visit, Transport: pool, Base: "https://node"}, pool.CloseIdleConnections
}

// Adopt implements client.Service.
func (e *Engine) Adopt(ctx context.Context, req client.AdoptRequest, progress client.ProgressFunc) (client.PutReply, error) {
	if err := cmp.Or(checkPaths(req.Root), e.beginAdding(ctx)); err != nil {
		return client.PutReply{}, err
	}
	node, hangUp := e.deskOf(req.Visit)
	defer hangUp()
	defer e.wake()
	defer e.replicator.MakeWay()()
	return e.archive.AdoptFiles(ctx, req.PutOptions, node, progress)
}

// Deliver implements client.Service.
func (e *Engine) Deliver(ctx context.Context, req client.DeliverRequest) error {
	if err := checkBatch(len(req.Files)); err != nil {
		return err
	}
	if e.mode == Read {
		return client.Errorf(client.CodeUsage, "a node serves readers only while gemsd runs")
	}
	node, hangUp := e.deskOf(req.Visit)
	defer hangUp()
	defer e.wake()
	defer e.replicator.MakeWay()()
	way := route.Way(e.archive.Fleet.Config().Routing.Sharing)
	return e.archive.Deliver(ctx, req.FetchRequest, node, way == "" || way == route.Swarm)
}
