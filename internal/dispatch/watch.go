package dispatch

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/metadb"
)

const (
	saveEvery  = time.Minute
	probeEvery = 500 * time.Millisecond
)

// Run follows the heartbeats, probes idle links and keeps the estimates in the
// catalog, until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) {
	if d.hub == nil {
		return
	}
	note := func(err error) {
		if err != nil && ctx.Err() == nil {
			d.archive.Log.Error().Err(err).Msg("monitoring the links failed")
		}
	}
	note(d.load(ctx))
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() { d.hub.Listen(ctx, func(beat mesh.Heartbeat) { d.monitor.heard(beat, d.hub.Peers) }) })
	listening.Go(func() { repeat(ctx, func() { d.checkBroken(ctx) }) })
	listening.Go(func() { repeat(ctx, d.noteSilence) })
	for save, probe := time.Tick(saveEvery), time.Tick(probeEvery); ; {
		select {
		case <-save:
			note(d.save(ctx))
		case <-probe:
			d.probeDue(ctx)
		case <-ctx.Done():
			note(d.save(ctx))
			return
		}
	}
}

// load reads the estimates from the catalog, once.
func (d *Dispatcher) load(ctx context.Context) error {
	var saved []metadb.Gauge
	var probing metadb.Probing
	if err := d.archive.DB.View(ctx, func(r *metadb.Reader) { saved, probing = r.Gauges(), r.Facts().Probing }); err != nil {
		return err
	}
	m := d.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.loaded {
		return nil
	}
	m.loaded, m.probing = true, probing
	for _, g := range saved {
		m.gauges[key{kind(g.Kind), g.From, g.To}] = gauge{route.Estimate{Mean: g.Mean, Square: g.Square, Samples: g.Samples}, g.Measured}
		if kind(g.Kind) == link {
			m.link(pair{mesh.Name(g.From), mesh.Name(g.To)})
		}
	}
	return nil
}

// save writes what has changed, and forgets the hosts that have been revoked.
func (d *Dispatcher) save(ctx context.Context) error {
	m := d.monitor
	m.mu.Lock()
	m.forgetStrangers()
	var changed []metadb.Gauge
	for k := range m.unsaved {
		g := m.gauges[k]
		changed = append(changed, metadb.Gauge{Kind: string(k.kind), From: k.from, To: k.to, Mean: g.Mean, Square: g.Square, Samples: g.Samples, Measured: g.measured})
	}
	clear(m.unsaved)
	m.mu.Unlock()
	if len(changed) == 0 {
		return nil
	}
	return d.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		for _, g := range changed {
			tx.SaveGauge(g)
		}
	})
}

func (m *monitor) forgetStrangers() {
	stranger := func(name string) bool {
		_, known := m.sites[mesh.Name(name)]
		return !known && name != "" && len(m.sites) > 0
	}
	for k := range maps.Keys(m.gauges) {
		if k.kind != trunk && (stranger(k.from) || stranger(k.to)) {
			m.set(k, route.Estimate{})
		}
	}
}
