package node

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/internal/config"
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

	// names serialises the changes to each name, so that none is counted twice.
	names [256]sync.Mutex
	seed  maphash.Seed
	// counting is held for reading by every change, so that a count sees none.
	counting sync.RWMutex

	mu      sync.Mutex
	used    int64
	counted bool
}

func newFolder(path string, capacity int64) *folder {
	return &folder{Store: dir.New(path), capacity: capacity, marked: func(context.Context) {}, seed: maphash.MakeSeed()}
}

func (f *folder) keepCount(ctx context.Context) {
	for f.capacity > 0 {
		_ = f.count(ctx) // the next call that needs the count reports why there is none
		if !sleep(ctx, recountEvery) {
			return
		}
	}
}

func (f *folder) count(ctx context.Context) error {
	f.counting.Lock()
	defer f.counting.Unlock()
	var used int64
	err := f.List(ctx, "", func(o store.Object) error {
		used += o.Size
		return nil
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.used, f.counted = used, err == nil
	return err
}

// usage counts the folder if that has not been done.
func (f *folder) usage(ctx context.Context) (int64, error) {
	f.mu.Lock()
	used, counted := f.used, f.counted
	f.mu.Unlock()
	if counted {
		return used, nil
	}
	if err := f.count(ctx); err != nil {
		return 0, err
	}
	return f.usage(ctx)
}

// reserve adds to the count, unless that would pass the cap.
func (f *folder) reserve(bytes int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if bytes > 0 && f.used+bytes > f.capacity {
		return false
	}
	f.used += bytes
	return true
}

// change runs a call that may leave size bytes under a name. They count in full while
// it runs, since an old object stays until the new one is complete.
func (f *folder) change(ctx context.Context, name string, size int64, call func() error) error {
	if f.capacity == 0 {
		return call()
	}
	if _, err := f.usage(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.counting.RLock()
	defer f.counting.RUnlock()
	one := &f.names[maphash.String(f.seed, name)%uint64(len(f.names))]
	one.Lock()
	defer one.Unlock()
	if !f.reserve(size) {
		return fmt.Errorf("the node %w: its owner allows %s; raise capacity in its %s, or add a store",
			store.ErrNoRoom, strings.ReplaceAll(humanize.Bytes(uint64(f.capacity)), " ", ""), config.NodeFile)
	}
	// What is there decides, as a call that fails may still have had its effect.
	sizeNow := func() int64 {
		found, _ := f.Stat(context.WithoutCancel(ctx), name)
		return found.Size
	}
	before := sizeNow()
	err := call()
	after := sizeNow()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.used += after - before - size
	return err
}

// Put implements store.Store.
func (f *folder) Put(ctx context.Context, name string, body store.Body) error {
	if name == store.ProbeName || name == store.MarkerName {
		// A store is being adopted or tested, perhaps on another disk than was counted.
		f.mu.Lock()
		f.counted = f.counted && f.isMarked(ctx)
		f.mu.Unlock()
	}
	err := f.change(ctx, name, int64(len(body.Data)), func() error { return f.Store.Put(ctx, name, body) })
	if err == nil && name == store.MarkerName {
		f.marked(ctx)
	}
	return err
}

func (f *folder) isMarked(ctx context.Context) bool {
	_, err := f.Stat(ctx, store.MarkerName)
	return err == nil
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
	used, err := f.usage(ctx)
	space.Total, space.Free = min(space.Total, f.capacity), min(space.Free, max(f.capacity-used, 0))
	return space, err
}
