package transfer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/store"
)

const (
	// calmFor is how long a lowered limit holds before it is raised by one.
	calmFor = 2 * time.Second
	// unlimited is more calls than a store ever has at once.
	unlimited = 1 << 10
)

var throttledBackoff = sleep.Backoff{First: 100 * time.Millisecond, Longest: 10 * time.Second}

// crowd bounds the calls on a store that has asked for fewer. The limit halves
// when it asks, and creeps back while it does not.
type crowd struct {
	mu sync.Mutex
	// limit is zero until the store asks.
	limit, inside int
	changed       time.Time
	// vacancy, if set, is closed when a call leaves.
	vacancy chan struct{}
}

func (c *crowd) enter(ctx context.Context) error {
	for {
		c.mu.Lock()
		if c.limit == 0 || c.inside < c.limit {
			c.inside++
			c.mu.Unlock()
			return nil
		}
		if c.vacancy == nil {
			c.vacancy = make(chan struct{})
		}
		vacancy := c.vacancy
		c.mu.Unlock()
		select {
		case <-vacancy:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// shift counts calls in or out, whatever the limit.
func (c *crowd) shift(calls int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inside += calls; calls < 0 && c.vacancy != nil {
		close(c.vacancy)
		c.vacancy = nil
	}
}

// learn takes the outcome of a call that is still inside.
func (c *crowd) learn(began time.Time, throttled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case throttled && began.After(c.changed):
		// Calls that began under the old limit say nothing about the new one.
		if c.limit == 0 || c.inside < c.limit {
			c.limit = c.inside
		}
		c.limit, c.changed = max(c.limit/2, 1), time.Now()
	case !throttled && c.limit > 0 && time.Since(c.changed) > calmFor:
		c.limit, c.changed = (c.limit+1)%unlimited, time.Now()
	}
}

// politely runs a call, and repeats it while the store asks to slow down, for as
// long as it would be given to stall.
func (l *Link) politely(ctx context.Context, c call, w *watch) error {
	var pace Pace
	if c.pace != nil {
		pace = aside{c.pace, &l.crowd}
	}
	tick, patience := w.tick(ctx, pace), l.Stall
	for tries := 1; ; tries++ {
		if err := w.excused(func() error { return l.crowd.enter(ctx) }); err != nil {
			return err
		}
		began := time.Now()
		err := c.run(ctx, tick)
		throttled, again := errors.AsType[store.Throttled](err)
		l.crowd.learn(began, again)
		l.crowd.shift(-1)
		pause := max(throttled.After, throttledBackoff.Jittered(tries))
		if patience -= pause; !again || patience < 0 || c.spent != nil && c.spent() {
			return err
		}
		if w.excused(func() error { return sleep.For(ctx, pause) }) != nil {
			return err
		}
	}
}

// aside gives up a call's place while it is held back, so that a pre-empted copy
// does not keep the urgent one out.
type aside struct {
	Pace
	crowd *crowd
}

func (a aside) Wait(ctx context.Context, bytes int) error {
	a.crowd.shift(-1)
	defer a.crowd.shift(1)
	return a.Pace.Wait(ctx, bytes)
}
