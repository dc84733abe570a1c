package route

import (
	"cmp"
	"math"
	"slices"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// firstLRO stands until links have been measured both within a site and between two.
	firstLRO = 10
	// guessedLink is 100 Mbit/s, and guessedDisk a plain disk.
	guessedLink = 12.5e6
	guessedDisk = 150e6
	// distrust makes a link about which nothing is known lose to a typical measured one.
	distrust = 0.8
	gigabyte = 1e9
	hour     = 3600
)

var unlimited = math.Inf(1)

// Planner plans over one Map. It never changes, so goroutines may share it.
type Planner struct {
	hosts  []host
	sites  []Site
	stores map[mesh.StoreID]*store
	named  map[mesh.Name]int
	links  grid[link]
	trunks grid[float64]
	// between is the typical link between sites.
	between, lro float64
	priced       bool
}

type host struct {
	Host
	site int
	// sends and takes are the most that it can to and from each site, over all its links to there.
	sends, takes []float64
}

type store struct {
	Store
	site   int
	access []access
}

type access struct {
	Access
	host        int
	read, write link
}

// link has a rate of zero if it is down.
type link struct {
	rate    float64
	guessed bool
}

// grid is a square table.
type grid[T any] struct {
	side  int
	cells []T
}

func newGrid[T any](side int) grid[T] { return grid[T]{side, make([]T, side*side)} }

func (g grid[T]) at(from, to int) *T { return &g.cells[from*g.side+to] }

// New prepares a Map for planning. Keep the Planner for as long as the Map holds.
func New(m Map) *Planner {
	p := &Planner{sites: slices.Clone(m.Sites), stores: map[mesh.StoreID]*store{}, named: map[mesh.Name]int{}}
	for _, h := range slices.SortedFunc(slices.Values(m.Hosts), func(a, b Host) int { return cmp.Compare(a.Name, b.Name) }) {
		p.named[h.Name] = len(p.hosts)
		h.Bandwidth, h.Uplink, h.Downlink = limit(h.Bandwidth), limit(h.Uplink), limit(h.Downlink)
		p.hosts = append(p.hosts, host{Host: h, site: p.addSite(h.Site)})
	}
	for _, s := range m.Stores {
		p.stores[s.ID] = &store{Store: s, site: p.addSite(s.Site)}
		p.priced = p.priced || s.Egress > 0
	}
	p.priced = p.priced || slices.ContainsFunc(p.sites, func(s Site) bool { return s.Egress > 0 || s.NodePrice > 0 })
	p.trunks = newGrid[float64](len(p.sites))
	for _, t := range m.Trunks {
		if from, to := p.siteNamed(t.From), p.siteNamed(t.To); from >= 0 && to >= 0 {
			*p.trunks.at(from, to) = t.Rate
		}
	}
	for i, rate := range p.trunks.cells {
		p.trunks.cells[i] = limit(rate)
	}
	p.fillLinks(m.Links)
	p.fillFronts()
	for _, s := range p.stores {
		p.fillAccess(s)
	}
	return p
}

// LRO is how many times faster copying is within a site than between sites.
func (p *Planner) LRO() float64 { return p.lro }

func limit(rate float64) float64 {
	if rate > 0 {
		return rate
	}
	return unlimited
}

func (p *Planner) siteNamed(name string) int {
	return slices.IndexFunc(p.sites, func(s Site) bool { return s.Name == name })
}

func (p *Planner) addSite(name string) int {
	if i := p.siteNamed(name); i >= 0 {
		return i
	}
	p.sites = append(p.sites, Site{Name: name})
	return len(p.sites) - 1
}

// fillLinks takes an unmeasured link to be like the others between its two
// sites, or else like those the other way, or else like any of its kind.
func (p *Planner) fillLinks(links []Link) {
	type total struct{ sum, count float64 }
	p.links = newGrid[link](len(p.hosts))
	for i := range p.links.cells {
		p.links.cells[i].guessed = true
	}
	totals := newGrid[total](len(p.sites))
	var within, between []float64
	for _, l := range links {
		from, fromAlive := p.named[l.From]
		to, toAlive := p.named[l.To]
		if !fromAlive || !toAlive || !l.Down && !(l.Rate.Mean > 0) {
			continue
		}
		*p.links.at(from, to) = link{}
		if l.Down {
			continue
		}
		p.links.at(from, to).rate = l.Rate.Mean
		t := totals.at(p.hosts[from].site, p.hosts[to].site)
		t.sum, t.count = t.sum+l.Rate.Mean, t.count+1
		if p.hosts[from].site == p.hosts[to].site {
			within = append(within, l.Rate.Mean)
		} else {
			between = append(between, l.Rate.Mean)
		}
	}
	p.between, p.lro = cmp.Or(median(between), median(within)/firstLRO, guessedLink), firstLRO
	if len(within) > 0 {
		p.lro = max(1, median(within)/p.between)
	}
	for from, a := range p.hosts {
		for to, b := range p.hosts {
			l := p.links.at(from, to)
			if t := cmp.Or(*totals.at(a.site, b.site), *totals.at(b.site, a.site)); l.guessed && t.count > 0 {
				l.rate = t.sum / t.count
			} else if l.guessed {
				l.rate = distrust * p.typical(a.site, b.site)
			}
			l.rate = min(l.rate, a.Bandwidth, b.Bandwidth)
		}
	}
}

func (p *Planner) typical(from, to int) float64 {
	if from == to {
		return p.between * p.lro
	}
	return p.between
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// fillFronts assumes that a host's links to one site share what the best of them
// has shown, unless a limit at the far end explains that, or its own is known.
func (p *Planner) fillFronts() {
	front := func(rate, own, far float64) float64 {
		if own < unlimited || rate >= 0.8*far {
			return unlimited
		}
		return rate
	}
	for i := range p.hosts {
		h := &p.hosts[i]
		h.sends, h.takes = make([]float64, len(p.sites)), make([]float64, len(p.sites))
		for j := range p.hosts {
			far := &p.hosts[j]
			h.sends[far.site] = max(h.sends[far.site], front(p.links.at(i, j).rate, h.Uplink, min(far.Bandwidth, far.Downlink)))
			h.takes[far.site] = max(h.takes[far.site], front(p.links.at(j, i).rate, h.Downlink, min(far.Bandwidth, far.Uplink)))
		}
	}
}

// fillAccess does not let a disk that nobody has timed hold back a measured link.
func (p *Planner) fillAccess(s *store) {
	for _, a := range s.Access {
		i, alive := p.named[a.Host]
		if !alive {
			continue
		}
		h := p.hosts[i]
		otherwise := link{distrust * p.typical(s.site, h.site), true}
		switch {
		case a.Own && h.Disk > 0:
			otherwise = link{rate: h.Disk}
		case a.Own || a.Mounted:
			otherwise.rate = max(guessedDisk, p.between*p.lro)
		}
		rated := func(rate float64) link {
			if rate > 0 {
				return link{rate: rate}
			}
			return otherwise
		}
		s.access = append(s.access, access{a, i, rated(a.Read), rated(a.Write)})
	}
}
