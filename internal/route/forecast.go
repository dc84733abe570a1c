package route

import (
	"errors"
	"slices"

	"github.com/gems-archive/gems/internal/mesh"
)

// Shipment is blobs that have the same sources and targets. Its Request is for a typical one.
type Shipment struct {
	Request
	Targets []mesh.StoreID
	Bytes   int64
	// Bandwidth is a cap that all copies share.
	Bandwidth float64
}

// Forecast is what to expect of some shipments that run together.
type Forecast struct {
	Seconds, Money float64
	// Egress is the part of the money that does not depend on the time.
	Egress float64
	// Reserve is how far one blob's Worst is above its Money, which a budget must also have room for.
	Reserve             float64
	Nodes               int
	Compressed, Guessed bool
	Legs                []Leg
}

// Leg is one route, and the bytes before compression that it should carry.
type Leg struct {
	mesh.Route
	Host   mesh.Name
	Target mesh.StoreID
	Bytes  float64
}

// resource is something that plans may share: a link, a limit or a disk.
type resource struct {
	kind     string
	from, to string
}

// ledger adds up the seconds for which each resource is busy.
type ledger struct {
	Forecast
	busy map[resource]float64
	// needs and rents are by target: what its plans use, and their hosts' money for a second.
	needs map[mesh.StoreID][]resource
	rents map[mesh.StoreID]map[mesh.Name]float64
	// tail is from when the last blob has crossed its first link until it is on all its targets.
	tail float64
}

// WriteSeconds is how long a host takes to write some bytes to a store that it reaches.
func (p *Planner) WriteSeconds(host mesh.Name, id mesh.StoreID, bytes int64) float64 {
	return float64(bytes) / p.stores[id].accessOf(p.named[host]).write.rate
}

// Predict plans every shipment, with fallback for the targets that p has no route
// to. Blobs follow each other closely, so the busiest resource sets the time.
func (p *Planner) Predict(shipments []Shipment, fallback *Planner) (Forecast, error) {
	l := ledger{busy: map[resource]float64{}, needs: map[mesh.StoreID][]resource{}, rents: map[mesh.StoreID]map[mesh.Name]float64{}}
	for _, s := range shipments {
		steps, err := p.Spread(s.Request, s.Targets)
		l.enter(p, s, steps)
		if errors.Is(err, ErrNoRoute) {
			for _, step := range steps {
				s.Sources = append(slices.Clip(s.Sources), step.Target)
			}
			s.Sites = nil
			steps, err = fallback.Spread(s.Request, slices.DeleteFunc(slices.Clone(s.Targets), func(id mesh.StoreID) bool { return slices.Contains(s.Sources, id) }))
			l.enter(fallback, s, steps)
		}
		if err != nil {
			return Forecast{}, err
		}
	}
	return l.close(), nil
}

func (l *ledger) enter(p *Planner, s Shipment, steps []Plan) {
	bytes, forwarding := float64(s.Bytes), 0.0
	for i, plan := range steps {
		occupy := func(kind, from, to string, seconds float64) {
			r := resource{kind, from, to}
			if l.busy[r] += seconds; !slices.Contains(l.needs[plan.Target], r) {
				l.needs[plan.Target] = append(l.needs[plan.Target], r)
			}
		}
		occupy("plan", "", string(plan.Target), bytes/plan.Rate)
		occupy("queue", "", "", bytes/limit(s.Bandwidth))
		for _, r := range plan.Routes {
			leg := Leg{r, plan.Host, plan.Target, bytes * r.Rate / plan.Rate}
			p.occupy(leg, plan.factorOn(r), occupy)
			l.addLeg(leg)
		}
		if l.rents[plan.Target] == nil {
			l.rents[plan.Target] = map[mesh.Name]float64{}
		}
		for _, host := range plan.Hosts() {
			l.rents[plan.Target][host] = p.Rent(host)
		}
		if i > 0 && slices.ContainsFunc(plan.Routes, func(r mesh.Route) bool { return slices.Contains(s.Targets, r.Source) }) {
			forwarding += plan.Seconds
		}
		l.tail = max(l.tail, forwarding+min(float64(s.Size)/guessedDisk, p.WriteSeconds(plan.Host, plan.Target, s.Size)))
		l.Egress, l.Reserve = l.Egress+bytes*p.egressOf(plan), max(l.Reserve, plan.Worst-plan.Money)
		l.Compressed, l.Guessed = l.Compressed || plan.Compressed(), l.Guessed || plan.Guessed
	}
}

func (l *ledger) addLeg(leg Leg) {
	if i := slices.IndexFunc(l.Legs, func(other Leg) bool {
		return other.Source == leg.Source && other.Target == leg.Target && other.Host == leg.Host && slices.Equal(other.Hops, leg.Hops)
	}); i >= 0 {
		l.Legs[i].Bytes += leg.Bytes
	} else {
		l.Legs = append(l.Legs, leg)
	}
}

// occupy reports how long a leg keeps each of its resources busy.
func (p *Planner) occupy(leg Leg, factor float64, busy func(kind, from, to string, seconds float64)) {
	hosts := append(slices.Clip(leg.Hops), leg.Host)
	busy("read", string(leg.Source), string(hosts[0]), leg.Bytes/p.stores[leg.Source].accessOf(p.named[hosts[0]]).read.rate)
	wire := leg.Bytes / factor
	for i, name := range hosts[1:] {
		from, to := p.named[hosts[i]], p.named[name]
		a, b := &p.hosts[from], &p.hosts[to]
		busy("link", string(a.Name), string(b.Name), wire/p.links.at(from, to).rate)
		busy("cap", string(a.Name), "", wire/a.Bandwidth)
		busy("cap", "", string(b.Name), wire/b.Bandwidth)
		if a.site != b.site {
			busy("uplink", string(a.Name), "", wire/a.Uplink)
			busy("downlink", "", string(b.Name), wire/b.Downlink)
			busy("trunk", a.Site, b.Site, wire / *p.trunks.at(a.site, b.site))
		}
	}
}

// close charges a host for as long as the targets that it serves take, one after another, or all of them together.
func (l *ledger) close() Forecast {
	for _, seconds := range l.busy {
		l.Seconds = max(l.Seconds, seconds+l.tail)
	}
	type hire struct{ seconds, rent float64 }
	hired := map[mesh.Name]hire{}
	for target, needs := range l.needs {
		longest := 0.0
		for _, r := range needs {
			longest = max(longest, l.busy[r])
		}
		for host, rent := range l.rents[target] {
			hired[host] = hire{min(l.Seconds, hired[host].seconds+longest+l.tail), rent}
		}
	}
	l.Money, l.Nodes = l.Egress, len(hired)
	for _, h := range hired {
		l.Money += h.seconds * h.rent
	}
	return l.Forecast
}
