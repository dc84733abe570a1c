package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
)

func smallGraph(seed uint64, files int, waits bool) *builder {
	b := newBuilder(seed, math.Pow(3, -float64(seed%5)))
	b.tangle(files, 1+int(seed%3))
	for i := range b.Files {
		f := &b.Files[i]
		f.Fixed = b.IntN(15) == 0
		f.ReadCost = float64(b.IntN(3)/2) * b.Float64()
		f.Frees *= int64(min(1, b.IntN(5)))
		if waits && b.IntN(3) > 0 {
			f.MaxWait = 3 * b.spread()
		}
	}
	return b
}

func solution(g *Graph, goal Goal) []bool {
	evicted, _ := Solve(context.Background(), g, goal) // fails only when cancelled
	return evicted
}

func TestSolveMatchesBruteForce(t *testing.T) {
	for seed := range uint64(600) {
		b := smallGraph(seed, 4+int(seed%8), seed%4 >= 2)
		goal := Goal{Free: int64(seed%2) * b.Int64N(1600*int64(len(b.Files)))}
		evicted := solution(&b.Graph, goal)
		got, allowed := price(&b.Graph, evicted)
		want := bruteForce(&b.Graph, goal)
		if !allowed || min(got.freed, goal.Free) != min(want.freed, goal.Free) || !near(got.cost, want.cost) {
			t.Errorf("seed %d, %+v: got %+v (allowed: %v), want %+v", seed, goal, got, allowed, want)
		}
	}
}

// Solve gives small graphs to branch and bound, so local search is checked on its own.
func TestLocalSearchFindsTheOptimum(t *testing.T) {
	for seed := range uint64(150) {
		b := smallGraph(seed, 24, seed%2 == 1)
		s := newSearch(t.Context(), newNetwork(&b.Graph, everyFile))
		all := upTo(len(s.files))
		s.limit = s.allowance()
		s.improve(all)
		got, allowed := price(&b.Graph, s.plan(&b.Graph))
		s.limit = math.MaxInt64
		s.branch(all, 0, 0)
		if want, _ := price(&b.Graph, s.plan(&b.Graph)); !allowed || got.cost > want.cost*1.001 {
			t.Errorf("seed %d: got %v (allowed: %v), want %v", seed, got.cost, allowed, want.cost)
		}
	}
}

func TestLargeGraphs(t *testing.T) {
	for name, shape := range shapes {
		b := newBuilder(1, 0.05)
		shape(b, 64)
		g := &b.Graph
		evicted := solution(g, Goal{})
		solved, _ := price(g, evicted)
		if !slices.Equal(evicted, solution(g, Goal{})) {
			t.Errorf("%s: two runs differ", name)
		}
		for _, strategy := range Strategies()[1:] {
			plan, err := strategy.Plan(t.Context(), g, 1)
			other, allowed := price(g, plan)
			if err != nil || !allowed || other.cost < solved.cost*(1-1e-9) {
				t.Errorf("%s: %s costs %v (allowed: %v, %v), and the solver %v", name, strategy, other.cost, allowed, err, solved.cost)
			}
			if got := Evaluate(g, plan).Cost; !near(got, other.cost) {
				t.Errorf("%s: Evaluate prices %s at %v, want %v", name, strategy, got, other.cost)
			}
		}

		for f := range g.Files {
			g.Files[f].MaxWait = 8
		}
		cheapest, _ := price(g, solution(g, Goal{}))
		most, _ := price(g, solution(g, Goal{Free: math.MaxInt64}))
		goal := Goal{Free: (cheapest.freed + most.freed) / 2}
		if got, allowed := price(g, solution(g, goal)); !allowed || got.freed < goal.Free || got.cost > most.cost*(1+1e-9) {
			t.Errorf("%s: %+v gave %+v (allowed: %v), between %+v and %+v", name, goal, got, allowed, cheapest, most)
		}
	}
}

func TestOutcomeOfADiamond(t *testing.T) {
	g := &Graph{
		ComputePrice: 3600,
		Tasks:        []Task{{8, []int{2, 3}}, {1, []int{0}}, {2, []int{1}}, {4, []int{1}}, {16, []int{4}}},
		Files: []File{
			{Bytes: 5, Keep: 100, Producer: NoProducer}, {Reuse: 1, Producer: 1}, {Reuse: 1, Producer: 2}, {Reuse: 1, Producer: 3},
			{Reuse: 2, ReadCost: 1, Producer: 0}, {Bytes: 7, Keep: 1000, Reuse: 1, Producer: 4, Fixed: true},
		},
	}
	got := Evaluate(g, slices.Repeat([]bool{true}, 6))
	want := Outcome{
		Cost: 1141, StoredBytes: 12, ComputeSeconds: 24, CriticalPath: 13,
		RebuildSeconds: []float64{0, 1, 3, 5, 15, 31}, RebuildCost: []float64{0, 1, 3, 5, 32, 31},
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCoreSets(t *testing.T) {
	b := newBuilder(1, 1)
	shapes["chain"](b, 6)
	b.Files[2].Bytes, b.Tasks[3].Seconds = 0, 1e6
	for strategy, kept := range map[Strategy]int{LeastStorage: 2, MostCompute: 4, MostAncestors: 6} {
		want := slices.Repeat([]bool{true}, 7)
		want[source], want[kept] = false, false
		if got, _ := strategy.Plan(t.Context(), &b.Graph, 1); !slices.Equal(got, want) {
			t.Errorf("%s evicts %v, want %v", strategy, got, want)
		}
	}
	shapes["chain"](b, 100)
	draw := func(strategy Strategy, seed uint64) []bool {
		plan, _ := strategy.Plan(t.Context(), &b.Graph, seed)
		return plan
	}
	for _, strategy := range []Strategy{RandomBalance, RandomConstrained} {
		if plan := draw(strategy, 1); !slices.Equal(plan, draw(strategy, 1)) || slices.Equal(plan, draw(strategy, 2)) {
			t.Errorf("%s does not follow its seed", strategy)
		}
	}
	kept, all := Evaluate(&b.Graph, draw(RandomConstrained, 1)).StoredBytes, Evaluate(&b.Graph, draw(StoreAll, 1)).StoredBytes
	if kept*100 > all*(corePercent+1) || kept*100 < all*(corePercent-1) {
		t.Errorf("random-constrained keeps %d bytes of %d", kept, all)
	}
}

func TestFilesOnACycleStayStored(t *testing.T) {
	b := newBuilder(1, 0)
	shapes["chain"](b, 4)
	if cycle := b.Cycle(); cycle != nil {
		t.Fatalf("a chain has the cycle %v", cycle)
	}
	b.Tasks[1].Inputs = append(b.Tasks[1].Inputs, 3)
	if cycle := b.Cycle(); !slices.Equal(cycle, []int{1, 2}) {
		t.Errorf("the cycle is %v", cycle)
	}
	if evicted := solution(&b.Graph, Goal{Free: math.MaxInt64}); !evicted[1] || evicted[2] && evicted[3] {
		t.Errorf("evicted %v", evicted)
	}
}

func TestSolveStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for name, shape := range shapes {
		b := newBuilder(1, 0.05)
		shape(b, 100)
		if _, err := Solve(ctx, &b.Graph, Goal{Free: 1 << 40}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func BenchmarkSolve(bench *testing.B) {
	for name, shape := range shapes {
		for _, reuse := range []float64{0, 1e-5, 0.05} {
			for _, free := range []int64{0, 160_000_000} {
				bench.Run(fmt.Sprintf("%s/reuse=%v/free=%d", name, reuse, free), func(bench *testing.B) {
					b := newBuilder(1, reuse)
					shape(b, 100_000)
					for bench.Loop() {
						bench.ReportMetric(Evaluate(&b.Graph, solution(&b.Graph, Goal{Free: free})).Cost, "cost")
					}
				})
			}
		}
	}
}

// With little work to spare, the plan is dearer but still frees enough.
func TestFreeIsMetWhenWorkRunsOut(t *testing.T) {
	b := newBuilder(1, 0.05)
	shapes["mesh"](b, 900)
	s := newSearch(t.Context(), newNetwork(&b.Graph, everyFile))
	all := upTo(len(s.files))
	var possible int64
	for _, f := range s.files {
		possible += f.frees
	}
	s.premium = 1e9
	s.evictInOrder(all, s.periodThatKeeps(possible/10), true)
	got, _ := price(&b.Graph, s.plan(&b.Graph))
	storeAll, _ := price(&b.Graph, make([]bool, len(b.Files)))
	if s.premium = 0; got.freed < possible-possible/10 || got.freed == possible || !near(storeAll.cost+s.total(all), got.cost) {
		t.Errorf("got %+v of %d bytes, and the search reckons %v", got, possible, storeAll.cost+s.total(all))
	}
}
