package engine

import (
	"context"
	"fmt"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/dispatch"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/metadb"
)

// openDispatch puts a dispatcher between the archive and its own Mover.
func (e *Engine) openDispatch() {
	e.dispatcher = dispatch.New(e.archive, e.hub)
	e.archive.Mover, e.replicator.Network = e.dispatcher, e.dispatcher
}

// Links implements client.Service.
func (e *Engine) Links(ctx context.Context) (client.LinkMap, error) {
	_ = e.followFile(ctx) // the old configuration stays, and status says so
	return e.dispatcher.Links(ctx)
}

// ProbeLinks implements client.Service.
func (e *Engine) ProbeLinks(ctx context.Context, progress client.ProgressFunc) (client.LinkMap, error) {
	if e.hub == nil {
		return client.LinkMap{}, client.Errorf(client.CodeUsage, "only gemsd can probe links; start it, or leave --probe out to see the last measurements")
	}
	// Prices and the budget may have changed.
	if err := e.followFile(ctx); err != nil {
		return client.LinkMap{}, err
	}
	notes, err := e.dispatcher.ProbeAll(ctx, progress)
	if err != nil {
		return client.LinkMap{}, err
	}
	links, err := e.dispatcher.Links(ctx)
	links.Notes = append(notes, links.Notes...)
	return links, err
}

// nodeNotes tells status of the nodes that are down.
func (e *Engine) nodeNotes(r *metadb.Reader) (notes []string) {
	if e.hub == nil {
		return nil
	}
	for _, n := range r.Nodes() {
		if n.Key != nil && !e.hub.Alive(mesh.Name(n.Name)) {
			notes = append(notes, fmt.Sprintf("Node %s at %s is down, so copies go other ways; start gemsnode there, or run `gemsctl node revoke %[1]s`.", n.Name, n.Site))
		}
	}
	return notes
}
