package model

import (
	"cmp"
	"math"
	"slices"
)

// premiumRounds bounds the premiums that free tries.
const premiumRounds = 20

func (n *network) freed() int64 { return n.freedBy(upTo(len(n.files))) }

func (n *network) freedBy(files []int) (bytes int64) {
	for _, f := range files {
		if n.evicted[f] {
			bytes += n.files[f].frees
		}
	}
	return bytes
}

// free starts from the cheapest plan, which frees too little. It looks for the
// lowest premium on a freed byte at which the cheapest plan frees enough, fits the
// plans on either side of that to the need, and settles the closest calls exactly.
func (s *search) free(cheapest []bool, need int64) {
	all, parts := upTo(len(s.files)), s.parts()
	var possible int64
	for f, file := range s.files {
		s.evicted[f] = cheapest[file.id]
		possible += file.frees
	}
	s.retime(upTo(len(s.tasks))...)
	if need = min(need, possible); s.freed() >= need {
		return
	}
	var best snapshot
	top := score{freed: -1}
	consider := func() {
		s.premium = 0
		if now := (score{s.freed(), s.total(all)}); now.beats(top, need) {
			best, top = s.save(all), now
		}
	}
	consider()

	under, over := best, best
	low, high := 0.0, math.Inf(1)
	premium, leap := s.firstPremium(need), 2.0
	end := s.work + 3*s.allowance()
	s.limit, s.hurried = end-s.allowance(), true
	for round := 0; round < premiumRounds && high > low*1.002 && s.ctx.Err() == nil; round++ {
		s.premium = premium
		s.within(float64(min(premiumRounds-round, 10)), func() { s.solve(parts) })
		if consider(); s.freed() >= need {
			over, high = s.save(all), premium
		} else {
			under, low = s.save(all), premium
		}
		if low > 0 && !math.IsInf(high, 1) {
			premium = math.Sqrt(low) * math.Sqrt(high)
			continue
		}
		if leap > maxLeap {
			break
		}
		premium = low * leap
		if low == 0 {
			premium = high / leap
		}
		leap *= leap
	}

	s.limit = end
	worth := cmp.Or(low, high)
	if math.IsInf(high, 1) { // the need is out of reach, or the rounds ran out of work
		s.premium = low
		s.within(4, func() { s.evictInOrder(all, s.periodThatKeeps(possible-need), true) })
		consider()
		over = s.save(all)
	}
	for i, start := range []snapshot{under, over} {
		s.restore(start)
		s.within(float64(3-i), func() {
			s.fill(need, worth)
			s.trim(min(need, s.freed()), worth)
		})
		consider()
	}
	s.restore(best)
	s.settle(need, worth)
}

// periodThatKeeps returns a short period whose stored layers would free at most spare.
func (n *network) periodThatKeeps(spare int64) int {
	for period := 2; ; period += 1 + period/8 {
		var kept int64
		for _, f := range n.files {
			if n.tasks[f.producer].endsBand(period) {
				kept += f.frees
			}
		}
		if kept <= spare {
			return period
		}
	}
}

// maxLeap ends the search for a premium once it dwarfs every cost, or vanishes beside them.
const maxLeap = 1 << 32

// firstPremium is the one that would meet the need if files did not affect each other.
func (s *search) firstPremium(need int64) float64 {
	var stored []int
	for f, file := range s.files {
		if !s.evicted[f] && file.frees > 0 {
			stored = append(stored, f)
		}
	}
	perByte := func(f int) float64 {
		file := &s.files[f]
		cost := file.cost(s.rebuild[file.producer])
		return cmp.Or(math.Abs(cost), math.Abs(file.gain), 1) / float64(file.frees)
	}
	slices.SortFunc(stored, func(a, b int) int { return cmp.Compare(perByte(a), perByte(b)) })
	need -= s.freed()
	last := slices.IndexFunc(stored, func(f int) bool {
		need -= s.files[f].frees
		return need <= 0
	})
	return perByte(stored[last])
}

// firstStep is the factor by which fill and trim first change a premium. Each pass squares it.
const firstStep = 1.001

// fill evicts the files that cost least for a byte, until the need is met.
func (s *search) fill(need int64, premium float64) {
	freed := s.freed()
	for step := firstStep; step < maxLeap; step *= step {
		s.premium = premium * step
		for f, file := range s.files {
			if freed >= need || s.spent() {
				return
			}
			if !s.evicted[f] && s.flipIfCheaper(f) < 0 {
				freed += file.frees
			}
			s.keep()
		}
	}
}

// trim stores the files that cost most for a byte, while the need stays met.
func (s *search) trim(need int64, premium float64) {
	spare := s.freed() - need
	for step := firstStep; premium > 0; step *= step {
		if step > maxLeap {
			premium = 0
		}
		s.premium = premium / step
		for f, file := range s.files {
			if s.spent() {
				return
			}
			if s.evicted[f] && file.frees <= spare && s.flipIfCheaper(f) < 0 {
				spare -= file.frees
			}
			s.keep()
		}
	}
}

// settle runs branch and bound on the files whose fate is least clear at this
// worth of a byte, and then on random handfuls that are drawn mostly from those.
func (s *search) settle(need int64, worth float64) {
	files := upTo(len(s.files))
	exact := false
	if len(files) <= maxBranched {
		if s.within(2, func() { exact = s.branch(files, need, worth) }); exact {
			return
		}
	}
	doubt := make([]float64, len(files))
	s.premium = worth
	s.within(3, func() {
		for f := range files {
			if doubt[f] = math.Inf(1); !s.spent() {
				doubt[f] = math.Abs(s.flip(f))
				s.undo(0)
			}
		}
	})
	s.premium = 0
	slices.SortStableFunc(files, func(a, b int) int { return cmp.Compare(doubt[a], doubt[b]) })

	const rounds, handful = 400, 16
	chosen, freed := slices.Clone(files[:min(len(files), maxBranched)]), s.freed()
	for round := 0; round < rounds && !s.spent(); round++ {
		slices.Sort(chosen)
		chosen = slices.Compact(chosen)
		freed -= s.freedBy(chosen)
		s.within(4, func() { s.branch(chosen, need-freed, worth) })
		freed += s.freedBy(chosen)
		chosen = chosen[:0]
		for len(chosen) < handful {
			f := files[int(math.Pow(float64(len(files)+1), s.random.Float64()))-1]
			chosen = append(chosen, f, s.neighbour(f))
		}
	}
}
