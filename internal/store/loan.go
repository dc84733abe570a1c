package store

import (
	"context"
	"io"
	"sync"
)

// Loan lends the caller's memory and Tick to an HTTP transport's goroutines, which may outlive the call.
type Loan struct {
	ctx   context.Context
	mu    sync.Mutex
	data  []byte
	chunk int
	tick  Tick
	// announced is how much of data has been ticked for.
	announced int
	// stopped is the Tick's error, or the context's.
	stopped error
	over    bool
}

// Lend returns a reader of data that ticks for each chunk. It fails as soon as ctx has ended:
// a transport notices that only later, when the server may have the whole body.
func Lend(ctx context.Context, data []byte, chunk int, tick Tick) *Loan {
	return &Loan{ctx: ctx, data: data, chunk: chunk, tick: tick}
}

// Tick is the caller's, one goroutine at a time.
func (l *Loan) Tick(bytes int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.announce(bytes)
}

func (l *Loan) announce(bytes int) error {
	if l.over {
		return io.ErrClosedPipe
	}
	if l.stopped == nil {
		l.stopped = l.tick.Announce(l.ctx, bytes)
	}
	return l.stopped
}

func (l *Loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.data) == 0 {
		return 0, io.EOF
	}
	if l.over {
		return 0, io.ErrClosedPipe
	}
	if l.announced == 0 {
		next := min(l.chunk, len(l.data))
		if err := l.announce(next); err != nil {
			return 0, err
		}
		l.announced = next
	}
	n := copy(p, l.data[:l.announced])
	l.data, l.announced = l.data[n:], l.announced-n
	return n, nil
}

// End takes everything back, and returns the error with which the caller stopped the call, if it did.
func (l *Loan) End() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.over = true
	return l.stopped
}
