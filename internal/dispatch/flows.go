package dispatch

import (
	"time"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// Traffic makes a sample once it has lasted sampleSeconds, or come to sampleBytes.
	sampleSeconds, sampleBytes = 0.15, 8 << 20
	// together is how close two readings are if their transfers ran at once.
	together = 700 * time.Millisecond
	// slowed is the share of its estimate below which a link is held back by something.
	slowed = 0.8
	// firstRecheck is how soon a link that has lost half its speed is probed again.
	firstRecheck = 2 * time.Second
	// longestPause is the most time between two tries of a limit.
	longestPause = time.Minute
)

// pause doubles each time that a limit is tried and holds.
type pause struct {
	lasts time.Duration
	until time.Time
}

func (m *monitor) settle(limit key) {
	if p, now := m.settled[limit], m.now(); !now.Before(p.until) {
		p.lasts = min(max(2*p.lasts, firstRecheck), longestPause)
		m.settled[limit] = pause{p.lasts, now.Add(p.lasts)}
	}
}

// reading is what one stretch of traffic showed of a link.
type reading struct {
	at time.Time
	// rate counts only the time spent waiting for bytes, and carried all of it.
	rate, carried float64
}

// flowed takes in the traffic of one heartbeat, which came elapsed seconds after the last.
func (m *monitor) flowed(p pair, flow mesh.Flow, elapsed float64) {
	l := m.link(p)
	l.gathered = mesh.Flow{Bytes: l.gathered.Bytes + flow.Bytes, Seconds: l.gathered.Seconds + flow.Seconds, Relayed: l.gathered.Relayed || flow.Relayed}
	if l.elapsed += max(elapsed, flow.Seconds); l.gathered.Seconds < sampleSeconds && l.gathered.Bytes < sampleBytes {
		return
	}
	flow = l.gathered
	// Even a link that gives nothing keeps a speed, which a later sample can raise.
	bytes := float64(max(flow.Bytes, 1))
	l.latest = reading{m.now(), bytes / flow.Seconds, bytes / l.elapsed}
	l.gathered, l.elapsed, m.flowing[p] = mesh.Flow{}, 0, true
	for other := range m.flowing {
		if m.now().Sub(m.links[other].latest.at) > together {
			delete(m.flowing, other)
		}
	}
	// Small blobs measure latency, and a relayed stream the narrowest of its links.
	full := (l.bulk > 0 || flow.Bytes >= mesh.PieceSize) && (!flow.Relayed || m.holdsBack(p.from))
	shared, g := m.share(p, full), m.gauges[p.key()]
	switch {
	case full && (!shared || l.latest.rate > g.Mean):
		m.measured(p, l.latest.rate)
	case g.Known() && l.latest.carried > g.Mean:
		m.measured(p, l.latest.carried)
	}
}

// measured adds a sample of a link's speed.
func (m *monitor) measured(p pair, rate float64) {
	before := m.gauges[p.key()].Mean
	m.observe(p.key(), rate)
	if m.gauges[p.key()].Mean < before/2 {
		m.link(p).recheck = firstRecheck
	}
}

// holdsBack reports whether a relay could take in far more than it passes on, so
// that its own links are the narrow ones.
func (m *monitor) holdsBack(relay mesh.Name) bool {
	var in, out float64
	for p := range m.flowing {
		if rate := m.links[p].latest.rate; p.to == relay {
			in += rate
		} else if p.from == relay {
			out += rate
		}
	}
	return out < in/2
}

// limitsOf names the limits that a link between sites may share with others.
func (m *monitor) limitsOf(p pair) []key {
	if from, to := m.sites[p.from], m.sites[p.to]; from != to {
		return []key{of(uplink, p.from), of(downlink, p.to), {trunk, from, to}}
	}
	return nil
}

// share updates the limits that a link shares with those that run beside it, and
// reports whether one of them explains its speed. Links that are all slow at once
// have most likely met one limit, and each is still as wide as it was alone.
func (m *monitor) share(p pair, full bool) (explained bool) {
	var likeliest key
	most, total := 1, 0.0
	for i, limit := range m.limitsOf(p) {
		var sum, carried float64
		links, slow := 0, 0
		for other := range m.flowing {
			if limits := m.limitsOf(other); limits != nil && limits[i] == limit {
				r := m.links[other].latest
				if links, sum, carried = links+1, sum+r.rate, carried+r.carried; r.rate < slowed*m.gauges[other.key()].Mean {
					slow++
				}
			}
		}
		if links == 1 && full {
			carried = sum
		}
		g := m.gauges[limit]
		if slow == links && links > most && full {
			likeliest, most, total = limit, links, sum
		} else if g.Known() && carried > g.Mean {
			if m.observe(limit, carried); slowed*carried > g.Mean {
				delete(m.settled, limit)
			}
		}
		explained = explained || links > 1 && g.Known() && sum > slowed*g.Mean
	}
	if most > 1 {
		// Busy processors look the same, so a probe has the last word on a limit that is new.
		m.untested[likeliest] = m.untested[likeliest] || !m.gauges[likeliest].Known()
		m.observe(likeliest, total)
		m.settle(likeliest)
	}
	return explained || most > 1
}
