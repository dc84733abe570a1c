package dispatch

import (
	"context"
	"time"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

// slowestDisk, in bytes a second, bounds the wait for a node's reread.
const slowestDisk = 1 << 20

// Verify implements archive.Mover. A node is part of the archive, so its reread
// counts as one here. Only a match is taken from it: anything else, and any copy
// that was found damaged before, is read by the control host.
func (d *Dispatcher) Verify(ctx context.Context, link *transfer.Link, b metadb.Blob) error {
	if !d.hasNodes() || !b.Good.Has(link.ID) {
		return d.own.Verify(ctx, link, b)
	}
	var v *fleet.View
	var distrusted bool
	if d.archive.DB.View(ctx, func(r *metadb.Reader) { v, distrusted = d.archive.Fleet.ViewIn(r), r.HashesFalsely(link.ID) }) == nil && !distrusted {
		if host := d.verifier(v, v.Member(link.ID)); host != "" {
			brief, cancel := context.WithTimeout(ctx, link.Stall+time.Duration(b.Size/slowestDisk)*time.Second)
			defer cancel()
			// A job with no routes can only find that the store holds the blob.
			outcome, err := d.hub.Carry(brief, mesh.Job{Object: b.Object(), Hash: b.Hash, Size: b.Size, Host: host, Target: d.ID(v, link.ID)}, nil)
			if err == nil && outcome.Fault == mesh.NoFault && outcome.Held {
				return nil
			}
		}
	}
	return d.own.Verify(ctx, link, b)
}

// verifier returns the node that should reread a store's copies, if any: the one
// whose folder it is, or else one at its site that is known to reach the real store.
func (d *Dispatcher) verifier(v *fleet.View, s fleet.Member) mesh.Name {
	c := d.chart(v, false)
	near := s.Config.Site == v.Config.Site && s.Config.Kind != config.KindNode
	if near || s.Config.Kind == config.KindNode && !s.Config.RemoteHash {
		return ""
	}
	var best mesh.Name
	for _, a := range c.stores[s.ID].Access {
		if a.Own {
			return a.Host
		}
		if c.sites[a.Host] == s.Config.Site && d.monitor.isProven(a.Host, c.stores[s.ID].ID) {
			best = a.Host
		}
	}
	return best
}
