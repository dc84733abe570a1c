package relay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// A lane is out after this many passing failures in a row, with retryAfter between them.
	maxFailures = 3
	retryAfter  = 200 * time.Millisecond
)

// pull gathers one blob in memory.
type pull struct {
	order
	carrier *Carrier
	ctx     context.Context
	data    []byte
	lanes   []*lane
	// todo is what may be asked for, in order. The pace still has the blob's last withheld bytes.
	todo     []span
	withheld int64
	requests []*request
	// arrivals says which lane each part of data came by.
	arrivals []arrival
	// attention wakes the job when it is done, has no lane left, or needs its pace.
	attention chan struct{}
	fetching  sync.WaitGroup
}

// lane is one route of one pull.
type lane struct {
	mesh.Route
	index   int
	path    *path
	outcome *mesh.RouteOutcome
	// out is for good, and benched while another lane fetches the blob alone.
	out, benched bool
	failures     int
	retryAt      time.Time
	// share is what is left of its part of a Fixed job.
	share int64
	// asked is what it has delivered or still owes, which its Quota bounds.
	asked int64
	// requests have been out since busySince.
	requests  int
	busySince time.Time
}

// request is a piece on its way.
type request struct {
	lane         *lane
	rest         span
	began, heard time.Time
	cancel       context.CancelFunc
	retired      bool
}

type arrival struct {
	span
	lane *lane
}

func (p *pull) unasked() (bytes int64) {
	for _, s := range p.todo {
		bytes += s.size()
	}
	return bytes
}

func (p *pull) viable() bool {
	return slices.ContainsFunc(p.lanes, func(l *lane) bool { return !l.out && !l.benched && (l.requests > 0 || l.allows(1) > 0) })
}

// allows is as much of a piece as the lane's quota has room for.
func (l *lane) allows(size int64) int64 {
	if l.Quota == 0 {
		return size
	}
	return min(size, l.Quota-l.asked)
}

// want adds a span to todo.
func (p *pull) want(s span) {
	if s.size() == 0 {
		return
	}
	i, _ := slices.BinarySearchFunc(p.todo, s, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	if i > 0 && p.todo[i-1].to == s.from {
		p.todo[i-1].to = s.to
	} else {
		p.todo = slices.Insert(p.todo, i, s)
	}
}

// ask takes a piece out of todo, and has a lane fetch it.
func (p *pull) ask(l *lane, from, size int64, now time.Time) {
	i := slices.IndexFunc(p.todo, func(s span) bool { return s.to > from })
	whole, piece := p.todo[i], span{from, from + size}
	p.todo = slices.Delete(p.todo, i, i+1)
	p.want(span{whole.from, piece.from})
	p.want(span{piece.to, whole.to})

	ctx, cancel := context.WithCancel(p.ctx)
	r := &request{lane: l, rest: piece, began: now, heard: now, cancel: cancel}
	p.requests = append(p.requests, r)
	l.path.advance(now)
	l.path.requests++
	l.path.owed += size
	l.share -= size
	l.asked += size
	if l.requests++; l.requests == 1 {
		l.busySince = now
	}
	p.fetching.Go(func() {
		err := p.fetch(ctx, r, piece)
		p.carrier.schedule.change(func() {
			if err != nil && ctx.Err() == nil {
				p.fail(r, err)
			}
			p.retire(r)
		})
	})
}

// retire ends a request, and returns what it has not delivered to todo.
func (p *pull) retire(r *request) {
	if r.retired {
		return
	}
	r.retired = true
	r.cancel()
	l := r.lane
	l.path.advance(time.Now())
	l.path.requests--
	l.path.owed -= r.rest.size()
	l.asked -= r.rest.size()
	if l.requests--; l.requests == 0 {
		l.outcome.Seconds += time.Since(l.busySince).Seconds()
	}
	p.requests = slices.DeleteFunc(p.requests, func(other *request) bool { return other == r })
	p.want(r.rest)
}

// fetch runs without the lock.
func (p *pull) fetch(ctx context.Context, r *request, piece span) error {
	l := r.lane
	if len(l.Hops) == 0 {
		return p.carrier.readPiece(ctx, p.Job, l.Route, piece, func(data []byte) error {
			p.deliver(r, data, 0)
			return nil
		})
	}
	in, err := p.carrier.openPiece(ctx, p.order, l.index, len(l.Hops)-1, piece)
	if err != nil {
		return err
	}
	defer in.close()
	p.answered(r)
	err = readFrames(in, piece.size(), func(data []byte, wire int) { p.deliver(r, data, wire) })
	if errors.Is(err, errMangled) {
		f := &failure{reason: err.Error()}
		// TLS guards the links, so it happened in a host, and the first one had just made the CRC.
		if len(l.Hops) <= 2 {
			f.broken = in.hop
		}
		return f
	} else if err != nil {
		return asFailure(err, in.hop)
	}
	return nil
}

func (p *pull) answered(r *request) {
	p.carrier.schedule.mu.Lock()
	defer p.carrier.schedule.mu.Unlock()
	r.lane.path.answered(time.Now(), time.Since(r.began))
}

// deliver takes the next bytes of a request, unless another lane has that work by now.
func (p *pull) deliver(r *request, data []byte, wire int) {
	if wire == 0 {
		p.answered(r)
	}
	p.carrier.schedule.mu.Lock()
	defer p.carrier.schedule.mu.Unlock()
	l, size := r.lane, int64(len(data))
	l.outcome.Bytes += size
	l.outcome.WireBytes += cmp.Or(int64(wire), size)
	if r.retired {
		return
	}
	r.heard, l.failures = time.Now(), 0
	l.path.advance(r.heard)
	l.path.bytes += float64(size)
	l.path.owed -= size
	copy(p.data[r.rest.from:], data)
	p.arrivals = append(p.arrivals, arrival{span{r.rest.from, r.rest.from + size}, l})
	r.rest.from += size
}

// fail takes all of a lane's work from it.
func (p *pull) fail(r *request, err error) {
	l, f := r.lane, asFailure(err, "")
	l.outcome.Error, l.outcome.SourceSuspect = f.reason, f.source
	// A hop's word is taken only about its own route.
	if slices.Contains(l.Hops, f.broken) {
		l.outcome.Broken = f.broken
	}
	l.failures++
	l.out, l.retryAt = !f.passing || l.failures >= maxFailures, time.Now().Add(retryAfter)
	// A source that lacks this blob may well have the next.
	if !f.source {
		l.path.restUntil = time.Now().Add(restFor)
	}
	for _, other := range slices.Clone(p.requests) {
		if other.lane == l {
			p.retire(other)
		}
	}
}
