package route

import (
	"slices"

	"github.com/gems-archive/gems/internal/mesh"
)

// readPrice is per GB that a host at some site reads from a store.
func (p *Planner) readPrice(s *store, site int) float64 { return s.Egress + p.leaving(s.site, site) }

func (p *Planner) leaving(from, to int) float64 {
	if from == to {
		return 0
	}
	return p.sites[from].Egress
}

// prices are per byte on a route: as it is read and written, and as it crosses the wire.
func (p *Planner) prices(plan Plan, r mesh.Route) (plain, wire float64) {
	if !p.priced {
		return 0, 0
	}
	siteOf := func(name mesh.Name) int { return p.hosts[p.named[name]].site }
	at := siteOf(plan.Host)
	plain = p.leaving(at, p.stores[plan.Target].site)
	for _, hop := range slices.Backward(r.Hops) {
		wire += p.leaving(siteOf(hop), at)
		at = siteOf(hop)
	}
	return (plain + p.readPrice(p.stores[r.Source], at)) / gigabyte, wire / gigabyte
}

func (plan Plan) factorOn(r mesh.Route) float64 {
	if r.Compress {
		return plan.Factor
	}
	return 1
}

// egressOf is the money for one byte, shared among the routes by their rates.
func (p *Planner) egressOf(plan Plan) (money float64) {
	for _, r := range plan.Routes {
		plain, wire := p.prices(plan, r)
		money += r.Rate / plan.Rate * (plain + wire/plan.factorOn(r))
	}
	return money
}

// Hosts lists the job's host, and then every other on its routes.
func (plan Plan) Hosts() []mesh.Name {
	hosts := []mesh.Name{plan.Host}
	for _, r := range plan.Routes {
		for _, hop := range r.Hops {
			if !slices.Contains(hosts, hop) {
				hosts = append(hosts, hop)
			}
		}
	}
	return hosts
}

// Rent is the money for a second of some hosts. The control host runs anyway, and is free.
func (p *Planner) Rent(hosts ...mesh.Name) (money float64) {
	for _, name := range hosts {
		if i, known := p.named[name]; known && name != mesh.Controller {
			money += p.sites[p.hosts[i].site].NodePrice / hour
		}
	}
	return money
}

// Egress is the money for what one of a plan's routes really carried. The plan must be this Planner's.
func (p *Planner) Egress(plan Plan, r mesh.Route, did mesh.RouteOutcome) float64 {
	plain, wire := p.prices(plan, r)
	return plain*float64(did.Bytes) + wire*float64(did.WireBytes)
}

// dearest is the money for one byte, uncompressed, on the dearest route that has no quota.
func (p *Planner) dearest(plan Plan) (money float64) {
	for _, r := range plan.Routes {
		if plain, wire := p.prices(plan, r); r.Quota == 0 {
			money = max(money, plain+wire)
		}
	}
	return money
}

// priceOut fills in what follows from a plan's routes.
func (p *Planner) priceOut(r Request, plan Plan) Plan {
	size, dearest, rationed := float64(r.Size), p.dearest(plan), 0.0
	plan.Rate = 0
	for _, route := range plan.Routes {
		if plan.Rate += route.Rate; route.Quota > 0 {
			plain, wire := p.prices(plan, route)
			rationed += float64(route.Quota) * max(0, plain+wire-dearest)
		}
	}
	hosts := plan.Hosts()
	plan.Nodes, plan.Seconds = len(hosts), size/plan.Rate
	rent := plan.Seconds * p.Rent(hosts...)
	plan.Money, plan.Worst = rent+size*p.egressOf(plan), rent+size*dearest+rationed
	return plan
}
