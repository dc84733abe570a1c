package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/metadb"
)

func (s *survey) run(ctx context.Context, wave []trial) {
	var trials sync.WaitGroup
	for _, t := range wave {
		trials.Go(func() {
			try := s.tryLimit
			if len(t.links) == 1 {
				try = s.tryLink
			}
			err := try(ctx, t)
			s.results.Lock()
			defer s.results.Unlock()
			if errors.Is(err, errProbeBudget) {
				s.spent = true
			} else if err != nil && len(s.notes) < maxProbes {
				s.notes = append(s.notes, err.Error()+".")
			}
		})
	}
	trials.Wait()
}

func probeSize(rate float64) int64 {
	return int64(min(max(rate*probeSeconds, smallestProbe), largestProbe))
}

func (s *survey) tryLink(ctx context.Context, t trial) error {
	p := t.links[0]
	for size := probeSize(s.monitor.speed(p.from, p.to)); ; {
		if err := s.spend(ctx, size); err != nil {
			return err
		}
		flow, err := s.probe(ctx, p, size)
		if err != nil {
			return err
		}
		rate := float64(flow.Bytes) / flow.Seconds
		if flow.Seconds >= probeSeconds/2 || probeSize(rate) <= size {
			s.monitor.probed(p, rate)
			return nil
		}
		// A short probe may have seen only a shaper's burst.
		size = min(probeSize(rate), 8*size)
	}
}

func (s *survey) tryLimit(ctx context.Context, t trial) error {
	m, speeds := s.monitor, make([]float64, len(t.links))
	var alone float64
	for i, p := range t.links {
		speeds[i] = m.speed(p.from, p.to)
		alone += speeds[i]
	}
	// If they share nothing, they end together.
	widest := slices.Max(speeds)
	seconds := float64(probeSize(widest)) / widest
	if err := s.spend(ctx, int64(seconds*alone)); err != nil {
		return err
	}
	flows, failures := make([]mesh.Flow, len(t.links)), make([]error, len(t.links))
	var probes sync.WaitGroup
	began := time.Now()
	for i, p := range t.links {
		probes.Go(func() { flows[i], failures[i] = s.probe(ctx, p, max(int64(seconds*speeds[i]), 1)) })
	}
	probes.Wait()
	var bytes, longest float64
	for _, flow := range flows {
		bytes, longest = bytes+float64(flow.Bytes), max(longest, flow.Seconds)
	}
	// The probes may not have overlapped wholly, so their own times give the most that the limit can
	// be. The time here includes the asking, and gives the least.
	most, least, err := bytes/longest, bytes/max(time.Since(began).Seconds(), longest), cmp.Or(failures...)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.untested[t.gauge] = errors.Is(err, errDisturbed)
	if err == nil && most < slowed*alone {
		m.set(t.gauge, route.Exactly(max(least, widest)))
		m.settled[t.gauge] = pause{longestPause, m.now().Add(longestPause)}
	} else if err == nil {
		m.set(t.gauge, route.Estimate{})
	}
	m.version.Add(1)
	return err
}

// spend takes bytes from the day's budget, durably, before they are sent.
func (s *survey) spend(ctx context.Context, bytes int64) error {
	m, refusal := s.monitor, errProbeBudget
	err := s.archive.ChangeFacts(ctx, func(f *metadb.Facts) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.probing = m.probedToday(); m.probing.Bytes+bytes <= s.budget() {
			m.probing.Bytes, refusal = m.probing.Bytes+bytes, nil
		}
		f.Probing = m.probing
	})
	return cmp.Or(err, refusal)
}

func (s *survey) probe(ctx context.Context, p pair, size int64) (mesh.Flow, error) {
	m := s.monitor
	brief, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	flow, err := s.hub.Probe(brief, mesh.Probe{From: p.from, Host: p.to, Bytes: size})
	if err == nil && (flow.Bytes <= 0 || !(flow.Seconds > 0)) {
		err = errors.New("nothing came")
	}
	if err != nil {
		if ctx.Err() == nil {
			m.failed(p)
		}
		return mesh.Flow{}, fmt.Errorf("%s could not reach %s: %w", p.to, p.from, err)
	}
	if m.isBusy(p) {
		return mesh.Flow{}, errDisturbed
	}
	s.results.Lock()
	defer s.results.Unlock()
	s.bytes += flow.Bytes
	return flow, nil
}

func (m *monitor) probedToday() metadb.Probing {
	if age := m.now().Sub(m.probing.Since); age >= day || age < -day {
		return metadb.Probing{Since: m.now()}
	}
	return m.probing
}

// probed takes a probe's result in. It had the link to itself, so it is believed
// at once where the estimate is far off.
func (m *monitor) probed(p pair, rate float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l, before := m.link(p), m.gauges[p.key()].Mean
	if l.failures, l.broken, l.downUntil = 0, false, (time.Time{}); rate < slowed*before || before < slowed*rate {
		m.set(p.key(), route.Exactly(rate))
	} else {
		m.observe(p.key(), rate)
	}
	rechecking := l.recheck > 0
	if l.recheck *= 2; rate > 2*before || l.recheck > staleAfter {
		l.recheck = 0
	}
	for _, limit := range m.limitsOf(p) {
		m.untested[limit] = m.untested[limit] || !rechecking || l.recheck == 0
		if g := m.gauges[limit]; g.Known() && g.Mean < slowed*rate {
			m.set(limit, route.Estimate{})
		}
	}
	m.version.Add(1)
}
