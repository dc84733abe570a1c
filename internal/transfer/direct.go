package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/store"
)

const (
	// directFrom is the size below which a direct copy's extra round trips outweigh its bytes.
	directFrom = 1 << 20
	// One copy in retrialEvery goes the slower way, in case that has changed.
	retrialEvery = 32
	// leastDirect is how long a direct copy may take in any case.
	leastDirect = 500 * time.Millisecond
	// blindDirect is how long it may take while there is no streamed copy to compare it with.
	blindDirect = 2 * time.Second
)

// Route is the way from one store straight to another, and what is known of it.
type Route struct {
	Source, target *Link

	mu sync.Mutex
	// direct and streamed are the recent seconds a byte of each way, or zero.
	direct, streamed float64
	copies           int
	// closedUntil is set by a refusal, and trying while the first copy finds out.
	closedUntil time.Time
	trying      bool
	// hasty says that it was closed after blindDirect.
	hasty bool
}

// RouteFrom returns the best direct route for an object that these stores have, or nil.
func (l *Link) RouteFrom(sources []*Link, size int64, pace Pace) *Route {
	copier, ok := l.medium().(store.Copier)
	// Two servers that talk to each other cannot be held to a cap.
	if !ok || size < directFrom || pace != nil && pace.Chunk() > 0 {
		return nil
	}
	ranked := ByPromise(sources)
	for _, source := range ranked {
		// A priced store stays the last resort.
		if source == l || source.Priced && !ranked[0].Priced || !l.encodesLike(source) || !copier.CanCopyFrom(source.medium()) {
			continue
		}
		known, _ := l.routes.LoadOrStore(source, &Route{Source: source, target: l})
		if route := known.(*Route); route.open() {
			return route
		}
	}
	return nil
}

func (l *Link) encodesLike(other *Link) bool {
	if l.encoder == nil || other.encoder == nil {
		return l.encoder == nil && other.encoder == nil
	}
	return l.encoder.SameEncoding(other.store)
}

func (r *Route) open() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Now().After(r.closedUntil)
}

// Take reports whether the next copy should go this way. If so, Copy must follow.
// Until one has succeeded, only one at a time does.
func (r *Route) Take() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.direct == 0 {
		free := !r.trying
		r.trying = true
		return free
	}
	if r.Source.Priced {
		// Streaming is what it charges for.
		return true
	}
	r.copies++
	faster := r.streamed == 0 || r.direct <= r.streamed
	return faster != (r.copies%retrialEvery == 0 || r.streamed == 0 && r.copies == 2)
}

// Streamed notes how long a copy took that could have gone this way.
func (r *Route) Streamed(size int64, took time.Duration) {
	r.note(&r.streamed, size, took)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hasty && took > blindDirect {
		// Streaming is slow too, so the route deserves a fair trial.
		r.closedUntil = time.Time{}
	}
	r.hasty = false
}

func (r *Route) note(cost *float64, size int64, took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sample := max(took.Seconds(), 1e-6) / float64(size)
	*cost = (3*cmp.Or(*cost, sample) + sample) / 4
}

// outrun gives the first direct copy up once streaming would have done it twice.
// Chirp's servers, for one, push very slowly over a long link.
func (r *Route) outrun(size int64, elapsed time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Source.Priced || r.direct != 0 {
		return false
	}
	if r.streamed == 0 {
		r.hasty = elapsed > blindDirect
		return r.hasty
	}
	return elapsed.Seconds() > max(2*r.streamed*float64(size), leastDirect.Seconds())
}

// DirectCopy is one object to send along a Route.
type DirectCopy struct {
	// Object has the digest of the source's copy.
	Object
	// Reread says that the target's own hashes are not believed.
	Reread bool
	// Pace may be nil.
	Pace Pace
	// Excused is asked after a failure whether the source's copy explains it. If
	// not, the route closes for a while.
	Excused func() bool
}

// Copy has the target take the object, which gets its name only once it has been
// checked there. It returns the digest to record. An error proves nothing of either store.
func (r *Route) Copy(ctx context.Context, c DirectCopy) (Digest, error) {
	l, began := r.target, time.Now()
	// Once the bytes are there, streaming them again gains nothing.
	var arrived atomic.Bool
	outrun := func(elapsed, _ time.Duration, _ int64) bool { return !arrived.Load() && r.outrun(c.Size, elapsed) }
	digest, err := result(ctx, l, call{slot: l.writes, pace: c.Pace, optional: true, outrun: outrun}, func(ctx context.Context, tick store.Tick) (digest Digest, err error) {
		order := store.Copy{Name: c.Name, Size: c.Size, SHA256: c.Hash, Tick: tick}
		if l.encoder != nil {
			order = store.Copy{Name: l.encoder.StoredName(c.Name), Size: l.encoder.StoredSize(c.Size), Tick: tick}
		}
		order.Check = func(ctx context.Context, stored string) (err error) {
			arrived.Store(true)
			// The copy's bytes have been counted once already.
			digest, err = l.checkArrival(ctx, stored, c, func(int) error { return tick(0) })
			return err
		}
		if err = tick(0); err == nil {
			err = l.medium().(store.Copier).CopyFrom(ctx, r.Source.medium(), order)
		}
		return digest, err
	})
	if err == nil {
		r.note(&r.direct, c.Size, time.Since(began))
	}
	closed := errors.Is(err, errOutrun) || err != nil && ctx.Err() == nil && !c.Excused()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trying = false; closed {
		r.direct, r.closedUntil = 0, time.Now().Add(retryFarSide)
	}
	return digest, err
}

func (l *Link) checkArrival(ctx context.Context, stored string, c DirectCopy, tick store.Tick) (Digest, error) {
	if expected := l.expected(c.Object); expected != nil && !c.Reread {
		if said, err := l.medium().(store.Hasher).Hash(ctx, stored, tick); err == nil && bytes.Equal(said, expected) {
			return c.Digest, nil
		}
	}
	return l.reread(ctx, stored, c.Object, tick)
}
