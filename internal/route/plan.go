package route

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gems-archive/gems/internal/mesh"
)

var (
	// ErrNoRoute: no hosts that may carry the blob join a source to the target.
	ErrNoRoute = errors.New("no route joins the stores")
	// ErrTooDear: even the cheapest plan may cost more than the ceiling.
	ErrTooDear = errors.New("every route costs more than is left of the budget")
)

const (
	// MaxRoutes leaves a route a piece or two of a full blob.
	MaxRoutes = 12
	// MaxHops bounds len(mesh.Route.Hops).
	MaxHops = 5
	// rounding is the relative difference below which two times or sums of money are equal.
	rounding = 1e-9
)

// Request is one blob to bring to one store.
type Request struct {
	Size    int64
	Sources []mesh.StoreID
	// Fresh are those sources that have just received the blob. They forward it,
	// which leaves the links of the others to the blobs that only they hold.
	Fresh  []mesh.StoreID
	Target mesh.StoreID
	// Sites are those whose hosts may carry the blob. Nil allows all.
	Sites []string
	// Avoid lists hosts that have failed it.
	Avoid []mesh.Name
	// Squeeze is a sample of the data. Without one, nothing is compressed.
	Squeeze mesh.Squeeze
	// Readers is how many stores or programs at the target's site want the blob about now.
	Readers int
	// Tradeoff goes from 0, the cheapest plan, to 1, the fastest.
	Tradeoff float64
	// Ceiling, if not nil, bounds the plan's Worst.
	Ceiling *float64
	Limits
}

// Limits switch parts of the planner off. The zero value switches off nothing.
type Limits struct {
	// Nodes bounds the hosts of a plan, and NodesPerSite those that it has at one site.
	Nodes, NodesPerSite int
	Routes              int
	// NoRelays keeps routes out of third sites.
	NoRelays   bool
	NoCompress bool
	// Way is used within a site wherever it is possible.
	Way Way
}

// Plan is a job's host and routes, and what to expect of them.
type Plan struct {
	Host   mesh.Name
	Target mesh.StoreID
	Routes []mesh.Route
	// Way is empty unless the blob stays within a site.
	Way Way
	// Rate counts bytes before compression, and Factor is how many of them make one on a compressed route.
	Rate, Factor float64
	// Seconds and Money are for the blob with the links to itself.
	Seconds, Money float64
	// Worst is the money if the dearest route is left to carry all that it may, and nothing shrinks.
	Worst float64
	// Nodes counts the hosts.
	Nodes int
	// Guessed says that the time rests on a link that has not been measured.
	Guessed bool
}

// Compressed reports whether any route compresses.
func (plan Plan) Compressed() bool {
	return slices.ContainsFunc(plan.Routes, func(r mesh.Route) bool { return r.Compress })
}

// Plan returns the fastest plan that costs no more than the trade-off's share of
// the way from the cheapest plan's money to the fastest's. With ErrTooDear it
// returns the plan whose Worst is least.
func (p *Planner) Plan(r Request) (Plan, error) {
	r.Size = max(r.Size, 1)
	plans := p.candidates(r)
	if len(plans) == 0 {
		return Plan{}, ErrNoRoute
	}
	front := frontier(plans, Plan.terms)
	cheapest, fastest := front[0].Money, front[len(front)-1].Money
	allowed := cheapest + min(1, max(0, r.Tradeoff))*(fastest-cheapest)
	ceiling := unlimited
	if r.Ceiling != nil {
		ceiling = *r.Ceiling
	}
	var within []Plan
	for _, c := range plans {
		if !exceeds(c.Money, allowed) && !exceeds(c.Worst, ceiling) {
			within = append(within, c)
		} else if rationed, possible := p.ration(r, c, allowed, ceiling); possible {
			within = append(within, rationed)
		}
	}
	if front = frontier(within, Plan.terms); len(front) > 0 {
		return front[len(front)-1], nil
	}
	// The cheapest plans hope for a saving that the ceiling cannot count on.
	safest := slices.MinFunc(plans, func(a, b Plan) int { return cmp.Compare(a.Worst, b.Worst) })
	if exceeds(safest.Worst, ceiling) {
		return safest, ErrTooDear
	}
	return safest, nil
}

func exceeds(a, b float64) bool { return a > b*(1+rounding) }

func (plan Plan) terms() (money, seconds float64) { return plan.Money, plan.Seconds }

// frontier returns the options that no other beats in both money and time, cheapest first.
func frontier[T any](options []T, terms func(T) (money, seconds float64)) []T {
	slices.SortStableFunc(options, func(a, b T) int {
		ours, _ := terms(a)
		theirs, _ := terms(b)
		return cmp.Compare(ours, theirs)
	})
	var front []T
	for _, option := range options {
		if len(front) > 0 {
			money, seconds := terms(option)
			lastMoney, lastSeconds := terms(front[len(front)-1])
			if !exceeds(lastSeconds, seconds) {
				continue
			}
			if !exceeds(money, lastMoney) {
				front = front[:len(front)-1]
			}
		}
		front = append(front, option)
	}
	return front
}

// candidates keeps a blob within the target's site if it can, and otherwise has
// receivers forward it unless that is both much slower and no cheaper.
func (p *Planner) candidates(r Request) []Plan {
	target := p.stores[r.Target]
	if target == nil {
		return nil
	}
	var sources, fresh []*store
	for _, id := range r.Sources {
		if s := p.stores[id]; s != nil && s != target && !slices.Contains(sources, s) {
			sources = append(sources, s)
			if slices.Contains(r.Fresh, id) {
				fresh = append(fresh, s)
			}
		}
	}
	local := p.share(r, sources, target)
	if slices.ContainsFunc(local, func(c Plan) bool { return p.egressOf(c) == 0 }) {
		return local
	}
	all := append(local, p.across(r, sources, target)...)
	if len(fresh) == 0 || len(fresh) == len(sources) {
		return all
	}
	forwarded := p.across(p.sparing(r, sources, append(slices.Clip(fresh), target)), fresh, target)
	if len(forwarded) == 0 {
		return all
	}
	// The old sources also feed the receivers, so using them for this too about halves their worth.
	ours, theirs := frontier(forwarded, Plan.terms), frontier(all, Plan.terms)
	if ours[len(ours)-1].Rate < 0.45*theirs[len(theirs)-1].Rate {
		return append(forwarded, all...)
	}
	return append(forwarded, slices.DeleteFunc(all, func(c Plan) bool { return !exceeds(ours[0].Money, c.Money) })...)
}

// sparing keeps relays out of the sources' sites, but for those that have one of the busy stores too.
func (p *Planner) sparing(r Request, sources, busy []*store) Request {
	r.Avoid = slices.Clone(r.Avoid)
	for i := range p.hosts {
		here := func(s *store) bool { return s.site == p.hosts[i].site || s.accessOf(i) != nil }
		if slices.ContainsFunc(sources, here) && !slices.ContainsFunc(busy, here) {
			r.Avoid = append(r.Avoid, p.hosts[i].Name)
		}
	}
	return r
}

// across plans for each host that could write the target, and again compressed if that may pay.
func (p *Planner) across(r Request, sources []*store, target *store) []Plan {
	var plans []Plan
	for _, writer := range p.writers(r, sources, target) {
		g := p.newGraph(r, sources, target, writer)
		plain := g.plans(1)
		plans = append(plans, plain...)
		if !r.NoCompress && slices.ContainsFunc(plain, func(c Plan) bool { return p.compressionMayPay(r.Squeeze, c) }) {
			plans = append(plans, g.plans(Factor(r.Squeeze))...)
		}
	}
	return plans
}

// writers returns the few hosts that are best placed to be the job's.
func (p *Planner) writers(r Request, sources []*store, target *store) []access {
	const tried = 3
	var usable []access
	for _, a := range target.access {
		if p.mayCarry(r, a.host) {
			usable = append(usable, a)
		}
	}
	merit := func(a access) float64 {
		merit := a.write.rate * p.hosts[a.host].idle()
		if slices.ContainsFunc(sources, func(s *store) bool { return s.accessOf(a.host) != nil }) {
			merit *= 2
		}
		return merit
	}
	slices.SortStableFunc(usable, func(a, b access) int { return cmp.Compare(merit(b), merit(a)) })
	return usable[:min(len(usable), tried)]
}

func (p *Planner) mayCarry(r Request, host int) bool {
	h := &p.hosts[host]
	return (r.Sites == nil || slices.Contains(r.Sites, h.Site)) && !slices.Contains(r.Avoid, h.Name)
}

// idle is never zero, since a busy host still gets a share of its processors.
func (h *host) idle() float64 { return 1 - min(1, max(0, h.Load))/2 }

func (s *store) accessOf(host int) *access {
	if i := slices.IndexFunc(s.access, func(a access) bool { return a.host == host }); i >= 0 {
		return &s.access[i]
	}
	return nil
}

func pieces(size int64) int { return int((size + mesh.PieceSize - 1) / mesh.PieceSize) }

// maxRoutes allows a blob of one piece a second route, to fall back on.
func (r Request) maxRoutes() int {
	return min(cmp.Or(r.Routes, MaxRoutes), MaxRoutes, max(2, pieces(r.Size)))
}
