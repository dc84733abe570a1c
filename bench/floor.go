//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

const floorBlobSize = 16 * mib

// floor is what the hardware allows: a bare loop that reads, hashes and writes
// the same bytes as gems, with no process to start, no catalog and one sync.
type floor struct {
	*workspace
	blobs []floorBlob
}

// floorBuffers are reused by every run, one for each worker.
var floorBuffers = sync.OnceValue(func() (buffers [workers][]byte) {
	for i := range buffers {
		buffers[i] = blob.NewBuffer(floorBlobSize).Data
	}
	return buffers
})

type floorBlob struct {
	name    string
	extents []extent
	size    int
	hash    [sha256.Size]byte
}

// extent is a range of a file, and where it starts in its blob.
type extent struct {
	path          string
	offset        int64
	start, length int
}

func newFloor(w *workspace) tool {
	// Little data is cut finer, so that every worker has some.
	limit := min(floorBlobSize, roundUp(int(w.data.bytes()/workers)+1))
	return &floor{workspace: w, blobs: cutBlobs(w.data.files, limit)}
}

func roundUp(size int) int { return (size + pageSize - 1) / pageSize * pageSize }

// cutBlobs lays the files end to end and cuts them every limit bytes.
func cutBlobs(files []file, limit int) []floorBlob {
	var blobs []floorBlob
	for _, f := range files {
		for offset, more := int64(0), true; more; more = offset < f.size {
			if len(blobs) == 0 || blobs[len(blobs)-1].size == limit {
				blobs = append(blobs, floorBlob{name: fmt.Sprint("blob-", len(blobs))})
			}
			last := &blobs[len(blobs)-1]
			length := int(min(f.size-offset, int64(limit-last.size)))
			last.extents = append(last.extents, extent{f.path, offset, last.size, length})
			last.size += length
			offset += int64(length)
		}
	}
	return blobs
}

// start gives a backend the marker without which it writes nothing.
func (f *floor) start(ctx context.Context) error {
	return together(f.stores, func(p place) error {
		if s, ok := p.(served); ok {
			return s.write(ctx, store.MarkerName, nil)
		}
		return nil
	})
}

func (f *floor) dataFolder() string { return "" }
func (f *floor) stop() error        { return nil }

func (f *floor) actions() map[task]action {
	return map[task]action{
		taskPut:    {run: f.put},
		taskVerify: {run: f.verify},
		taskRepair: {run: f.repair},
		taskGet:    {run: f.get},
	}
}

// buffer is a worker's memory, cut to a blob's size and padded for direct I/O.
func (b *floorBlob) buffer(worker int) []byte {
	return floorBuffers()[worker][:roundUp(b.size)]
}

func (f *floor) put(ctx context.Context) error {
	return spread(ctx, len(f.blobs), func(worker, i int) error {
		b := &f.blobs[i]
		buffer := b.buffer(worker)
		for _, e := range b.extents {
			part := buffer[e.start:][:e.length]
			if err := readRange(filepath.Join(f.data.root, e.path), e.offset, part); err != nil {
				return err
			}
			sha256.Sum256(part) // Stands for the file's own hash.
		}
		b.hash = sha256.Sum256(buffer)
		return together(f.stores, func(store place) error { return store.write(ctx, b.name, buffer) })
	})
}

// load reads a blob from a store and checks it.
func (f *floor) load(ctx context.Context, worker int, store place, b *floorBlob) ([]byte, error) {
	buffer := b.buffer(worker)
	if err := store.read(ctx, b.name, buffer); err != nil {
		return nil, err
	}
	if sha256.Sum256(buffer) != b.hash {
		return nil, fmt.Errorf("%s is corrupt", b.name)
	}
	return buffer, nil
}

func (f *floor) verify(ctx context.Context) error {
	return spread(ctx, len(f.blobs)*copies, func(worker, i int) error {
		from := f.stores[i%copies]
		if s, ok := from.(served); ok {
			from = s.directory // A file server hashes on its own side.
		}
		_, err := f.load(ctx, worker, from, &f.blobs[i/copies])
		return err
	})
}

func (f *floor) repair(ctx context.Context) error {
	return spread(ctx, len(f.blobs), func(worker, i int) error {
		buffer, err := f.load(ctx, worker, f.stores[i%victim], &f.blobs[i])
		if err != nil {
			return err
		}
		return f.stores[victim].write(ctx, f.blobs[i].name, buffer)
	})
}

func (f *floor) get(ctx context.Context) error {
	if err := f.data.makeFolders(f.restored()); err != nil {
		return err
	}
	return spread(ctx, len(f.blobs), func(worker, i int) error {
		buffer, err := f.load(ctx, worker, f.stores[i%copies], &f.blobs[i])
		if err != nil {
			return err
		}
		for _, e := range f.blobs[i].extents {
			if err := writeRange(filepath.Join(f.restored(), e.path), e.offset, buffer[e.start:][:e.length]); err != nil {
				return err
			}
		}
		return nil
	})
}
