package sftp

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	minWindow   = 2 * maxPacket
	firstWindow = 4 << 20
	maxWindow   = 16 << 20
	// The window grows while answers come sooner than this, and shrinks while they take twice as long.
	promptly = time.Second
)

// window bounds the bytes in flight on a connection. It has to be wide to fill a
// long link, and narrow on a thin one, where a deep queue would look like a stall.
type window struct {
	room *semaphore.Weighted

	mu       sync.Mutex
	withheld int64
}

func newWindow() *window {
	w := &window{room: semaphore.NewWeighted(maxWindow), withheld: maxWindow - firstWindow}
	w.room.TryAcquire(w.withheld)
	return w
}

// enter waits for room. leave is to be called when the answer has come.
func (w *window) enter(ctx context.Context, bytes int) (leave func(), err error) {
	if err := w.room.Acquire(ctx, int64(bytes)); err != nil {
		return nil, err
	}
	began := time.Now()
	return func() { w.leave(int64(bytes), time.Since(began)) }, nil
}

func (w *window) leave(bytes int64, took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var growth int64
	switch {
	case took < promptly:
		growth = min(2*bytes, w.withheld)
	case took > 2*promptly:
		growth = -min(bytes, maxWindow-minWindow-w.withheld)
	}
	w.withheld -= growth
	w.room.Release(bytes + growth)
}
