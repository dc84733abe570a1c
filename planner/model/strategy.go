package model

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// Strategy is a way to choose a plan. All but Solver are baselines, which know
// nothing of MaxWait or of a Goal.
type Strategy string

// The strategies.
const (
	Solver    Strategy = "solver"
	StoreAll  Strategy = "store-all"
	StoreNone Strategy = "store-none"
	// SingleNode evicts a file if its own task is cheaper than keeping it.
	SingleNode Strategy = "single-node"
	// MultiNode, in dependency order, evicts a file if its whole rebuild is cheaper.
	MultiNode Strategy = "multi-node"

	// The rest choose a core set to keep, besides the files that cannot be evicted.

	// RandomBalance keeps the cheapest of some random sets.
	RandomBalance Strategy = "random-balance"
	// RandomConstrained draws files, those with long tasks first, up to a share of the bytes.
	RandomConstrained Strategy = "random-constrained"
	// MostAncestors keeps the files that most tasks lead to.
	MostAncestors Strategy = "most-ancestors"
	// LeastStorage keeps the smallest files.
	LeastStorage Strategy = "least-storage"
	// MostCompute keeps the files whose own tasks take longest.
	MostCompute Strategy = "most-compute"
)

const (
	// corePercent is the size of a core set: of the evictable files or, for
	// RandomConstrained, of their bytes.
	corePercent = 15
	// randomSets is how many sets RandomBalance draws.
	randomSets = 50
)

// Strategies lists them all, the default first.
func Strategies() []Strategy {
	return []Strategy{
		Solver, StoreAll, StoreNone, SingleNode, MultiNode,
		RandomBalance, RandomConstrained, MostAncestors, LeastStorage, MostCompute,
	}
}

// StrategyNames lists them for a person.
func StrategyNames() string {
	var names []string
	for _, s := range Strategies() {
		names = append(names, string(s))
	}
	return strings.Join(names, ", ")
}

// ParseStrategy reads a strategy's name.
func ParseStrategy(text string) (Strategy, error) {
	if s := Strategy(strings.ToLower(text)); slices.Contains(Strategies(), s) {
		return s, nil
	}
	return "", fmt.Errorf("no such strategy; choose from %s", StrategyNames())
}

// Plan returns the files that the strategy evicts. Only the random ones use the seed.
func (st Strategy) Plan(ctx context.Context, g *Graph, seed uint64) ([]bool, error) {
	if st == Solver {
		return Solve(ctx, g, Goal{})
	}
	s := newSearch(ctx, newNetwork(g, everyFile))
	s.limit, s.random = math.MaxInt64, rand.New(rand.NewPCG(seed, 0))
	for f := range s.files {
		s.files[f].maxWait = 0
	}
	all := upTo(len(s.files))
	bytes := func(f int) float64 { return float64(g.Files[s.files[f].id].Bytes) }
	seconds := func(f int) float64 { return s.tasks[s.files[f].producer].seconds }
	switch st {
	case StoreAll:
	case StoreNone:
		s.keepOnly(nil)
	case SingleNode:
		for f := range all {
			s.evicted[f] = s.ownCost(f) < 0
		}
	case MultiNode:
		s.evictInOrder(all, noBands, false)
	case RandomBalance:
		s.keepCheapestRandomSet(all)
	case RandomConstrained:
		s.keepWeightedDraw(all, seconds, bytes)
	case MostAncestors:
		s.countAncestors()
		s.keepTop(all, func(f int) float64 { return s.rebuild[s.files[f].producer] })
	case LeastStorage:
		s.keepTop(all, func(f int) float64 { return -bytes(f) })
	case MostCompute:
		s.keepTop(all, seconds)
	default:
		return nil, fmt.Errorf("there is no strategy %q", st)
	}
	return s.plan(g), ctx.Err()
}

func (n *network) keepOnly(core []int) {
	for f := range n.evicted {
		n.evicted[f] = true
	}
	for _, f := range core {
		n.evicted[f] = false
	}
}

func (n *network) keepTop(files []int, rank func(file int) float64) {
	slices.SortStableFunc(files, func(a, b int) int { return cmp.Compare(rank(b), rank(a)) })
	n.keepOnly(files[:(len(files)*corePercent+99)/100])
}

// countAncestors leaves in n.rebuild the number of tasks that lead to each.
func (n *network) countAncestors() {
	for t := range n.tasks {
		n.tasks[t].seconds = 1
	}
	n.keepOnly(nil)
	n.retime(upTo(len(n.tasks))...)
}

// keepCheapestRandomSet draws sets of any size. On a graph where pricing one is
// slow, it draws fewer.
func (s *search) keepCheapestRandomSet(all []int) {
	best, lowest := s.save(all), math.Inf(1)
	tasks := upTo(len(s.tasks))
	s.limit = s.allowance()
	for set := 0; set < randomSets && !s.spent(); set++ {
		s.keepOnly(s.random.Perm(len(all))[:s.random.IntN(len(all)+1)])
		s.retime(tasks...)
		if cost := s.total(all); cost < lowest {
			best, lowest = s.save(all), cost
		}
	}
	s.restore(best)
}

func (s *search) keepWeightedDraw(files []int, weight, bytes func(file int) float64) {
	// Sorting by an exponential variate over the weight is drawing without replacement.
	turn, room := make([]float64, len(files)), 0.0
	for _, f := range files {
		turn[f] = s.random.ExpFloat64() / weight(f)
		room += bytes(f) * corePercent / 100
	}
	slices.SortStableFunc(files, func(a, b int) int { return cmp.Compare(turn[a], turn[b]) })
	for _, f := range files {
		if s.evicted[f] = bytes(f) > room; !s.evicted[f] {
			room -= bytes(f)
		}
	}
}
