package relay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/transfer"
)

const (
	cacheBytes, cacheBlobs = 8 * blob.TargetSize, 256
	// A blob that was used within stillWanted is not pushed out, or more readers than
	// there is room for would have a whole blob loaded for every piece.
	stillWanted = 2 * time.Second
	cacheLife   = time.Minute
)

// cache holds recent blobs whose hashes have been checked.
type cache struct {
	mu sync.Mutex
	// entries has the least recently used first.
	entries []*entry
	bytes   int64
}

type entry struct {
	hash blob.Hash
	room int64
	used time.Time
	// buffer is set by the time that loaded is closed, unless the load failed.
	buffer *blob.Buffer
	loaded chan struct{}
	expiry *time.Timer
}

// claim returns a blob's entry, or nil if there is no room. The caller must fill a fresh one.
func (c *cache) claim(hash blob.Hash, size int64) (e *entry, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.entries, func(e *entry) bool { return e.hash == hash }); i >= 0 {
		e = c.entries[i]
		e.used = time.Now()
		c.entries = append(slices.Delete(c.entries, i, i+1), e)
		return e, false
	}
	room := transfer.Footprint(size)
	for c.bytes+room > cacheBytes || len(c.entries) == cacheBlobs {
		if oldest := c.entries[0]; oldest.expiry == nil || time.Since(oldest.used) < stillWanted {
			return nil, false
		}
		c.drop(c.entries[0])
	}
	e = &entry{hash: hash, room: room, used: time.Now(), loaded: make(chan struct{})}
	c.entries, c.bytes = append(c.entries, e), c.bytes+room
	return e, true
}

// fill takes over a reference to the buffer. A nil one is remembered too, so that a
// damaged blob is not loaded again for each piece.
func (c *cache) fill(e *entry, buffer *blob.Buffer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.buffer = buffer
	life := cacheLife
	if buffer == nil {
		life = stillWanted
	}
	e.expiry = time.AfterFunc(life, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.drop(e)
	})
	close(e.loaded)
}

// drop forgets an entry that has been filled.
func (c *cache) drop(e *entry) {
	if i := slices.Index(c.entries, e); i >= 0 {
		c.entries, c.bytes = slices.Delete(c.entries, i, i+1), c.bytes-e.room
		if e.expiry.Stop(); e.buffer != nil {
			e.buffer.Release()
			e.buffer = nil
		}
	}
}

func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range slices.Clone(c.entries) {
		if e.expiry != nil {
			c.drop(e)
		}
	}
}

func (c *cache) keep(hash blob.Hash, buffer *blob.Buffer) {
	if e, fresh := c.claim(hash, int64(len(buffer.Data))); fresh {
		buffer.Retain()
		c.fill(e, buffer)
	}
}

func (c *cache) copyOut(e *entry, offset int64, p []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return e.buffer != nil && offset < int64(len(e.buffer.Data)) && copy(p, e.buffer.Data[offset:]) == len(p)
}

// recall fills p from memory, and first loads the blob there if there is room.
func (c *Carrier) recall(ctx context.Context, source *transfer.Link, job mesh.Job, offset int64, p []byte) bool {
	e, fresh := c.recent.claim(job.Hash, job.Size)
	if e == nil {
		return false
	}
	if fresh {
		sources := transfer.Sources{Good: []*transfer.Link{source}, Blame: func(*transfer.Link, error) bool { return false }}
		c.disk.begin()
		// After an error the pieces are read one by one, which reports it.
		buffer, err := sources.Fetch(ctx, transfer.Whole(job.Object, job.Size), job.Hash)
		if err != nil {
			c.disk.end(0)
		} else {
			c.disk.end(len(buffer.Data))
		}
		c.recent.fill(e, buffer)
	}
	select {
	case <-e.loaded:
		return c.recent.copyOut(e, offset, p)
	case <-ctx.Done():
		return false
	}
}
