package transfer

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/sleep"
)

// Budget bounds the memory of blobs in flight.
type Budget struct {
	bytes *semaphore.Weighted
	size  int64
}

// NewBudget allows this many full blobs.
func NewBudget(blobs int) *Budget {
	size := int64(blobs) * blob.TargetSize
	return &Budget{bytes: semaphore.NewWeighted(size), size: size}
}

// Footprint is the memory that a buffer of this size may take. A pooled one is as
// large as a full blob, however little of it is used.
func Footprint(size int64) int64 {
	if size >= 1<<20 {
		return max(size, blob.TargetSize)
	}
	return size
}

// Reserve waits until there is room for a buffer of this size.
func (b *Budget) Reserve(ctx context.Context, size int64) (release func(), err error) {
	size = min(Footprint(size), b.size)
	if b.bytes.Acquire(ctx, size) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { b.bytes.Release(size) }, nil
}

// Pace holds a transfer back.
type Pace interface {
	// Wait returns when this many more bytes may move.
	Wait(ctx context.Context, bytes int) error
	// Chunk is how many bytes should move between waits, or zero for any number.
	Chunk() int
}

// Throttle is a Pace that caps the bytes a second of all its transfers together.
type Throttle struct{ limiter *rate.Limiter }

// NewThrottle returns a Throttle with no cap.
func NewThrottle() *Throttle { return &Throttle{limiter: rate.NewLimiter(rate.Inf, 0)} }

// Set changes the cap. Zero lifts it.
func (t *Throttle) Set(bytesPerSecond int64) {
	if bytesPerSecond == 0 {
		t.limiter.SetLimit(rate.Inf)
		return
	}
	// A fiftieth of a second's worth keeps the flow even.
	t.limiter.SetBurst(int(min(bytesPerSecond/50/blob.Alignment+1, 1024) * blob.Alignment))
	t.limiter.SetLimit(rate.Limit(bytesPerSecond))
}

// Chunk implements Pace.
func (t *Throttle) Chunk() int {
	if t.limiter.Limit() == rate.Inf {
		return 0
	}
	return t.limiter.Burst()
}

// Wait implements Pace.
func (t *Throttle) Wait(ctx context.Context, bytes int) error {
	for bytes > 0 && t.Chunk() > 0 {
		step := min(bytes, t.limiter.Burst())
		turn := t.limiter.ReserveN(time.Now(), step)
		if !turn.OK() {
			continue // the cap was lowered just now
		}
		if err := sleep.For(ctx, turn.Delay()); err != nil {
			turn.Cancel()
			return err
		}
		bytes -= step
	}
	return nil
}
