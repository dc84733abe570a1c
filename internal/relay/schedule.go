package relay

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/sleep"
)

const (
	// reconsider is how often a pull looks for work to move when nothing else happens.
	reconsider = 50 * time.Millisecond
	// A request loses the rest of its piece to a path that needs less than half as long, by
	// more than takeOverMargin seconds. Dropping it costs a connection and the bytes in flight.
	takeOverMargin = 0.15
)

// scheduler hands out the pieces of all a host's pulls. The oldest pull goes first, so
// blobs finish one after another, and each is written while the next one arrives.
// Its lock guards every pull, lane and path.
type scheduler struct {
	mu    sync.Mutex
	pulls []*pull
	paths map[string]*path
}

// join gives a pull's lanes their paths.
func (s *scheduler) join(p *pull) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paths == nil {
		s.paths = map[string]*path{}
	}
	for key, old := range s.paths {
		if old.jobs == 0 && time.Since(old.lastUsed) > time.Minute {
			delete(s.paths, key)
		}
	}
	for _, l := range p.lanes {
		key := fmt.Sprint(l.Source, l.Hops, l.Compress)
		if s.paths[key] == nil {
			s.paths[key] = new(path)
		}
		l.path = s.paths[key]
		l.path.jobs++
	}
	s.pulls = append(s.pulls, p)
}

func (s *scheduler) leave(p *pull) {
	s.change(func() {
		for _, r := range slices.Clone(p.requests) {
			p.retire(r)
		}
		for _, l := range p.lanes {
			l.path.jobs--
		}
		s.pulls = slices.DeleteFunc(s.pulls, func(other *pull) bool { return other == p })
	})
}

// change does something under the lock, and then hands out whatever can be.
func (s *scheduler) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	s.advance()
}

func (s *scheduler) advance() {
	now := time.Now()
	var backlog, ahead int64
	for _, p := range s.pulls {
		backlog += p.unasked() + p.withheld
	}
	for _, p := range s.pulls {
		lanes := p.usable(now)
		for p.handOut(lanes, now, ahead, backlog) || p.takeOver(lanes, now) {
		}
		ahead += p.unasked()
		if len(p.todo) == 0 && (p.withheld > 0 || len(p.requests) == 0) || !p.viable() {
			sleep.Wake(p.attention)
		}
	}
}

// usable returns the lanes that may be given work now.
func (p *pull) usable(now time.Time) (lanes []*lane) {
	var resting []*lane
	for _, l := range p.lanes {
		switch l.path.refresh(now, l.Rate); {
		case l.out || l.benched || now.Before(l.retryAt) || l.allows(1) <= 0:
		case now.Before(l.path.restUntil):
			resting = append(resting, l)
		default:
			lanes = append(lanes, l)
		}
	}
	if len(lanes) == 0 {
		return resting
	}
	return lanes
}

// handOut gives the next piece to the lane with room that would finish it first. ahead is
// what older pulls have yet to ask for, and backlog what all of them have.
func (p *pull) handOut(lanes []*lane, now time.Time, ahead, backlog int64) bool {
	if len(p.todo) == 0 || len(lanes) == 0 {
		return false
	}
	var rate float64
	work := ahead + p.unasked() + p.withheld
	for _, l := range lanes {
		rate, work = rate+l.path.rate(), work+l.path.owed
	}
	// The pieces shrink as the work runs out, so that all lanes end together.
	sizeFor := func(l *lane) int64 {
		bytes := l.path.rate() * pieceTime
		if len(lanes) > 1 {
			bytes = min(bytes, float64(backlog)*l.path.rate()/rate/2)
		}
		if size := pieceOf(bytes); p.todo[0].size() >= size+smallestPiece || p.todo[0].size() > mesh.PieceSize {
			return size
		}
		return p.todo[0].size()
	}
	lanes = slices.SortedStableFunc(slices.Values(lanes), func(a, b *lane) int {
		return cmp.Compare(a.path.needs(sizeFor(a)), b.path.needs(sizeFor(b)))
	})
	// A lane that would still be at it when the others have finished the blob gets none of it.
	horizon := max(lanes[0].path.latency+float64(work)/rate, lanes[0].path.needs(sizeFor(lanes[0]))) + takeOverMargin/3
	fixed := p.Fixed && slices.ContainsFunc(lanes, func(l *lane) bool { return l.share > 0 })
	for _, l := range lanes {
		size := sizeFor(l)
		if fixed {
			size = min(size, pieceOf(float64(l.share)))
		}
		if size = l.allows(size); size > 0 && l.path.hasRoom() && (fixed && l.share > 0 || !fixed && l.path.needs(size) <= horizon) {
			p.ask(l, p.todo[0].from, size, now)
			return true
		}
	}
	return false
}

// takeOver moves the rest of one request to a lane that would finish it much sooner.
func (p *pull) takeOver(lanes []*lane, now time.Time) bool {
	if p.Fixed {
		return false
	}
	for _, r := range p.requests {
		slow := r.lane.path
		if now.Sub(r.began).Seconds() < takeOverMargin+2*slow.latency {
			continue
		}
		// Requests share their path evenly. One that has gone quiet may stay so for as long again.
		rest := r.rest.size()
		needs := max(float64(min(slow.owed, rest*int64(slow.requests)))/slow.rate(), now.Sub(r.heard).Seconds())
		for _, l := range lanes {
			if l.path != slow && l.allows(rest) == rest && l.path.hasRoom() && 2*l.path.needs(rest)+takeOverMargin < needs {
				p.retire(r)
				p.ask(l, r.rest.from, rest, now)
				return true
			}
		}
	}
	return false
}
