package route

import "slices"

const (
	// A path's merit is its width, less a little for each hop, and more for each
	// host that already talks to another site, in case its links share a limit.
	hopMerit    = 0.98
	sharedMerit = 0.9
	// A detour through another site must be wider by more than two probes of one link differ.
	crossingMerit = 0.92
)

// order says which path is taken next.
type order int

const (
	widestFirst order = iota
	// shortestFirst is for where a wide path through two relays would block the paths through each.
	shortestFirst
	cheapestFirst
)

// flow is what the routes chosen so far leave of a graph, in bytes a second on the wire.
type flow struct {
	*graph
	factor float64
	order  order
	// spare is by members, and holds once the link is open.
	spare grid[float64]
	open  grid[bool]
	// lanes and trunk are by places: the links that are open, and what they carry.
	lanes, trunk grid[float64]
	// sent and taken are by member and place.
	sent, taken grid[float64]
	loads       []load
	// read is by reader. It and written count bytes before compression.
	read    []float64
	written float64
	// nodes counts the members in use, and nodesAt those at each place.
	nodes   int
	nodesAt []int
	labels  []label
}

// load is what one member carries.
type load struct {
	used              bool
	out, in, up, down float64
	compressed        float64
}

// path has no width if there is none.
type path struct {
	reader  int
	members []int
	width   float64
}

// label is the best way to a member that a search has found.
type label struct {
	width, merit, price float64
	reader, previous    int
	// nodes counts the members that it brings into use, and nodesHere those at its last place.
	hops, nodes, nodesHere int
	settled                bool
}

func (g *graph) newFlow(factor float64, order order) *flow {
	n := len(g.members)
	f := &flow{
		graph: g, factor: factor, order: order,
		spare: newGrid[float64](n), open: newGrid[bool](n), sent: newGrid[float64](n), taken: newGrid[float64](n),
		lanes: newGrid[float64](g.places), trunk: newGrid[float64](g.places),
		loads: make([]load, n), read: make([]float64, len(g.readers)), nodesAt: make([]int, g.places), labels: make([]label, n),
	}
	f.use(0)
	return f
}

func (f *flow) use(member int) {
	if !f.loads[member].used {
		f.loads[member].used = true
		f.nodes++
		f.nodesAt[f.place[member]]++
	}
}

// capacity is a link's, once it is opened. Each further link between two sites
// adds a share of 1/LRO less than the one before.
func (f *flow) capacity(from, to int) float64 {
	if *f.open.at(from, to) {
		return *f.spare.at(from, to)
	}
	rate := f.links.at(f.index[from], f.index[to]).rate
	if a, b := f.place[from], f.place[to]; a != b {
		rate *= max(0, 1-*f.lanes.at(a, b)/f.lro)
	}
	return rate
}

// width is what one more route can have of a hop, in bytes before compression.
func (f *flow) width(from, to int) float64 {
	a, b := f.members[from], f.members[to]
	width := min(f.capacity(from, to), a.Bandwidth-f.loads[from].out, b.Bandwidth-f.loads[to].in)
	if a.site != b.site {
		width = min(width, a.Uplink-f.loads[from].up, b.Downlink-f.loads[to].down,
			a.sends[b.site]-*f.sent.at(from, f.place[to]), b.takes[a.site]-*f.taken.at(to, f.place[from]),
			*f.trunks.at(a.site, b.site)-*f.trunk.at(f.place[from], f.place[to]))
	}
	return width * f.factor
}

func (f *flow) better(a, b *label) bool {
	if f.order != widestFirst && b.width > 0 && (exceeds(a.price, b.price) || exceeds(b.price, a.price)) {
		return a.price < b.price
	}
	return a.width*a.merit > b.width*b.merit
}

// search is Dijkstra's, for the widest path from any source to the job's host.
// With openOnly it crosses between sites only where a route does already.
func (f *flow) search(openOnly bool) path {
	clear(f.labels)
	room := f.writer.write.rate - f.written
	// Narrower paths are not worth a route, however cheap.
	least := leastGain * f.written
	for i, r := range f.readers {
		l := label{width: min(room, r.read.rate-f.read[i]), merit: 1, reader: i, previous: -1}
		if f.order == cheapestFirst {
			l.price = f.readPrice(r.source, f.members[r.member].site)
		}
		if f.factor > 1 && r.member != 0 {
			l.width = min(l.width, speed(f.request.Squeeze)-f.loads[r.member].compressed)
		}
		if l.width > least && f.admit(&l, r.member) && f.better(&l, &f.labels[r.member]) {
			f.labels[r.member] = l
		}
	}
	for {
		from := -1
		for i := range f.labels {
			if l := &f.labels[i]; !l.settled && l.width > 0 && (from < 0 || f.better(l, &f.labels[from])) {
				from = i
			}
		}
		if from < 0 {
			return path{}
		}
		if from == 0 {
			return f.trace()
		}
		f.labels[from].settled = true
		f.extend(from, least, openOnly)
	}
}

func (f *flow) extend(from int, least float64, openOnly bool) {
	here := &f.labels[from]
	for to := range f.labels {
		there := &f.labels[to]
		crosses := f.place[from] != f.place[to]
		switch {
		case there.settled, to != 0 && here.hops+1 >= MaxHops:
			continue
		case f.order == widestFirst && there.width*there.merit >= here.width*here.merit*hopMerit:
			continue
		case crosses && (f.place[from] == 0 || openOnly && *f.lanes.at(f.place[from], f.place[to]) == 0):
			continue
		}
		l := *here
		if l.width = min(l.width, f.width(from, to)); l.width <= least {
			continue
		}
		l.settled, l.previous, l.hops, l.merit = false, from, l.hops+1, l.merit*hopMerit
		if crosses {
			l.nodesHere, l.price, l.merit = 0, l.price+f.toll(from), l.merit*crossingMerit
			if f.loads[from].up > 0 {
				l.merit *= sharedMerit
			}
			if f.loads[to].down > 0 {
				l.merit *= sharedMerit
			}
		}
		if f.admit(&l, to) && f.better(&l, there) {
			*there = l
		}
	}
}

// toll is what leaving a member's site adds to a label's price.
func (f *flow) toll(from int) float64 {
	if f.order == cheapestFirst {
		return f.sites[f.members[from].site].Egress / f.factor
	}
	return 1
}

// admit counts a member into a path, and reports whether the limits on nodes allow it.
func (f *flow) admit(l *label, member int) bool {
	if f.loads[member].used {
		return true
	}
	l.nodes, l.nodesHere = l.nodes+1, l.nodesHere+1
	// Among equals, the idlest host is taken.
	l.merit *= 0.98 + 0.02*f.members[member].idle()
	limits := &f.request.Limits
	return (limits.Nodes == 0 || f.nodes+l.nodes <= limits.Nodes) &&
		(limits.NodesPerSite == 0 || f.nodesAt[f.place[member]]+l.nodesHere <= limits.NodesPerSite)
}

func (f *flow) trace() path {
	p := path{reader: f.labels[0].reader, width: f.labels[0].width}
	for m := 0; m >= 0; m = f.labels[m].previous {
		p.members = append(p.members, m)
	}
	slices.Reverse(p.members)
	return p
}

// opens reports whether a path crosses between two sites where no route does yet.
func (f *flow) opens(p path) bool {
	for i, to := range p.members[1:] {
		if a, b := f.place[p.members[i]], f.place[to]; a != b && *f.lanes.at(a, b) == 0 {
			return true
		}
	}
	return false
}

func (f *flow) gainPerNode(p path) float64 {
	nodes := 0
	for _, m := range p.members {
		if !f.loads[m].used {
			nodes++
		}
	}
	return p.width / float64(max(nodes, 1))
}

func (f *flow) take(p path) {
	f.read[p.reader] += p.width
	f.written += p.width
	f.loads[p.members[0]].compressed += p.width
	wire := p.width / f.factor
	for i, to := range p.members[1:] {
		from := p.members[i]
		a, b := f.place[from], f.place[to]
		f.use(from)
		capacity := f.capacity(from, to)
		*f.spare.at(from, to) = capacity - wire
		f.loads[from].out += wire
		f.loads[to].in += wire
		if a != b {
			f.loads[from].up += wire
			f.loads[to].down += wire
			*f.sent.at(from, b) += wire
			*f.taken.at(to, a) += wire
			*f.trunk.at(a, b) += wire
			if !*f.open.at(from, to) {
				// What a link loses to its neighbours is not left for another of its hosts' links.
				lost := f.links.at(f.index[from], f.index[to]).rate - capacity
				*f.sent.at(from, b) += lost
				*f.taken.at(to, a) += lost
				*f.lanes.at(a, b)++
			}
		}
		*f.open.at(from, to) = true
	}
}
