package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// lagLimit is how long a blob waits for slower stores after its first copy.
const lagLimit = 2 * time.Second

// shipment is a blob on its way to the stores.
type shipment struct {
	demand policies.Demand
	packed bool
	// blob and err may be read once safe is closed. Then the blob has a good
	// copy or never will; slower stores may still be writing.
	safe chan struct{}
	blob metadb.Blob
	err  error
	// over is closed when its last write has ended.
	over chan struct{}
}

func newShipment(demand policies.Demand) *shipment {
	return &shipment{demand: demand, safe: make(chan struct{}), over: make(chan struct{})}
}

// arrived is the shipment of a blob that the stores have already.
func arrived(b metadb.Blob) *shipment {
	s := &shipment{blob: b, safe: make(chan struct{})}
	close(s.safe)
	return s
}

// dispatch takes a buffer over and ships it in the background, once there is
// memory for it. hash runs there too, and beside, if it is set, next to it.
func (w *writer) dispatch(s *shipment, buffer *blob.Buffer, hash func([]byte) blob.Hash, beside func([]byte)) {
	release, err := w.work.Reserve(w.ctx, int64(len(buffer.Data)))
	if err != nil {
		release = func() {}
	}
	besideDone := make(chan struct{})
	go func() {
		if beside != nil {
			beside(buffer.Data)
		}
		close(besideDone)
	}()
	w.flying.Go(func() {
		s.blob.Hash, s.blob.Size = hash(buffer.Data), int64(len(buffer.Data))
		w.ship(s, buffer)
		<-besideDone
		buffer.Release()
		release()
	})
}

func (w *writer) ship(s *shipment, buffer *blob.Buffer) {
	hash := s.blob.Hash
	w.hold(hash)
	for {
		w.mu.Lock()
		twin := w.shipping[hash]
		if twin == nil {
			w.shipping[hash] = s
		}
		w.mu.Unlock()
		if twin == nil {
			break
		}
		if <-twin.safe; twin.demand == s.demand {
			s.blob, s.err = twin.blob, twin.err
			close(s.safe)
			return
		}
		<-twin.over
	}
	f := flight{writer: w, s: s, buffer: buffer, results: make(chan outcome), writes: map[policies.StoreID]*outgoing{}}
	f.run()
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.shipping, hash)
	close(s.over)
}

// flight sends one blob to all its stores at once.
type flight struct {
	*writer
	s       *shipment
	buffer  *blob.Buffer
	sums    transfer.Sums
	results chan outcome
	writes  map[policies.StoreID]*outgoing
	// good has the copies that exist, promised those that run or are owed, and
	// failed the stores that would not take the blob.
	good, promised, failed policies.Set
	view                   *fleet.View
	cause                  error
	announced              bool
}

type outgoing struct {
	started atomic.Bool
	began   time.Time
	cancel  context.CancelFunc
}

type outcome struct {
	store policies.StoreID
	err   error
}

func (f *flight) run() {
	f.cause = f.confirmExisting()
	if f.cause == nil {
		f.cause = f.plan()
	}
	var lag <-chan time.Time
	for len(f.writes) > 0 {
		if f.isSafe() && lag == nil {
			lag = time.After(lagLimit)
		}
		if f.isSafe() && !f.announced && f.onlyLaggards() {
			f.leaveBehind()
		}
		select {
		case result := <-f.results:
			f.land(result)
		case <-lag:
			f.leaveBehind()
		}
	}
	f.announce()
}

// isSafe reports whether the copies so far would do if no more came. Those in a pool alone do not.
func (f *flight) isSafe() bool {
	return !f.good.Empty() && (f.s.blob.Version.Seq > 0 || f.view.Anchored(f.view.Need(f.s.demand), f.good))
}

// confirmExisting finds the copies that the stores have of these bytes already.
func (f *flight) confirmExisting() (err error) {
	var b metadb.Blob
	if err = f.DB.View(f.ctx, func(r *metadb.Reader) { b, _ = r.BlobNamed(f.s.blob.Hash) }); err != nil || b.ID == 0 || b.Journal {
		return err
	}
	// This command may have written them itself, and not recorded that yet.
	if err = f.update(func(*metadb.Tx) {}); err != nil {
		return err
	}
	if err = f.DB.View(f.ctx, func(r *metadb.Reader) {
		f.view = f.Fleet.ViewIn(r)
		b, _ = r.Blob(b.ID)
	}); err != nil {
		return err
	}
	// No audit rereads a blob that nothing needs, and gc may have deleted all but a rotten copy.
	depth := Exists
	if len(b.Demands) == 0 && b.Staged.IsZero() {
		depth = RereadFree
	}
	f.good, err = f.Confirm(f.ctx, f.view, b, b.Good.Intersect(f.view.Reachable).Intersect(f.view.Need(f.s.demand).Allowed), depth)
	return err
}

// plan records the intent to write to the stores that should get a copy, and starts the writes.
func (f *flight) plan() error {
	var targets []policies.StoreID
	var b metadb.Blob
	err := f.update(func(tx *metadb.Tx) {
		f.view = f.Fleet.ViewIn(tx.Reader)
		var rules []string
		if f.s.packed {
			rules = []string{f.s.demand.Rule}
		}
		b = tx.Stage(f.s.blob.Hash, f.s.blob.Size, rules...)
		targets = f.targets(b)
		for _, id := range targets {
			tx.IntendCopy(b.ID, id)
		}
	})
	if err != nil {
		return err
	}
	if !f.announced {
		f.s.blob = b
	}
	for _, id := range targets {
		f.start(id)
	}
	return nil
}

func (f *flight) targets(b metadb.Blob) []policies.StoreID {
	p := policies.Placement{Holding: b.Holding, Size: b.Size, Avoid: f.failed}
	p.Demands, p.Fence, p.Journal = []policies.Demand{f.s.demand}, nil, b.Version.Seq > 0
	p.Good = f.good.Union(f.promised).Union(b.Good.Without(f.view.Reachable))
	world := f.view.World
	if p.Journal {
		// A store that had no room for a blob may well have it for an entry.
		world.Refusing = policies.Set{}
	}
	if f.good.Union(f.promised).Empty() {
		p.Good = policies.Set{}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	p.Prefer = f.prefer
	targets := world.Targets(p)
	if f.firstCopy && !p.Journal {
		targets = targets[:min(len(targets), 1-min(f.good.Union(f.promised).Len(), 1))]
	}
	if !p.Journal && len(targets) > 0 {
		f.prefer = f.good.Union(f.promised)
		for _, id := range targets {
			f.prefer.Add(id)
		}
	}
	return targets
}

func (f *flight) start(id policies.StoreID) {
	ctx, cancel := context.WithCancel(f.ctx)
	out, link := &outgoing{began: time.Now(), cancel: cancel}, f.view.Member(id).Link
	f.writes[id], f.promised = out, f.promised.With(id)
	b, write := f.s.blob, transfer.Write{Buffer: f.buffer, Sums: &f.sums, Started: func() { out.started.Store(true) }}
	go func() {
		defer cancel()
		f.results <- outcome{id, f.write(ctx, link, b, write)}
	}()
}

func (f *flight) land(result outcome) {
	only, took := policies.Only(result.store), time.Since(f.writes[result.store].began)
	delete(f.writes, result.store)
	f.mu.Lock()
	f.landed = append(f.landed, landing{blob: f.s.blob.ID, store: result.store, good: result.err == nil, absent: leftNothing(result.err)})
	if result.err == nil && took < lagLimit {
		f.lagging = f.lagging.Without(only)
	}
	f.mu.Unlock()
	switch {
	case result.err == nil:
		f.good = f.good.Union(only)
		if f.s.blob.Version.Seq == 0 {
			f.written.Add(f.s.blob.Size)
		}
	case errors.Is(result.err, context.Canceled):
		f.owe(f.s.blob)
	default:
		f.promised, f.failed = f.promised.Without(only), f.failed.Union(only)
		f.cause = cmp.Or(f.plan(), result.err)
	}
}

func (f *flight) onlyLaggards() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for id := range f.writes {
		if !f.lagging.Has(id) {
			return false
		}
	}
	return true
}

// leaveBehind stops waiting for slow stores. Those that have not even begun get
// their copy later, so that they hold no memory meanwhile.
func (f *flight) leaveBehind() {
	f.mu.Lock()
	for id, out := range f.writes {
		if f.lagging.Add(id); !out.started.Load() {
			out.cancel()
		}
	}
	f.mu.Unlock()
	f.announce()
}

func (f *flight) announce() {
	if f.announced {
		return
	}
	f.announced = true
	if !f.isSafe() {
		f.s.err = cmp.Or(context.Cause(f.ctx), f.cause)
		if f.view != nil && !Fatal(f.ctx, f.s.err) {
			if f.s.err == nil {
				f.s.err = errors.New(f.view.Obstacles(policies.Holding{Demands: []policies.Demand{f.s.demand}, Journal: f.s.blob.Version.Seq > 0}))
			}
			f.s.err = fmt.Errorf("no store took it: %w", f.s.err)
		}
	} else if Fatal(f.ctx, f.cause) {
		f.s.err = f.cause
	}
	close(f.s.safe)
}
