package model

import (
	"cmp"
	"math"
	"slices"
)

// improve searches a part that is too large to solve exactly. Plans that evict
// different layers of a workflow lie far apart, so it starts from several, and then
// shakes the best.
func (s *search) improve(part []int) {
	s.within(1.2, func() { s.descend(part) })
	best, lowest := s.save(part), s.total(part)
	backwards := slices.Clone(part)
	slices.Reverse(backwards)
	s.storeAll(part)
	byGain := slices.Clone(part)
	slices.SortStableFunc(byGain, func(a, b int) int { return cmp.Compare(s.ownCost(a), s.ownCost(b)) })
	s.restore(best)

	orders := [][]int{part, byGain, backwards, part}
	for i, order := range orders {
		if i > 0 {
			s.storeAll(part)
		}
		s.within(float64(len(orders)+3-i), func() {
			s.descend(order)
			s.kickEach(part)
		})
		if cost := s.total(part); cost < lowest {
			best, lowest = s.save(part), cost
		}
	}
	s.restore(best)
	s.within(1.3, func() { s.overturnHubs(part) })
	for idle := 0; idle < idleKicks*len(part) && !s.spent(); idle++ {
		if s.kickAround(part[s.random.IntN(len(part))]) {
			idle = 0
		}
	}
	s.descend(part)
}

// idleKicks is how many random kicks for each file may fail in a row.
const idleKicks = 20

// hubsFirst sorts files by how many others they touch, in case the work runs out.
func (s *search) hubsFirst(files []int) []int {
	reach := func(f int) int { return len(s.files[f].consumers) + len(s.tasks[s.files[f].producer].inputs) }
	return slices.SortedStableFunc(slices.Values(files), func(a, b int) int { return reach(b) - reach(a) })
}

// overturnHubs flips each of the busiest files, and holds it while the whole part
// is searched again. That may pay only once every branch has had a kick of its own.
func (s *search) overturnHubs(part []int) {
	const hubs = 48
	for _, f := range s.hubsFirst(part)[:min(hubs, len(part))] {
		if s.spent() {
			return
		}
		before, cost := s.save(part), s.total(part)
		s.force(f)
		s.held, s.locked[f] = f, false
		s.drain()
		s.keep()
		s.within(2, func() { s.kickEach(part) })
		s.held = noFile
		s.descend(part)
		if s.total(part) >= cost {
			s.restore(before)
		}
	}
}

// descend flips single files until none of them is worth it.
func (s *search) descend(files []int) {
	for changed := true; changed; {
		changed = false
		for _, f := range files {
			if s.spent() {
				return
			}
			changed = s.flipIfCheaper(f) < 0 || changed
			s.keep()
		}
	}
}

// kickEach tries every file on its own, and the outputs and the inputs of every
// task together, since storing only some of them may save nothing.
func (s *search) kickEach(part []int) {
	order := s.hubsFirst(part)
	for changed := true; changed; {
		changed = false
		for _, f := range order {
			if s.spent() {
				return
			}
			changed = s.kick(!s.evicted[f], f) || changed
			task := &s.tasks[s.files[f].producer]
			for _, group := range [][]int{task.outputs, task.inputs} {
				if f == task.outputs[0] && len(group) > 1 {
					changed = s.kick(false, group...) || changed
					changed = s.kick(true, group...) || changed
				}
			}
		}
	}
}

// kickAround flips f and a few files near it.
func (s *search) kickAround(f int) bool {
	var delta float64
	var moved []int
	for range 2 + s.random.IntN(4) {
		if !s.locked[f] {
			delta += s.force(f)
			moved = append(moved, f)
		}
		f = s.neighbour(f)
	}
	return s.judge(delta, moved)
}

// neighbour picks a file that shares a task with f.
func (s *search) neighbour(f int) int {
	t := s.files[f].producer
	if readers := s.files[f].consumers; len(readers) > 0 && s.random.IntN(2) == 0 {
		t = readers[s.random.IntN(len(readers))]
	}
	files := s.tasks[t].outputs
	if len(s.tasks[t].inputs) > 0 && s.random.IntN(2) == 0 {
		files = s.tasks[t].inputs
	}
	return files[s.random.IntN(len(files))]
}

// kick evicts or stores some files whatever it costs, and lets the others adapt.
// It reports whether that gave a cheaper plan, and otherwise restores the old one.
func (s *search) kick(evict bool, files ...int) bool {
	var delta float64
	for _, f := range files {
		if s.evicted[f] != evict && !s.spent() {
			delta += s.force(f)
		}
	}
	return s.judge(delta, files)
}

// force flips f and locks it. If that makes a rebuild too long, it first stores the
// inputs of f's producer and the outputs of its readers.
func (s *search) force(f int) float64 {
	if f == s.held {
		return 0
	}
	s.locked[f] = true
	before := len(s.trail)
	delta := s.flip(f)
	if math.IsInf(delta, 1) {
		s.undo(before)
		delta = s.store(s.tasks[s.files[f].producer].inputs)
		for _, t := range s.files[f].consumers {
			delta += s.store(s.tasks[t].outputs)
		}
		if delta += s.flip(f); math.IsInf(delta, 1) {
			s.undo(before)
			return 0
		}
	}
	s.enqueueNeighbours()
	return delta
}

func (s *search) store(files []int) (delta float64) {
	for _, f := range files {
		if s.evicted[f] && f != s.held && !s.spent() {
			delta += s.flip(f)
			s.enqueueNeighbours()
		}
	}
	return delta
}

// judge ends a kick of some locked files, which has cost delta so far.
func (s *search) judge(delta float64, kicked []int) bool {
	delta += s.drain()
	for _, f := range kicked {
		s.locked[f] = false
	}
	s.enqueue(kicked)
	delta += s.drain()
	noise := 0.0
	for _, c := range s.trail {
		if c.file != noFile {
			noise += s.noise(c.file)
		}
	}
	if delta >= -noise {
		s.undo(0)
		return false
	}
	s.keep()
	return true
}

// maxTrail bounds the memory of one kick, which is given up when it has changed so much.
const maxTrail = 1 << 20

// drain flips the queued files that are worth it, and then their neighbours.
func (s *search) drain() (delta float64) {
	for i := 0; i < len(s.queue); i++ {
		f := s.queue[i]
		s.queued[f] = false
		if s.locked[f] || f == s.held || s.work >= s.limit || len(s.trail) > maxTrail {
			continue
		}
		if change := s.flipIfCheaper(f); change < 0 {
			delta += change
			s.enqueueNeighbours()
		}
	}
	s.queue = s.queue[:0]
	return delta
}

// enqueueNeighbours queues the files whose worth the last flip may have changed.
func (s *search) enqueueNeighbours() {
	for _, t := range s.below {
		s.enqueue(s.tasks[t].outputs)
	}
	for _, t := range s.above {
		s.enqueue(s.tasks[t].inputs)
	}
	// These matter only where paths meet again, so a few of each will do.
	for _, t := range s.below {
		s.enqueue(s.sample(s.tasks[t].inputs))
	}
	for _, t := range s.above {
		s.enqueue(s.sample(s.tasks[t].outputs))
	}
}

func (s *search) sample(files []int) []int {
	const few = 8
	if len(files) <= few {
		return files
	}
	return files[s.random.IntN(len(files)-few+1):][:few]
}

func (s *search) enqueue(files []int) {
	s.work += int64(len(files))
	for _, f := range files {
		if !s.queued[f] {
			s.queued[f] = true
			s.queue = append(s.queue, f)
		}
	}
}
