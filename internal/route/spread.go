package route

import (
	"cmp"
	"slices"

	"github.com/gems-archive/gems/internal/mesh"
)

// Spread plans one blob for several targets, in the order in which to run them.
// Each step serves the target that is cheapest, and then quickest, to reach from
// all that hold the blob by then, so a dear or narrow link is crossed once.
// r.Target is ignored. With an error, it returns the steps that are possible.
func (p *Planner) Spread(r Request, targets []mesh.StoreID) ([]Plan, error) {
	r.Sources, r.Fresh, targets = slices.Clone(r.Sources), slices.Clone(r.Fresh), slices.Clone(targets)
	var steps []Plan
	for len(targets) > 0 {
		var options []Plan
		var failure error
		for _, r.Target = range targets {
			if plan, err := p.Plan(r); err == nil {
				options = append(options, plan)
			} else {
				failure = err
			}
		}
		if len(options) == 0 {
			return steps, failure
		}
		next := slices.MinFunc(options, func(a, b Plan) int {
			if exceeds(a.Money, b.Money) || exceeds(b.Money, a.Money) {
				return cmp.Compare(a.Money, b.Money)
			}
			return cmp.Compare(a.Seconds, b.Seconds)
		})
		steps = append(steps, next)
		r.Sources, r.Fresh = append(r.Sources, next.Target), append(r.Fresh, next.Target)
		targets = slices.DeleteFunc(targets, func(id mesh.StoreID) bool { return id == next.Target })
	}
	return steps, nil
}
