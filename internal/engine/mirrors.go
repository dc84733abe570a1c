package engine

import (
	"context"
	"errors"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/mirror"
	"github.com/gems-archive/gems/metadb"
)

var errBegun = errors.New("the subscription has begun")

// openMirrors lets nodes hold streams, once those are open.
func (e *Engine) openMirrors() {
	if e.hub != nil {
		e.streams.origin = mirror.NewOrigin(mirrorControl{e.hub, e})
		e.hub.Handle(mirror.Prefix, e.streams.origin.Handler())
	}
}

// mirrorControl implements mirror.Control.
type mirrorControl struct {
	mesh.Hub
	engine *Engine
}

func (c mirrorControl) Config() *config.Config { return c.engine.archive.Fleet.Config() }

// Sign is only called for a node on the roster, so there is a key.
func (c mirrorControl) Sign(message mesh.Signable) (mesh.Signed, error) {
	c.engine.nodes.mu.Lock()
	trust := c.engine.nodes.trust
	c.engine.nodes.mu.Unlock()
	return trust.Identity.Sign(message)
}

func (c mirrorControl) Streams(ctx context.Context) ([]client.Stream, error) {
	return metadb.Get(ctx, c.engine.archive.DB, func(r *metadb.Reader) []client.Stream { return c.engine.streamsIn(r, "") })
}

func (c mirrorControl) Source(ctx context.Context, name client.Path) (stream.Source, error) {
	return c.engine.findStream(ctx, name)
}

// StreamHosts implements client.Service.
func (e *Engine) StreamHosts(ctx context.Context, req client.StreamHostsRequest) (none client.StreamHosts, _ error) {
	var start client.Cursor
	// A first delivery has no records, and shows that the request is good.
	if err := e.Subscribe(ctx, req.Subscribe, func(d client.StreamDelivery) error {
		start = d.Next
		return errBegun
	}); !errors.Is(err, errBegun) {
		return none, err
	}
	src, err := e.findStream(ctx, req.Subscribe.Name)
	if err != nil {
		return none, err
	} else if e.streams.origin == nil {
		return client.StreamHosts{Hosts: []client.StreamHost{{}}, Start: start, Records: src.Describe().Records}, nil
	}
	_ = e.followFile(ctx) // the old configuration stays, and status says so
	return e.streams.origin.Hosts(src.Describe(), start, req)
}

// checkMirrors refuses nodes that cannot be a stream's mirrors.
func (e *Engine) checkMirrors(ctx context.Context, req client.StreamRequest) error {
	if req.Mirrors == nil || e.streams.origin == nil {
		return nil
	}
	_ = e.followFile(ctx) // the old configuration stays, and status says so
	return e.streams.origin.CheckMirrors(req.Name, *req.Mirrors)
}
