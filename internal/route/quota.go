package route

import (
	"math"
	"slices"
)

// quotaStep is the unit of a quota. Less than one is not worth a route.
const quotaStep = 64 << 10

// ration gives a plan's last route as much of the blob as the plan's Money and
// Worst can bear within two limits. That fills the gap between a plan and the one before it.
func (p *Planner) ration(r Request, plan Plan, allowed, ceiling float64) (_ Plan, possible bool) {
	n := len(plan.Routes) - 1
	if n == 0 || plan.Way != "" {
		return Plan{}, false
	}
	size, last, rent := float64(r.Size), plan.Routes[n], p.Rent(plan.Hosts()...)
	others := Plan{Host: plan.Host, Target: plan.Target, Routes: plan.Routes[:n], Factor: plan.Factor, Rate: plan.Rate - last.Rate}
	plain, wire := p.prices(plan, last)
	// Each byte that the last route takes from the others changes both sums by a fixed amount.
	byOthers, atWorst := p.egressOf(others)+rent/others.Rate, p.dearest(others)+rent/others.Rate
	most := func(limit, theirs, ours float64) float64 {
		if ours <= theirs {
			return unlimited
		}
		return (limit - size*theirs) / (ours - theirs)
	}
	quota := min(size*last.Rate/plan.Rate, most(allowed, byOthers, plain+wire/plan.factorOn(last)), most(ceiling, atWorst, max(plain+wire, p.dearest(others))))
	if quota = math.Floor(quota/quotaStep) * quotaStep; quota < leastGain*size {
		return Plan{}, false
	}
	last.Quota, last.Rate = int64(quota), others.Rate*quota/(size-quota)
	plan.Routes = append(slices.Clone(others.Routes), last)
	plan = p.priceOut(r, plan)
	return plan, !exceeds(plan.Money, allowed) && !exceeds(plan.Worst, ceiling)
}
