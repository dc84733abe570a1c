package node

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/dir"
)

// recountEvery is how soon files that others have added or purged are noticed.
const recountEvery = time.Hour

// folder is the served folder, within its owner's cap on the bytes of all the files in it.
type folder struct {
	store.Store
	// capacity is zero for no cap.
	capacity int64
	// marked is called when the marker has been written.
	marked func(context.Context)
	// lent is how much of the capacity the copies of streams take.
	lent func() int64

	// names serialises the changes to each name, so that none is counted twice.
	names [256]sync.Mutex
	seed  maphash.Seed
	// counting lets one count run at a time.
	counting sync.Mutex
	counted  atomic.Bool

	mu sync.Mutex
	// used is on the disk, and reserved on its way there. grown was written since the last count began.
	used, reserved, grown int64
}

func newFolder(path string, capacity int64) *folder {
	return &folder{Store: dir.New(path), capacity: capacity, marked: func(context.Context) {}, lent: func() int64 { return 0 }, seed: maphash.MakeSeed()}
}

func (f *folder) keepCount(ctx context.Context) {
	for f.capacity > 0 {
		_ = f.count(ctx, true) // the next call that needs the count reports why there is none
		if sleep.For(ctx, recountEvery) != nil {
			return
		}
	}
}

// count lists the folder, if that is still to do or again is set. Writes go on meanwhile, and
// may count twice until the next time, which errs on the owner's side.
func (f *folder) count(ctx context.Context, again bool) error {
	if !again && f.counted.Load() {
		return nil
	}
	f.counting.Lock()
	defer f.counting.Unlock()
	if !again && f.counted.Load() {
		return nil
	}
	f.locked(func() { f.grown = 0 })
	var listed int64
	err := f.List(ctx, "", func(o store.Object) error {
		listed += o.Size
		return nil
	})
	if err == nil {
		f.locked(func() { f.used = listed + f.grown })
		f.counted.Store(true)
	}
	return err
}

func (f *folder) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// reserve sets room aside, unless that would pass the cap.
func (f *folder) reserve(bytes int64) (ok bool) {
	f.locked(func() {
		if ok = bytes == 0 || f.used+f.reserved+f.lent()+bytes <= f.capacity; ok {
			f.reserved += bytes
		}
	})
	return ok
}

// spare is how much of the capacity the folder's files leave.
func (f *folder) spare(ctx context.Context) (bytes int64) {
	_ = f.count(ctx, false) // a folder that cannot be listed takes no files either
	f.locked(func() { bytes = f.capacity - f.used - f.reserved })
	return bytes
}

// change runs a call that may leave size bytes under a name. They count in full while
// it runs, since an old object stays until the new one is complete.
func (f *folder) change(ctx context.Context, name string, size int64, call func() error) error {
	if f.capacity == 0 {
		return call()
	}
	if err := f.count(ctx, false); err != nil && size > 0 {
		return err
	}
	one := &f.names[maphash.String(f.seed, name)%uint64(len(f.names))]
	one.Lock()
	defer one.Unlock()
	if !f.reserve(size) {
		return fmt.Errorf("the node %w: its owner allows %s; raise capacity in its %s, or add a store",
			store.ErrNoRoom, humanize.Bytes(uint64(f.capacity)), config.NodeFile)
	}
	// What is there decides, as a call that fails may still have had its effect.
	sizeNow := func() int64 {
		found, _ := f.Stat(context.WithoutCancel(ctx), name)
		return found.Size
	}
	before := sizeNow()
	err := call()
	growth := sizeNow() - before
	f.locked(func() { f.used, f.reserved, f.grown = f.used+growth, f.reserved-size, f.grown+max(growth, 0) })
	return err
}

// Put implements store.Store.
func (f *folder) Put(ctx context.Context, name string, body store.Body) error {
	if name == store.ProbeName {
		// A blank disk that is being adopted is not the one that was counted.
		if _, err := f.Stat(ctx, store.MarkerName); err != nil {
			f.counted.Store(false)
		}
	}
	err := f.change(ctx, name, int64(len(body.Data)), func() error { return f.Store.Put(ctx, name, body) })
	if err == nil && name == store.MarkerName {
		f.marked(ctx)
	}
	return err
}

// Delete implements store.Store.
func (f *folder) Delete(ctx context.Context, name string) error {
	return f.change(ctx, name, 0, func() error { return f.Store.Delete(ctx, name) })
}

// Space implements store.Store.
func (f *folder) Space(ctx context.Context) (store.Space, error) {
	space, err := f.Store.Space(ctx)
	if err != nil || f.capacity == 0 {
		return space, err
	}
	err = f.count(ctx, false)
	f.locked(func() {
		space.Total, space.Free = min(space.Total, f.capacity), min(space.Free, max(f.capacity-f.used-f.lent(), 0))
	})
	return space, err
}
