package route

import (
	"cmp"
	"slices"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// maxHelpers is how many hosts are considered besides those that read and write.
	maxHelpers = 24
	// maxReaders is how many ways to the sources are considered.
	maxReaders = 16
	// leastGain is the share by which one more route must speed a plan up.
	leastGain = 0.02
)

// graph is the part of the map that one job may use. Its hosts are numbered from 0, the job's host.
type graph struct {
	*Planner
	request Request
	target  *store
	writer  access
	members []*host
	// index gives a member's place in the Planner, and place its site's in this graph.
	index, place []int
	places       int
	readers      []reader
}

// reader is one member's way to one source.
type reader struct {
	access
	source *store
	member int
}

func (p *Planner) newGraph(r Request, sources []*store, target *store, writer access) *graph {
	g := &graph{Planner: p, request: r, target: target, writer: writer}
	g.join(writer.host)
	for _, s := range sources {
		for _, a := range s.access {
			if p.mayCarry(r, a.host) {
				g.readers = append(g.readers, reader{access: a, source: s})
			}
		}
	}
	if len(g.readers) > maxReaders {
		g.keepBestReaders()
	}
	for i := range g.readers {
		g.readers[i].member = g.join(g.readers[i].host)
	}
	for _, h := range g.helpers() {
		g.join(h)
	}
	return g
}

// keepBestReaders keeps the cheapest way in, and then the widest.
func (g *graph) keepBestReaders() {
	width := func(r reader) float64 {
		if r.host == g.writer.host {
			return r.read.rate
		}
		return min(r.read.rate, g.links.at(r.host, g.writer.host).rate)
	}
	price := func(r reader) float64 { return r.source.Egress + g.sites[r.source.site].Egress }
	slices.SortStableFunc(g.readers, func(a, b reader) int { return cmp.Compare(width(b), width(a)) })
	cheapest := slices.MinFunc(g.readers, func(a, b reader) int { return cmp.Compare(price(a), price(b)) })
	if g.readers = g.readers[:maxReaders]; !slices.Contains(g.readers, cheapest) {
		g.readers[maxReaders-1] = cheapest
	}
}

func (g *graph) join(host int) int {
	if i := slices.Index(g.index, host); i >= 0 {
		return i
	}
	h, place := &g.hosts[host], g.places
	if i := slices.IndexFunc(g.index, func(other int) bool { return g.hosts[other].site == h.site }); i >= 0 {
		place = g.place[i]
	} else {
		g.places++
	}
	g.members, g.index, g.place = append(g.members, h), append(g.index, host), append(g.place, place)
	return len(g.members) - 1
}

// helpers ranks the other hosts by the width of the way through each. A site's
// later hosts count for less, so that a large site does not crowd out the rest.
// The control host has other work, and carries only where it reads or writes.
func (g *graph) helpers() []int {
	type ranked struct {
		host  int
		width float64
	}
	var all []ranked
	for i := range g.hosts {
		h := &g.hosts[i]
		atAnEnd := slices.ContainsFunc(g.members, func(m *host) bool { return m.site == h.site })
		if h.Name == mesh.Controller || slices.Contains(g.index, i) || !g.mayCarry(g.request, i) || g.request.NoRelays && !atAnEnd {
			continue
		}
		in := 0.0
		for _, r := range g.readers {
			in = max(in, g.links.at(r.host, i).rate)
		}
		all = append(all, ranked{i, min(in, g.links.at(i, g.writer.host).rate) * h.idle()})
	}
	byWidth := func(a, b ranked) int { return cmp.Or(cmp.Compare(b.width, a.width), a.host-b.host) }
	slices.SortFunc(all, byWidth)
	earlier := make([]float64, len(g.sites))
	for i, h := range all {
		site := g.hosts[h.host].site
		all[i].width /= 1 + earlier[site]/4
		earlier[site]++
	}
	slices.SortFunc(all, byWidth)
	var chosen []int
	for _, h := range all[:min(len(all), maxHelpers)] {
		chosen = append(chosen, h.host)
	}
	return chosen
}

// plans tries each order that may find something that the others do not.
func (g *graph) plans(factor float64) []Plan {
	plans := g.grow(factor, widestFirst)
	if len(plans) > 0 && slices.ContainsFunc(plans[len(plans)-1].Routes, g.winds) {
		plans = append(plans, g.grow(factor, shortestFirst)...)
	}
	if g.priced {
		plans = append(plans, g.grow(factor, cheapestFirst)...)
	}
	return plans
}

// winds reports whether a route passes two sites or more between its first and its last.
func (g *graph) winds(r mesh.Route) bool {
	crossings, at := 0, g.members[0].site
	for _, hop := range slices.Backward(r.Hops) {
		if site := g.hosts[g.named[hop]].site; site != at {
			crossings, at = crossings+1, site
		}
	}
	return crossings > 2
}

// grow adds routes one at a time, and returns the plan after each. With widestFirst,
// the next is more nodes on the hops between sites that are open already, or the
// widest path that is left, whichever gains more for each node that it takes.
func (g *graph) grow(factor float64, order order) []Plan {
	f := g.newFlow(factor, order)
	var plans []Plan
	var routes []mesh.Route
	rate, guessed := 0.0, false
	for len(routes) < g.request.maxRoutes() {
		next := f.search(false)
		if next.width > 0 && len(routes) > 0 && order == widestFirst && f.opens(next) {
			if wider := f.search(true); wider.width > leastGain*rate && f.gainPerNode(wider) >= f.gainPerNode(next) {
				next = wider
			}
		}
		if next.width <= leastGain*rate {
			break
		}
		f.take(next)
		rate, guessed = rate+next.width, guessed || g.guessed(next)
		routes = append(routes, g.route(next, factor > 1))
		plans = append(plans, g.priceOut(g.request, Plan{
			Host: g.members[0].Name, Target: g.target.ID, Routes: slices.Clip(routes), Factor: factor, Guessed: guessed,
		}))
	}
	return plans
}

func (g *graph) route(p path, compress bool) mesh.Route {
	r := mesh.Route{Source: g.readers[p.reader].source.ID, Rate: p.width, Compress: compress && len(p.members) > 1}
	for _, m := range p.members[:len(p.members)-1] {
		r.Hops = append(r.Hops, g.members[m].Name)
	}
	return r
}

// guessed overlooks the disks and the links within a site on a path that crosses sites, as they seldom set its pace.
func (g *graph) guessed(p path) bool {
	r := g.readers[p.reader]
	crosses, guessed := false, false
	hop := func(l link, from, to int) {
		if from != to {
			crosses, guessed = true, guessed || l.guessed
		}
	}
	if !r.Own && !r.Mounted {
		hop(r.read, r.source.site, g.members[r.member].site)
	}
	if !g.writer.Own && !g.writer.Mounted {
		hop(g.writer.write, g.members[0].site, g.target.site)
	}
	for i, to := range p.members[1:] {
		from := p.members[i]
		hop(*g.links.at(g.index[from], g.index[to]), g.members[from].site, g.members[to].site)
	}
	return guessed || !crosses && g.writer.write.guessed
}
