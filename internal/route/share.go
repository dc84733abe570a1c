package route

import (
	"cmp"
	"slices"

	"github.com/gems-archive/gems/internal/mesh"
)

// Way is how a blob gets from one store to another at the same site.
type Way string

// The ways.
const (
	// Shared: the job's host reads the source itself, as on a shared file system.
	Shared Way = "shared"
	// Memory: one holder answers from the blobs that it keeps in memory.
	Memory Way = "memory"
	// Direct: one holder reads its disk.
	Direct Way = "direct"
	// Swarm: every holder gives some of the pieces.
	Swarm Way = "swarm"
)

const (
	// seekSeconds opens a blob on a disk, and askSeconds starts a route from another host.
	seekSeconds = 0.002
	askSeconds  = 0.001
	// memoryShare is the part of a host's free memory that one blob may take.
	memoryShare = 1.0 / 64
	// largestInMemory: beyond it, the seek that memory saves no longer counts.
	largestInMemory = 4 * mesh.PieceSize
)

// offer is a plan within a site, with its score: the seconds until every reader has the blob.
type offer struct {
	Plan
	score float64
}

// share returns the best-scoring plan at each price among those that stay within the target's site.
func (p *Planner) share(r Request, sources []*store, target *store) []Plan {
	var offers []offer
	for _, writer := range p.writers(r, sources, target) {
		if p.hosts[writer.host].site == target.site {
			offers = append(offers, p.offers(r, sources, target, writer)...)
		}
	}
	if slices.ContainsFunc(offers, func(o offer) bool { return o.Way == r.Way }) {
		offers = slices.DeleteFunc(offers, func(o offer) bool { return o.Way != r.Way })
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Compare(a.score, b.score) })
	var plans []Plan
	for _, o := range offers {
		o.Target, o.Factor = target.ID, 1
		plan := p.priceOut(r, o.Plan)
		if len(plans) == 0 || exceeds(p.egressOf(plans[len(plans)-1]), p.egressOf(plan)) {
			plans = append(plans, plan)
		}
		if p.egressOf(plan) == 0 {
			break
		}
	}
	return plans
}

func (p *Planner) offers(r Request, sources []*store, target *store, writer access) []offer {
	size, readers := float64(r.Size), float64(max(r.Readers, 1))
	var offers, holders []offer
	add := func(way Way, score float64, guessed bool, routes ...mesh.Route) offer {
		offers = append(offers, offer{Plan{Host: writer.Host, Way: way, Routes: routes, Guessed: guessed}, score})
		return offers[len(offers)-1]
	}
	for _, s := range sources {
		for _, a := range s.access {
			h := &p.hosts[a.host]
			if s.site != target.site || h.site != target.site || !p.mayCarry(r, a.host) {
				continue
			}
			disk := seekSeconds + size/a.read.rate
			if a.host == writer.host {
				add(Shared, readers*disk, a.read.guessed, mesh.Route{Source: s.ID, Rate: min(a.read.rate, writer.write.rate)})
				continue
			}
			l := p.links.at(a.host, writer.host)
			if l.rate == 0 {
				continue
			}
			wire := size / l.rate / h.idle()
			route := mesh.Route{Source: s.ID, Hops: []mesh.Name{h.Name}, Rate: min(l.rate, a.read.rate, writer.write.rate)}
			direct := add(Direct, askSeconds+readers*(seekSeconds+max(wire, size/a.read.rate)), l.guessed, route)
			if s.Egress == 0 {
				holders = append(holders, direct)
			}
			if r.Way == Memory || readers > 1 && r.Size <= largestInMemory && size <= memoryShare*float64(h.FreeMemory) {
				route.FromMemory = true
				add(Memory, askSeconds+disk+readers*wire, l.guessed, route)
			}
		}
	}
	if routes, score := p.swarm(r, holders, writer); len(routes) > 1 || len(routes) == 1 && r.Way == Swarm {
		add(Swarm, score, holders[0].Guessed, routes...)
	}
	return offers
}

// swarm shares the readers out among the best holders, each of which costs a
// route. One reader alone gains little, as its own link is then the limit.
func (p *Planner) swarm(r Request, holders []offer, writer access) (routes []mesh.Route, score float64) {
	slices.SortStableFunc(holders, func(a, b offer) int { return cmp.Compare(a.score, b.score) })
	most := min(r.maxRoutes(), pieces(r.Size))
	for _, nodes := range []int{r.Nodes, r.NodesPerSite} {
		if nodes > 0 {
			most = min(most, nodes-1)
		}
	}
	var pace, sum, intake float64
	for _, h := range holders {
		route := h.Routes[0]
		if len(routes) < most && !slices.ContainsFunc(routes, func(other mesh.Route) bool { return other.Hops[0] == route.Hops[0] }) {
			routes, pace, sum = append(routes, route), pace+1/h.score, sum+route.Rate
			intake = max(intake, p.links.at(p.named[route.Hops[0]], writer.host).rate)
		}
	}
	intake = min(intake, writer.write.rate)
	for i := range routes {
		routes[i].Rate *= min(1, intake/sum)
	}
	return routes, askSeconds*float64(len(routes)) + max(1/pace, seekSeconds+float64(r.Size)/intake)
}
