package route

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gems-archive/gems/internal/mesh"
)

func forSeeds(t *testing.T, seeds uint64, check func(rng *rand.Rand)) {
	for seed := range seeds {
		if check(rand.New(rand.NewPCG(seed, 7))); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestPlansComeNearTheMaximumFlow(t *testing.T) {
	forSeeds(t, 2000, func(rng *rand.Rand) {
		l := randomLayout(rng, 2+rng.IntN(6), 1)
		plan, most := l.plan(t, request("b0", "a0")), l.maxFlow("a0", "b0")
		if plan.Rate < 0.9*most {
			t.Errorf("%s gives %.0f%% of the maximum flow", paths(plan), 100*plan.Rate/most)
		}
	})
}

func TestPlansFitTheirLinksSitesAndLimits(t *testing.T) {
	forSeeds(t, 1000, func(rng *rand.Rand) {
		l := randomLayout(rng, 2+rng.IntN(6), 4).randomPrices(rng)
		r := request("b0", "a0", l.Stores[rng.IntN(len(l.Stores))].ID)
		r.Tradeoff, r.Sites, r.Avoid = rng.Float64(), []string{"a", "b", "d", "f"}, []mesh.Name{"a1"}
		r.Limits = Limits{Nodes: 2 + rng.IntN(12), NodesPerSite: 2 + rng.IntN(3), Routes: 1 + rng.IntN(12)}
		plan := l.plan(t, r)
		carried, perSite := map[[2]mesh.Name]float64{}, map[string]int{}
		for _, route := range plan.Routes {
			hops := append(slices.Clone(route.Hops), plan.Host)
			for i, to := range hops[1:] {
				carried[[2]mesh.Name{hops[i], to}] += route.Rate
			}
			if string(hops[0]) != string(route.Source) || len(route.Hops) > MaxHops || len(slices.Compact(slices.Sorted(slices.Values(hops)))) != len(hops) {
				t.Errorf("the route %v from %s is malformed", hops, route.Source)
			}
		}
		for _, link := range l.Links {
			if rate := carried[[2]mesh.Name{link.From, link.To}]; exceeds(rate, link.Rate.Mean) {
				t.Errorf("%s>%s carries %g of %g", link.From, link.To, rate, link.Rate.Mean)
			}
		}
		for _, host := range plan.Hosts() {
			site := string(host[:1])
			if perSite[site]++; !slices.Contains(r.Sites, site) || host == "a1" || perSite[site] > r.NodesPerSite {
				t.Errorf("%s must not use %s", paths(plan), host)
			}
		}
		if plan.Nodes > r.Nodes || len(plan.Routes) > r.Routes {
			t.Errorf("%s is beyond %+v", paths(plan), r.Limits)
		}
		if r.Sources = r.Sources[:1]; exceeds(l.plan(t, r).Rate, l.maxFlow("a0", "b0")) {
			t.Error("the plan is faster than the maximum flow")
		}
	})
}

func TestAHigherTradeoffIsNeverCheaperOrSlower(t *testing.T) {
	forSeeds(t, 200, func(rng *rand.Rand) {
		l := randomLayout(rng, 3+rng.IntN(4), 3).randomPrices(rng)
		r := request("b0", "a0", "c0")
		r.Squeeze = mesh.Squeeze{Bytes: 1e6, CompressedBytes: 1e5 + rng.Int64N(9e5), Seconds: rng.Float64() / 10}
		fastest := l.plan(t, r)
		r.Tradeoff = 0
		cheapest := l.plan(t, r)
		for before, step := cheapest, 1; step <= 10; step++ {
			r.Tradeoff = float64(step) / 10
			plan := l.plan(t, r)
			if exceeds(before.Money, plan.Money) || exceeds(plan.Seconds, before.Seconds) || exceeds(plan.Money, cheapest.Money+r.Tradeoff*(fastest.Money-cheapest.Money)) {
				t.Errorf("at %g: %g in %g s, after %g in %g s", r.Tradeoff, plan.Money, plan.Seconds, before.Money, before.Seconds)
			}
			before = plan
		}
	})
}

func TestACeilingHoldsWhicheverRouteCarriesTheBlob(t *testing.T) {
	forSeeds(t, 300, func(rng *rand.Rand) {
		l := randomLayout(rng, 3+rng.IntN(4), 3).randomPrices(rng)
		p, r := New(l.Map), request("b0", "a0", "c0")
		r.Ceiling = new(l.plan(t, r).Worst * rng.Float64())
		plan, err := p.Plan(r)
		if errors.Is(err, ErrTooDear) {
			if plan.Worst <= *r.Ceiling {
				t.Errorf("refused %g under a ceiling of %g", plan.Worst, *r.Ceiling)
			}
			r.Ceiling = new(plan.Worst)
			plan = l.plan(t, r)
		}
		for _, route := range plan.Routes {
			for _, last := range []int64{0, plan.Routes[len(plan.Routes)-1].Quota} {
				money := plan.Seconds*p.Rent(plan.Hosts()...) + p.Egress(plan, route, mesh.RouteOutcome{Bytes: r.Size - last, WireBytes: r.Size - last}) +
					p.Egress(plan, plan.Routes[len(plan.Routes)-1], mesh.RouteOutcome{Bytes: last, WireBytes: last})
				if route.Quota == 0 && exceeds(money, *r.Ceiling) {
					t.Errorf("%v costs %g, above %g", route.Hops, money, *r.Ceiling)
				}
			}
		}
	})
}

func TestWithoutPricesTheCheapestPlanIsTheFastest(t *testing.T) {
	forSeeds(t, 200, func(rng *rand.Rand) {
		l, r := randomLayout(rng, 2+rng.IntN(5), 3), request("b0", "a0")
		fastest := l.plan(t, r)
		r.Tradeoff = 0
		if cheapest := l.plan(t, r); paths(cheapest) != paths(fastest) || cheapest.Money != 0 {
			t.Errorf("the cheapest is %s, the fastest %s", paths(cheapest), paths(fastest))
		}
	})
}

func BenchmarkHundredHosts(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 1))
	var names []string
	for i := range 100 {
		names = append(names, fmt.Sprintf("%c%d", 'a'+i/10, i%10))
	}
	l := hosts(names...).linked(func(from, to Host) float64 {
		if from.Site == to.Site {
			return 1000 * mb
		}
		return (1 + 49*rng.Float64()) * mb
	})
	b.Run("new", func(b *testing.B) {
		for b.Loop() {
			New(l.Map)
		}
	})
	for _, name := range []string{"free", "priced"} {
		p := New(l.Map)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := p.Plan(request("b0", "a0", "c0")); err != nil {
					b.Fatal(err)
				}
			}
		})
		l.randomPrices(rng)
	}
}
