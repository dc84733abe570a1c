package sim

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/policies"
)

// wave is a failure of the scenario, as it unfolds.
type wave struct {
	config.Failure
	victims policies.Set
	struck  int
	// next is when it strikes, and returns when its outage ends. Either may be zero.
	next, returns time.Time
	// after is how many bytes will have been sent when it strikes, or infinite.
	after float64
}

// plan chooses every wave's stores before the run, so that they are the same under each order.
func (r *run) plan() error {
	r.dead = r.named(r.Away)
	r.down, r.waves = r.dead, make([]wave, len(r.Failures))
	living := r.layout.Known.Without(r.dead)
	for i, f := range r.Failures {
		among, err := f.Among(r.Stores)
		if err != nil {
			return err
		}
		w, count := wave{Failure: f, after: math.Inf(1)}, f.Count
		if f.Share > 0 {
			count = max(int(math.Round(f.Share*float64(among.Len()))), 1)
		}
		if among = among.Intersect(living); f.Count > among.Len() {
			return f.Fault("it strikes %d stores, but only %d are left; lower count, or give it as a percentage", count, among.Len())
		}
		for _, id := range r.shuffled(among) {
			if count == 0 || w.victims.Len() < count {
				w.victims.Add(id)
			}
		}
		if f.Kind == config.Death {
			living = living.Without(w.victims)
		}
		if f.AfterCopying == 0 {
			w.next = r.epoch.Add(f.At)
		}
		r.waves[i] = w
		r.result.Waves = append(r.result.Waves, Wave{Kind: f.Kind, Stores: r.layout.Names(w.victims)})
	}
	r.result.LostByWave = make([]int64, len(r.waves))
	r.recount()
	r.arm(0)
	return nil
}

// arm starts counting bytes for a wave, if it waits for a share of them.
func (r *run) arm(i int) {
	if i < len(r.waves) && r.waves[i].AfterCopying > 0 {
		r.waves[i].after = r.sent + r.waves[i].AfterCopying*float64(r.tally.MissingBytes)
	}
}

// strike lets the failures that are due happen, and the outages end that are over.
func (r *run) strike(ctx context.Context) error {
	strikes := func(w wave) bool { return r.due(w.next) || r.sent >= w.after }
	if r.down == r.probed && !slices.ContainsFunc(r.waves, func(w wave) bool { return strikes(w) || r.due(w.returns) }) {
		return nil
	}
	if err := r.sample(ctx); err != nil {
		return err
	}
	for i := range r.waves {
		if r.due(r.waves[i].returns) {
			r.waves[i].returns = time.Time{}
			r.settleDown()
		}
		if strikes(r.waves[i]) {
			r.hit(i)
		}
	}
	returned := r.probed.Without(r.down)
	r.probed, r.news = r.down, true
	if _, _, err := r.archive.Fleet.Probe(ctx, fleet.Thorough); err != nil {
		return err
	}
	if err := r.audit(ctx, returned, time.Time{}); err != nil {
		return err
	}
	return r.sample(ctx)
}

func (r *run) hit(i int) {
	w, before := &r.waves[i], r.tally
	switch w.Kind {
	case config.Death:
		r.dead = r.dead.Union(w.victims)
	case config.Outage:
		w.returns = r.now.Add(w.Lasts)
	case config.Rot:
		r.rot(w)
	}
	r.settleDown()
	r.result.LostByWave[i] += r.tally.IrreplaceableLost - before.IrreplaceableLost
	r.result.Waves[i].DerivableLost += r.tally.DerivableLost - before.DerivableLost
	w.next, w.after, r.lastStrike = time.Time{}, math.Inf(1), r.now
	if w.struck++; w.struck < w.Times {
		w.next = r.now.Add(w.Every)
	}
	if w.struck == 1 {
		r.result.Waves[i].AtSeconds = new(r.elapsed())
		r.arm(i + 1)
	}
}

// settleDown works out which stores are down, as outages may overlap.
func (r *run) settleDown() {
	r.down = r.dead
	for _, w := range r.waves {
		if !w.returns.IsZero() {
			r.down = r.down.Union(w.victims)
		}
	}
	r.recount()
}

// rot draws for every object, held there or not, so that each order meets the same luck.
func (r *run) rot(w *wave) {
	for id := range w.victims.All() {
		for _, o := range r.objects {
			if r.random.Float64() < w.Damage && o.files > 0 {
				o.rotten = o.rotten.Union(o.present.Intersect(policies.Only(id)))
			}
		}
	}
	r.rotting = r.rotting.Union(w.victims)
}

func (r *run) allStruck() bool {
	return !slices.ContainsFunc(r.waves, func(w wave) bool { return w.struck < w.Times })
}

// nextFailure is when a store next fails or returns, or zero if none does by the clock.
func (r *run) nextFailure() (next time.Time) {
	for _, w := range r.waves {
		next = r.soonest(next, w.next, w.returns)
	}
	return next
}

// bytesToFailure is how many more bytes may be sent before a wave strikes.
func (r *run) bytesToFailure() float64 {
	bytes := math.Inf(1)
	for _, w := range r.waves {
		bytes = min(bytes, w.after-r.sent)
	}
	return bytes
}

// hurry makes a wave due that waits for bytes which will never be sent, and reports whether there is one.
func (r *run) hurry() bool {
	i := slices.IndexFunc(r.waves, func(w wave) bool { return !math.IsInf(w.after, 1) })
	if i >= 0 {
		r.waves[i].after = r.sent
	}
	return i >= 0
}
