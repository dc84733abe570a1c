package dispatch

import (
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
)

// checkBytes fill a few packets, and are too few to count against a price or the probe budget.
const checkBytes = 4 << 10

// checkBroken tries whether the links that have rested after a failure carry bytes again.
func (d *Dispatcher) checkBroken(ctx context.Context) {
	var checks errgroup.Group
	checks.SetLimit(4 * maxProbes)
	for _, p := range d.monitor.rested() {
		if d.hub.Alive(p.from) && d.hub.Alive(p.to) {
			checks.Go(func() error {
				brief, cancel := context.WithTimeout(ctx, probePatience)
				defer cancel()
				if flow, err := d.hub.Probe(brief, mesh.Probe{From: p.from, Host: p.to, Bytes: checkBytes}); err == nil && flow.Bytes > 0 {
					d.monitor.mended(p)
				} else {
					d.monitor.failed(p)
				}
				return nil
			})
		}
	}
	_ = checks.Wait() // the monitor has the results
}

func (m *monitor) rested() []pair {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(m.links)), func(p pair) bool {
		return !m.links[p].broken || m.now().Before(m.links[p].downUntil)
	})
}

// mended keeps the count of failures, so a link that passes checks and fails copies rests ever longer.
func (m *monitor) mended(p pair) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.link(p).broken = false
	m.version.Add(1)
}

func (d *Dispatcher) noteSilence() {
	for _, p := range d.hub.Peers() {
		if !d.hub.Alive(p.Name) {
			d.monitor.fellSilent(p.Name)
		}
	}
}

// fellSilent forgets the speeds that were sampled while a host's peers waited for it in vain.
// Those links are then probed as new ones are.
func (m *monitor) fellSilent(name mesh.Name) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.host(name)
	if h.silent || h.heard.IsZero() {
		return
	}
	h.silent = true
	for p, l := range m.links {
		if p.from != name && p.to != name {
			continue
		}
		l.gathered, l.elapsed = mesh.Flow{}, 0
		for _, k := range append(m.limitsOf(p), p.key()) {
			if l.latest.at.After(h.heard) && m.gauges[k].measured.After(h.heard) {
				m.set(k, route.Estimate{})
			}
		}
	}
	m.version.Add(1)
}

// mostCarried is the share of a job that the hosts' caps let through in some time.
func (m *monitor) mostCarried(plan route.Plan, size int64, lasted time.Duration) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	share := func(name mesh.Name, ahead float64) float64 {
		if limit := m.host(name).beat.Bandwidth; limit > 0 {
			return (float64(limit)*lasted.Seconds() + ahead) / float64(max(size, 1))
		}
		return 1
	}
	senders, factor := map[mesh.Name]bool{}, 1.0
	var sent float64
	for _, r := range plan.Routes {
		if first := append(slices.Clone(r.Hops), plan.Host)[0]; !senders[first] {
			senders[first], sent = true, sent+share(first, mesh.PieceSize)
		}
		if r.Compress {
			factor = max(factor, plan.Factor)
		}
	}
	return min(1, factor*min(sent, share(plan.Host, float64(askedAhead*len(plan.Routes)))))
}
