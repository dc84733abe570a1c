package model

import "math"

// maxBranched is the most files that branch and bound is tried on.
const maxBranched = 40

// score ranks plans: by how much of a need they free, and then by cost.
type score struct {
	freed int64
	cost  float64
}

func (a score) beats(b score, need int64) bool {
	if x, y := min(a.freed, need), min(b.freed, need); x != y {
		return x > y
	}
	return a.cost < b.cost
}

// branching tries every plan for a few files, but for those that a bound rules out.
type branching struct {
	*search
	chosen []int
	// need is what the files must free between them. Any worth, in money for a
	// byte, gives a valid bound; the nearer to that of the last byte, the tighter.
	need  int64
	worth float64

	best     score
	bestPlan []bool
}

// branch gives files, in ascending order, their best plan while the others stay
// as they are. It reports false if the work ran out first.
func (s *search) branch(files []int, need int64, worth float64) bool {
	b := branching{search: s, chosen: files, need: need, worth: worth, bestPlan: make([]bool, len(files))}
	for i, f := range files {
		if b.bestPlan[i] = s.evicted[f]; !b.bestPlan[i] {
			continue
		}
		if s.spent() {
			s.undo(0)
			return false
		}
		b.best.cost -= s.flip(f)
		b.best.freed += s.files[f].frees
	}
	s.keep()
	finished := b.explore(0, score{})
	for i, f := range files {
		if b.bestPlan[i] {
			s.flip(f)
		}
	}
	s.keep()
	return finished
}

// explore decides the files from the i-th on, which are stored when it is called.
func (b *branching) explore(i int, now score) bool {
	if now.beats(b.best, b.need) {
		b.best = now
		for j, f := range b.chosen {
			b.bestPlan[j] = b.evicted[f]
		}
	}
	if i == len(b.chosen) || !b.promising(i, now) {
		return true
	}
	if b.work >= b.limit {
		return false
	}
	f, before := b.chosen[i], len(b.trail)
	evict := func() bool {
		defer b.undo(before)
		delta := b.flip(f)
		return math.IsInf(delta, 1) || b.explore(i+1, score{now.freed + b.files[f].frees, now.cost + delta})
	}
	switch own := b.ownCost(f); {
	case own >= 0 && now.freed >= b.need:
		return b.explore(i+1, now)
	case own < b.worth*float64(b.files[f].frees):
		return evict() && b.explore(i+1, now)
	}
	return b.explore(i+1, now) && evict()
}

// promising rests on this: evicting a file costs at least its own rebuild as that
// stands now, because further evictions only make rebuilds longer.
func (b *branching) promising(i int, now score) bool {
	b.work += int64(2 * (len(b.chosen) - i))
	target := min(b.need, b.best.freed)
	most, plain, relaxed := now.freed, now.cost, now.cost+b.worth*float64(target-now.freed)
	for _, f := range b.chosen[i:] {
		if own := b.ownCost(f); !math.IsInf(own, 1) {
			most += b.files[f].frees
			plain += min(0, own)
			relaxed += min(0, own-b.worth*float64(b.files[f].frees))
		}
	}
	return score{most, max(plain, relaxed)}.beats(b.best, b.need)
}
