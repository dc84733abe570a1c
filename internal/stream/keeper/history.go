package keeper

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/metadb"
)

const (
	// These bound the sealed files that are in memory, for how long, and those that are being read.
	historyBytes, historyFiles = 64 << 20, 256
	historyIdle                = 10 * time.Second
	historyLoaders             = 2
)

// history shares sealed files among their readers.
type history struct {
	loading *semaphore.Weighted

	mu sync.Mutex
	// files has the most recently used last.
	files []*loaded
}

// loaded is a sealed file. Its turn is held while it is being read.
type loaded struct {
	index, data client.FileID
	turn        *semaphore.Weighted
	batches     []client.Batch
	// size and used are guarded by history's mu.
	size int
	used time.Time
}

// visit returns some sealed records from a position on.
func (h *history) visit(ctx context.Context, shelf Shelf, d *definition, from int64) ([]client.Batch, error) {
	var index, data metadb.Record
	if err := shelf.DB.View(ctx, func(r *metadb.Reader) {
		index, _ = r.LastLive(indexPath(d.Name, 0), indexPath(d.Name, from+1))
		if path := d.dataPath(firstOf(index.Path)); index.ID != 0 {
			data, _ = r.LastLive(path, path+"\x01")
		}
	}); err != nil {
		return nil, err
	}
	f := h.find(index.ID, data.ID)
	if err := f.turn.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer f.turn.Release(1)
	if f.batches == nil && index.ID != 0 {
		if err := h.load(ctx, shelf, d, f, &index, &data); err != nil {
			return nil, err
		}
	}
	var batches []client.Batch
	for _, b := range f.batches {
		if b.End() > from && len(batches) < visitBytes/historyBatch {
			b.Packed = slices.Clip(b.Packed)
			batches = append(batches, b.From(from))
		}
	}
	if len(batches) == 0 {
		return nil, client.Errorf(client.CodeNotFound, "no file of stream %q has position %d; run `gemsctl recover` once every store is back, or begin at a later position", d.Name, from)
	}
	return batches, nil
}

func (h *history) find(index, data client.FileID) *loaded {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := &loaded{index: index, data: data, turn: semaphore.NewWeighted(1)}
	if i := slices.IndexFunc(h.files, func(f *loaded) bool { return f.index == index && f.data == data }); i >= 0 {
		f = h.files[i]
		h.files = slices.Delete(h.files, i, i+1)
	}
	f.used, h.files = time.Now(), append(h.files, f)
	return f
}

// shrink drops the files that are too many, or that nobody reads.
func (h *history) shrink() {
	h.mu.Lock()
	defer h.mu.Unlock()
	size := 0
	for i, f := range slices.Backward(h.files) {
		if size += f.size; size > historyBytes && size > f.size || len(h.files)-i > historyFiles || time.Since(f.used) > historyIdle {
			h.files = slices.Delete(h.files, 0, i+1)
			return
		}
	}
}

func (h *history) load(ctx context.Context, shelf Shelf, d *definition, f *loaded, index, data *metadb.Record) error {
	if err := h.loading.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer h.loading.Release(1)
	x, err := shelf.readIndex(ctx, d, index)
	var text []byte
	switch {
	case err != nil || x.Size == 0:
	case data.ID == 0:
		return shelf.hole(ctx, d, &x)
	default:
		buffer := blob.NewBuffer(int(min(data.Size, config.MaxSealSize)))
		defer buffer.Release()
		text, err = buffer.Data, shelf.readInto(ctx, data, buffer.Data)
	}
	if err != nil {
		return fmt.Errorf("reading stream %q: %w", d.Name, err)
	}
	if f.batches, err = x.records(text, d.Format); err != nil {
		return client.Errorf(client.CodeNotFound, "%q is not the file that stream %q sealed: %v; begin at position %d to go on after it", d.dataPath(x.First), d.Name, err, x.End)
	}
	h.mu.Lock()
	for _, b := range f.batches {
		f.size += cap(b.Packed)
	}
	h.mu.Unlock()
	h.shrink()
	return nil
}

// hole names the run of removed files that begins with an index's.
func (s Shelf) hole(ctx context.Context, d *definition, x *index) error {
	files, end := fmt.Sprintf("%q", d.dataPath(x.First)), x.End
	if err := s.DB.View(ctx, func(r *metadb.Reader) {
		following := r.LiveFrom(d.dataPath(x.End), d.Name+"/:", historyFiles)
		if i := slices.IndexFunc(following, func(f metadb.Record) bool {
			return f.Path.Parent() == d.Name && archive.IsSealedName(f.Path.Base(), d.Format)
		}); i >= 0 && firstOf(following[i].Path) > x.End {
			end = firstOf(following[i].Path)
			last, _ := r.LastLive(indexPath(d.Name, 0), indexPath(d.Name, end))
			files += fmt.Sprintf(" to %q", d.dataPath(firstOf(last.Path)))
		}
	}); err != nil {
		return err
	}
	return client.Errorf(client.CodeNotFound, "records %d to %d of stream %q were removed with %s; bring them back with `gemsctl undelete`, or begin at position %d", x.First, end-1, d.Name, files, end)
}

// firstFileAfter finds where the first file begins whose last record is not before a time, or else end.
// An index has the time of its last record, so the search reads no file.
func (s Shelf) firstFileAfter(ctx context.Context, name client.Path, at time.Time, end int64) (int64, error) {
	return metadb.Get(ctx, s.DB, func(r *metadb.Reader) int64 {
		low, high := int64(0), end
		for low < high {
			middle := low + (high-low)/2
			if x, found := r.LastLive(indexPath(name, 0), indexPath(name, middle+1)); !found || x.MTime.Before(at) {
				low = middle + 1
			} else {
				high = min(firstOf(x.Path), middle)
			}
		}
		return high
	})
}
