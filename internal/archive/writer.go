package archive

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// writer is one command's writes to the stores. It keeps the blobs that it uses
// locked, and remembers which still owe a copy to a slow store.
type writer struct {
	*Archive
	ctx       context.Context
	firstCopy bool
	flying    sync.WaitGroup
	// written counts the data bytes of every copy.
	written *atomic.Int64

	mu     sync.Mutex
	locked map[blob.Hash]func()
	// shipping has the blobs that are on their way, so that none is sent twice.
	shipping map[blob.Hash]*shipment
	// landed has the writes that the catalog has not heard of yet.
	landed []landing
	// owing has the blobs that may lack copies, with their sizes.
	owing           map[metadb.BlobID]int64
	prefer, lagging policies.Set
}

// writing runs a command's writes, and then sees to the copies that are still owed.
func (a *Archive) writing(ctx context.Context, progress client.ProgressFunc, write func(*writer) error) error {
	w := &writer{
		Archive: a, ctx: ctx, written: new(atomic.Int64),
		locked: map[blob.Hash]func(){}, shipping: map[blob.Hash]*shipment{}, owing: map[metadb.BlobID]int64{},
	}
	defer func() {
		for _, unlock := range w.locked {
			unlock()
		}
	}()
	err := write(w)
	if settled := w.settle(); err != nil || settled != nil {
		return errors.Join(err, settled)
	}
	return w.payOwed(ctx, progress)
}

// changing runs a command that commits changes to records, alone.
func (a *Archive) changing(ctx context.Context, change func(*writer) error) error {
	return a.writing(ctx, client.NoProgress, func(w *writer) error { return a.exclusively(ctx, func() error { return change(w) }) })
}

// hold keeps a blob from being deleted until the command ends.
func (w *writer) hold(hash blob.Hash) {
	unlock := w.Locks.Share(hash)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.locked[hash] != nil {
		unlock()
	} else {
		w.locked[hash] = unlock
	}
}

func (w *writer) owe(b metadb.Blob) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.firstCopy || b.Journal {
		w.owing[b.ID] = b.Size
	}
}

// update is a transaction that first records the writes that have landed.
func (w *writer) update(write func(*metadb.Tx)) error {
	var landed []landing
	err := w.DB.Update(w.ctx, func(tx *metadb.Tx) {
		w.mu.Lock()
		landed, w.landed = w.landed, nil
		w.mu.Unlock()
		for _, l := range landed {
			w.record(tx, l)
		}
		write(tx)
	})
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.landed = append(landed, w.landed...)
	}
	return err
}

// settle waits for the writes in flight, and records them.
func (w *writer) settle() error {
	w.flying.Wait()
	if len(w.landed) == 0 {
		return nil
	}
	return w.update(func(*metadb.Tx) {})
}

// payOwed fills the stores that were left behind, from finished copies.
func (w *writer) payOwed(ctx context.Context, progress client.ProgressFunc) error {
	var total int64
	for _, size := range w.owing {
		total += size
	}
	var done atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Parallel)
	for _, id := range slices.Sorted(maps.Keys(w.owing)) {
		group.Go(func() error {
			written, err := w.fill(ctx, id, w.prefer, policies.Set{})
			w.written.Add(written)
			if now := done.Add(w.owing[id]); written > 0 {
				progress(client.Progress{Phase: "completing copies", Done: now, Total: total})
			}
			return err
		})
	}
	return group.Wait()
}
