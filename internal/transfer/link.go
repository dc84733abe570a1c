// Package transfer moves and checks the bytes of blobs. It owns the limits, the
// stall time-outs and the estimates of speed, and knows no catalog.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/policies"
)

var (
	// ErrStalled: no byte moved for the store's stall time-out.
	ErrStalled = errors.New("stalled")
	// ErrCorrupt: the store returned bytes, and they are the wrong ones.
	ErrCorrupt = store.ErrDamaged
	// errOutrun: the read was dropped for a faster store, which proves nothing.
	errOutrun = errors.New("too slow")
)

const (
	watchEvery = 200 * time.Millisecond
	// tidyUp is how long a cancelled call is given to remove its partial write.
	tidyUp = 500 * time.Millisecond
)

// Limits bound the use of one store.
type Limits struct {
	// Transfers bounds the reads, and the writes, in flight.
	Transfers int
	Stall     time.Duration
	// Priced stores charge for reads, and are read last.
	Priced bool
}

// Link is a store with its limits. No call on it hangs, even on a dead mount.
type Link struct {
	ID   policies.StoreID
	Name string
	Limits
	store store.Store
	// encoder is the store, if it is one.
	encoder       store.Encoder
	reads, writes *semaphore.Weighted
	crowd         crowd
	hashFailures  failures
	// routes has the *Route from each source that has been considered.
	routes sync.Map
	// cold says that the last read met cold storage.
	cold atomic.Bool
	// reading counts reads that run or wait, and speed is the recent bytes a
	// second of one read, or zero before the first.
	reading, speed atomic.Int64

	mu   sync.Mutex
	life context.Context
	kill context.CancelCauseFunc
}

// NewLink wraps a store.
func NewLink(id policies.StoreID, name string, s store.Store, limits Limits) *Link {
	l := &Link{ID: id, Name: name, Limits: limits, store: s,
		reads: semaphore.NewWeighted(int64(limits.Transfers)), writes: semaphore.NewWeighted(int64(limits.Transfers))}
	l.encoder, _ = s.(store.Encoder)
	l.life, l.kill = context.WithCancelCause(context.Background())
	return l
}

// abort fails every call that runs or waits, so that one time-out is paid and
// not one for each call in the queue.
func (l *Link) abort(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.kill(cause)
	l.life, l.kill = context.WithCancelCause(context.Background())
}

// call is one use of the store.
type call struct {
	// slot, if set, is held while it runs.
	slot *semaphore.Weighted
	// started is called once it has its slot, and ended when the store has
	// returned, which may be long after the caller has moved on.
	started, ended func()
	pace           Pace
	// outrun is asked now and then whether to give up.
	outrun func(elapsed, silent time.Duration, moved int64) bool
	// optional work has a fallback, so its stall does not end the store's other calls.
	optional bool
	// spent, if set, reports whether the call has had an effect that must not be repeated.
	spent func() bool
	run   func(context.Context, store.Tick) error
}

func (l *Link) do(ctx context.Context, c call) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l.mu.Lock()
	life := l.life
	l.mu.Unlock()
	defer context.AfterFunc(life, func() { cancel(context.Cause(life)) })()
	if c.slot != nil {
		if c.slot.Acquire(ctx, 1) != nil {
			return context.Cause(ctx)
		}
		defer c.slot.Release(1)
	}
	if c.started != nil {
		c.started()
	}
	watch := &watch{began: time.Now()}
	result := make(chan error, 1)
	go func() {
		err := l.politely(ctx, c, watch)
		if c.ended != nil {
			c.ended()
		}
		result <- err
	}()
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case err := <-result:
			if err != nil && ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		case <-ctx.Done():
			select {
			case <-result:
			case <-time.After(tidyUp):
			}
			return context.Cause(ctx)
		case <-ticker.C:
			silent := watch.silent()
			if silent > l.Stall {
				err := fmt.Errorf("%w: nothing moved for %s; check the store and its link", ErrStalled, l.Stall)
				if !c.optional {
					l.abort(err)
				}
				return err
			}
			if c.outrun != nil && c.outrun(time.Since(watch.began), silent, watch.moved.Load()) {
				return errOutrun
			}
		}
	}
}

// watch follows the progress of one call.
type watch struct {
	began       time.Time
	last, moved atomic.Int64
	pacing      atomic.Bool
}

func (w *watch) tick(ctx context.Context, pace Pace) store.Tick {
	return func(bytes int) error {
		err := ctx.Err()
		if pace != nil && err == nil {
			err = w.excused(func() error { return pace.Wait(ctx, bytes) })
		}
		w.last.Store(int64(time.Since(w.began)))
		w.moved.Add(int64(bytes))
		return err
	}
}

// excused waits for something that is not the store's fault.
func (w *watch) excused(wait func() error) error {
	w.pacing.Store(true)
	defer w.pacing.Store(false)
	err := wait()
	w.last.Store(int64(time.Since(w.began)))
	return err
}

func (w *watch) silent() time.Duration {
	if w.pacing.Load() {
		return 0
	}
	return time.Since(w.began) - time.Duration(w.last.Load())
}
