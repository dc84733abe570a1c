// Package replicator drains the queue of Problems, the most dangerous first. It
// only ever adds copies, so nothing brakes it but the bandwidth cap and a pause.
package replicator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	// lookAgain is how soon a running pass notices what others have changed.
	lookAgain = 50 * time.Millisecond
	// rankingShare bounds the time spent on ranking the whole queue: one part in this many.
	rankingShare = 20
)

// ErrPaused: an operator has paused repairs.
var ErrPaused = errors.New("repairs are paused; `gemsctl repair resume` ends that")

// Options say what one pass does.
type Options struct {
	client.RepairRequest
	// Background passes honour back-off, and make way for those that users ask for.
	Background bool
	Progress   client.ProgressFunc
}

// Network knows the ways between the stores. Its methods fill in a Situation.
type Network interface {
	Carried(*fleet.View) policies.Set
	First(*fleet.View, metadb.Blob, []policies.StoreID) policies.StoreID
}

// Replicator runs passes, one at a time.
type Replicator struct {
	// Network may be nil.
	Network Network

	archive  *archive.Archive
	throttle *transfer.Throttle
	turn     *semaphore.Weighted
	// asking counts the users who wait for their turn, and users their puts and gets.
	asking, users atomic.Int32
	// news says that something urgent may have come.
	news   atomic.Bool
	copied atomic.Int64
	speed  speedometer
}

// CopiedBytes is the data that repairs have written since the process began.
func (rep *Replicator) CopiedBytes() int64 { return rep.copied.Load() }

// New returns a Replicator.
func New(a *archive.Archive) *Replicator {
	return &Replicator{archive: a, throttle: transfer.NewThrottle(), turn: semaphore.NewWeighted(1)}
}

// MakeWay holds chores back until done is called.
func (rep *Replicator) MakeWay() (done func()) {
	rep.users.Add(1)
	return func() { rep.users.Add(-1) }
}

// Rerank tells a running pass to look at the whole queue again.
func (rep *Replicator) Rerank() { rep.news.Store(true) }

// HasWork reports whether a background pass would start anything.
func (rep *Replicator) HasWork(ctx context.Context) (bool, error) {
	return metadb.Get(ctx, rep.archive.DB, func(r *metadb.Reader) bool {
		now := Situation{UsersBusy: rep.users.Load() > 0, Sent: func(metadb.BlobID) int64 { return 0 }}
		return len(NewScheduler(client.RepairRequest{}, true).Next(r, rep.archive.Fleet.ViewIn(r), now).Start) > 0
	})
}

// pass carries out a Scheduler's decisions.
type pass struct {
	*Replicator
	Options
	scheduler *Scheduler
	handlers  map[metadb.BlobID]*handler
	results   chan Result
	report    client.RepairReport
	// rankAt is when the whole queue is next ranked. At the last ranking, the bytes
	// copied and those still queued came to total.
	rankAt time.Time
	total  int64
}

// Run repairs until nothing more can be done now.
func (rep *Replicator) Run(ctx context.Context, opts Options) (client.RepairReport, error) {
	if err := rep.takeTurn(ctx, opts.Background); err != nil {
		return client.RepairReport{}, err
	}
	defer rep.turn.Release(1)
	p := &pass{
		Replicator: rep, Options: opts, scheduler: NewScheduler(opts.RepairRequest, opts.Background),
		handlers: map[metadb.BlobID]*handler{}, results: make(chan Result),
	}
	if err := p.drive(ctx); err != nil {
		return p.report, err
	}
	paused, err := p.scheduler.Finish(ctx, rep.archive)
	if err == nil && paused && !opts.Background {
		err = ErrPaused
	}
	return p.report, err
}

func (rep *Replicator) takeTurn(ctx context.Context, background bool) error {
	if !background {
		rep.asking.Add(1)
		defer rep.asking.Add(-1)
	}
	return rep.turn.Acquire(ctx, 1)
}

func (p *pass) drive(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer p.speed.stop()
	for tick := time.Tick(lookAgain); ; {
		if err == nil && p.Background && p.asking.Load() > 0 {
			for _, h := range p.handlers {
				h.hold(false)
			}
		} else if err == nil {
			err = p.decide(ctx)
		}
		if err != nil {
			cancel()
		}
		if len(p.handlers) == 0 {
			return err
		}
		select {
		case result := <-p.results:
			delete(p.handlers, result.Blob.ID)
			p.copied.Add(result.Written)
			err = cmp.Or(err, p.scheduler.Conclude(ctx, p.archive, result, &p.report))
		case <-tick:
		}
	}
}

func (p *pass) decide(ctx context.Context) error {
	began := time.Now()
	now := Situation{ReadAhead: true, Rerank: p.news.Swap(false) || began.After(p.rankAt), UsersBusy: p.users.Load() > 0, Sent: func(id metadb.BlobID) int64 {
		if h := p.handlers[id]; h != nil {
			return h.sent.Load()
		}
		return 0
	}}
	var d Decision
	started := p.scheduler.started
	if err := p.archive.DB.View(ctx, func(r *metadb.Reader) {
		v := p.archive.Fleet.ViewIn(r)
		if p.Network != nil {
			now.Carried = p.Network.Carried(v)
			now.First = func(b metadb.Blob, targets []policies.StoreID) policies.StoreID {
				return p.Network.First(v, b, targets)
			}
		}
		d = p.scheduler.Next(r, v, now)
	}); err != nil {
		return err
	}
	if now.Rerank {
		p.total = p.report.CopiedBytes + p.scheduler.total - started
		p.rankAt = time.Now().Add(max(lookAgain, rankingShare*time.Since(began)))
	}
	p.throttle.Set(d.Bandwidth)
	for id, h := range p.handlers {
		h.hold(slices.Contains(d.Hold, id))
	}
	for _, id := range d.Cancel {
		if h := p.handlers[id]; h != nil {
			h.cancel(ErrCancelled)
		}
	}
	for _, j := range d.Start {
		running, cancel := context.WithCancelCause(ctx)
		h := &handler{Throttle: p.throttle, cancel: cancel}
		p.handlers[j.Blob.ID], j.Pace = h, h
		go func() {
			defer cancel(nil)
			p.results <- Do(running, p.archive, j)
		}()
	}
	done := p.report.CopiedBytes
	for _, h := range p.handlers {
		done += h.sent.Load()
	}
	p.speed.see(began, done)
	p.Progress(client.Progress{Phase: "repairing", Done: done, Total: max(p.total, done)})
	return nil
}

// handler paces one running job, and can make it stand still.
type handler struct {
	*transfer.Throttle
	cancel context.CancelCauseFunc
	sent   atomic.Int64
	// released is set while the job is held, and closed at the end of that.
	released atomic.Pointer[chan struct{}]
}

func (h *handler) hold(held bool) {
	if released := h.released.Load(); held && released == nil {
		h.released.Store(new(make(chan struct{})))
	} else if !held && released != nil {
		h.released.Store(nil)
		close(*released)
	}
}

// Wait implements transfer.Pace.
func (h *handler) Wait(ctx context.Context, bytes int) error {
	if released := h.released.Load(); released != nil {
		// Even a held job sends a chunk now and then, or a server would drop its connection.
		const keepAlive = 10 * time.Second
		select {
		case <-*released:
		case <-time.After(keepAlive):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer h.sent.Add(int64(bytes))
	return h.Throttle.Wait(ctx, bytes)
}
