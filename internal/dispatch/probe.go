package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// A probe grows from smallestProbe until it lasts half of probeSeconds, or is largestProbe.
	smallestProbe, largestProbe = 256 << 10, 8 << 20
	probeSeconds                = 0.3
	probePatience               = 10 * time.Second
	// staleAfter is the age at which a link's estimate is worth a probe.
	staleAfter = 12 * time.Hour
	// quietFor is how long after its last traffic a host counts as idle.
	quietFor = 500 * time.Millisecond
	// maxProbes bounds the probes that run at once.
	maxProbes = 4
	// Up to fewHosts, every link is probed unasked.
	fewHosts = 8
	day      = 24 * time.Hour
)

var (
	errProbeBudget = errors.New("nodes.probe_budget is used up for today")
	errDisturbed   = errors.New("a copy began during a probe, which was thrown away")
)

// probeDue probes some of the idle links that are free, and unknown or stale.
func (d *Dispatcher) probeDue(ctx context.Context) {
	select {
	case d.probing <- struct{}{}:
		defer func() { <-d.probing }()
	default:
		return
	}
	if time.Now().Before(d.surveyAt) || !d.hasNodes() {
		return
	}
	// Whoever has asked for a probe goes first.
	for s := d.newSurvey(false); ctx.Err() == nil && d.asking.Load() == 0; {
		began := time.Now()
		wave := s.wave()
		if d.surveyAt = restAfter(began, 0); len(wave) == 0 {
			break
		}
		s.run(ctx, wave)
	}
}

// ProbeAll measures every idle link, priced or not, and says what it left out.
func (d *Dispatcher) ProbeAll(ctx context.Context, progress client.ProgressFunc) (notes []string, err error) {
	d.asking.Add(1)
	defer d.asking.Add(-1)
	select {
	case d.probing <- struct{}{}:
		defer func() { <-d.probing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := d.load(ctx); err != nil {
		return nil, err
	}
	s := d.newSurvey(true)
	for waited := false; ctx.Err() == nil && !s.spent; {
		if wave := s.wave(); len(wave) > 0 {
			s.run(ctx, wave)
			progress(client.Progress{Phase: "probing", Done: s.bytes})
		} else if waited || s.busy == 0 {
			break
		} else {
			// A transfer may have ended just now.
			waited = true
			time.Sleep(quietFor)
		}
	}
	if s.spent {
		s.notes = append(s.notes, fmt.Sprintf("Probing stopped, as %v; raise it, or wait.", errProbeBudget))
	} else if s.busy > 0 {
		s.notes = append(s.notes, fleet.Count(s.busy, "link was", "links were")+" not probed, as copies are running there.")
	}
	return s.notes, cmp.Or(ctx.Err(), d.save(ctx))
}

// survey is one bout of probing.
type survey struct {
	*Dispatcher
	config *config.Config
	sites  map[mesh.Name]string
	// asked says that a user wants every link measured again.
	asked bool
	done  map[key]bool
	// busy counts the links that the last wave passed over for their traffic.
	busy int

	results sync.Mutex
	bytes   int64
	spent   bool
	notes   []string
}

// trial is links to probe at once: one for its own speed, or several for the limit that they share.
type trial struct {
	gauge key
	links []pair
}

func (d *Dispatcher) newSurvey(asked bool) *survey {
	return &survey{Dispatcher: d, config: d.archive.Fleet.Config(), sites: d.living(), asked: asked, done: map[key]bool{}}
}

// budget leaves half of the day's bytes to the probes that users ask for.
func (s *survey) budget() int64 {
	if s.asked {
		return s.config.Nodes.ProbeBudget
	}
	return s.config.Nodes.ProbeBudget / 2
}

// mayProbe reports whether a link is free, or somebody has agreed to its price.
func (s *survey) mayProbe(p pair) bool {
	from := s.sites[p.from]
	return s.asked || egress(s.config, from, s.sites[p.to]) == 0 || s.config.SiteNamed(from).Probe
}

// wave chooses trials that cannot disturb a transfer or each other. Shared limits
// come last, as they are told from the links' own speeds.
func (s *survey) wave() (wave []trial) {
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.spent = s.spent || s.budget()-m.probedToday().Bytes < smallestProbe; s.spent {
		return nil
	}
	taken := map[key]bool{}
	claims := func(p pair) []key { return append(m.limitsOf(p), of(link, p.from), of(link, p.to)) }
	for p, l := range m.links {
		if l.bulk > 0 || m.now().Sub(l.latest.at) < quietFor {
			for _, k := range claims(p) {
				taken[k] = true
			}
		}
	}
	for name, h := range m.hosts {
		taken[of(link, name)] = taken[of(link, name)] || h.jobs > 0
	}
	s.busy = 0
	for _, due := range []func() []trial{s.dueLinks, s.dueLimits} {
		for _, t := range due() {
			var needs []key
			for _, p := range t.links {
				needs = append(needs, claims(p)...)
			}
			if len(wave) == maxProbes || slices.ContainsFunc(needs, func(k key) bool { return taken[k] }) {
				s.busy++
				continue
			}
			for _, k := range needs {
				taken[k] = true
			}
			wave, s.done[t.gauge] = append(wave, t), true
		}
		if len(wave) > 0 {
			break
		}
	}
	return wave
}

// dueLinks puts first the links between sites of which least is known, as plans
// guess the others from those. Among many hosts, an unknown link is left to a real
// transfer once each of its ends has one like it.
func (s *survey) dueLinks() (due []trial) {
	m, names := s.monitor, slices.Sorted(maps.Keys(s.sites))
	kinds := func(p pair) (sites, sender, receiver key) {
		from, to := s.sites[p.from], s.sites[p.to]
		return key{trunk, from, to}, key{uplink, string(p.from), to}, key{downlink, from, string(p.to)}
	}
	known := map[key]int{}
	for p := range m.links {
		if m.gauges[p.key()].Known() {
			sites, sender, receiver := kinds(p)
			known[sites], known[sender], known[receiver] = known[sites]+1, 1, 1
		}
	}
	wanted := func(p pair) bool {
		g, wait := m.gauges[p.key()], staleAfter
		if l := m.links[p]; l != nil && l.broken {
			return false
		} else if l != nil {
			wait = cmp.Or(l.recheck, wait)
		}
		_, sender, receiver := kinds(p)
		return m.now().Sub(g.measured) > wait && (g.Known() || len(names) <= fewHosts || known[sender]*known[receiver] == 0)
	}
	for _, from := range names {
		for _, to := range names {
			if p := (pair{from, to}); from != to && s.mayProbe(p) && !s.done[p.key()] && (s.asked || wanted(p)) {
				due = append(due, trial{p.key(), []pair{p}})
			}
		}
	}
	rank := func(t trial) int {
		sites, _, _ := kinds(t.links[0])
		return known[sites]
	}
	slices.SortStableFunc(due, func(a, b trial) int { return cmp.Compare(rank(a), rank(b)) })
	return due
}

// dueLimits has, for each limit that a newly probed link may share, its widest links.
func (s *survey) dueLimits() (due []trial) {
	m, groups := s.monitor, map[key][]pair{}
	links := slices.SortedFunc(maps.Keys(m.links), func(a, b pair) int {
		return cmp.Or(cmp.Compare(m.gauges[b.key()].Mean, m.gauges[a.key()].Mean), cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to))
	})
	for _, p := range links {
		_, fromAlive := s.sites[p.from]
		_, toAlive := s.sites[p.to]
		if !fromAlive || !toAlive || !s.mayProbe(p) || !m.gauges[p.key()].Known() || m.links[p].broken {
			continue
		}
		for _, limit := range m.limitsOf(p) {
			// The links of a trial have nothing in common but the limit that it is for.
			alike := func(other pair) bool {
				return len(slices.DeleteFunc(m.limitsOf(other), func(k key) bool { return !slices.Contains(m.limitsOf(p), k) })) > 1
			}
			if m.untested[limit] && len(groups[limit]) < maxProbes && !slices.ContainsFunc(groups[limit], alike) {
				groups[limit] = append(groups[limit], p)
			}
		}
	}
	for limit, links := range groups {
		if len(links) > 1 && !s.done[limit] {
			due = append(due, trial{limit, links})
		}
	}
	return due
}
