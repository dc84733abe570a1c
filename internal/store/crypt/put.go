package crypt

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"filippo.io/age"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, name string, body store.Body) error {
	if name == store.MarkerName {
		return s.putMarker(ctx, body)
	}
	k, err := s.keyFor(ctx, name)
	if err != nil {
		return err
	}
	stored := store.Body{SHA256: blob.Sum(nil), Tick: plainTicks(body.Tick, prefixSize), Chunk: body.Chunk}
	if len(body.Data) > 0 {
		c, release := share(k, body)
		defer release()
		if c.once.Do(func() { c.seal(k, body.Data) }); c.err != nil {
			return c.err
		}
		stored.Data, stored.SHA256 = c.buffer.Data, c.hash
	}
	if body.Stored != nil {
		// The caller hashes them, which need not delay the write.
		var showing sync.WaitGroup
		showing.Go(func() { body.Stored(stored.Data) })
		defer showing.Wait()
	}
	return s.inner.Put(ctx, k.hide(name), stored)
}

// ciphertext is one object, encrypted once for all the stores that are writing
// it with one key. Memory then grows with the blobs in flight, not with the stores.
type ciphertext struct {
	users  int
	once   sync.Once
	buffer *blob.Buffer
	hash   blob.Hash
	err    error
}

type plaintext struct {
	key   string
	start *byte
	size  int
	hash  blob.Hash
}

var (
	inFlightMu sync.Mutex
	inFlight   = map[plaintext]*ciphertext{}
)

func share(k *key, body store.Body) (_ *ciphertext, release func()) {
	id := plaintext{string(k.marker), &body.Data[0], len(body.Data), body.SHA256}
	inFlightMu.Lock()
	defer inFlightMu.Unlock()
	c := inFlight[id]
	if c == nil {
		c = &ciphertext{buffer: blob.NewBuffer(int(storedSize(int64(id.size))))}
		inFlight[id] = c
	}
	c.users++
	return c, func() {
		inFlightMu.Lock()
		defer inFlightMu.Unlock()
		if c.users--; c.users == 0 {
			delete(inFlight, id)
			c.buffer.Release()
		}
	}
}

func (c *ciphertext) seal(k *key, data []byte) {
	out := bytes.NewBuffer(c.buffer.Data[:0])
	w, err := age.Encrypt(out, k.identity.Recipient())
	if err == nil {
		_, err = w.Write(data)
	}
	if err == nil {
		err = w.Close()
	}
	if err == nil && out.Len() != len(c.buffer.Data) {
		err = fmt.Errorf("age wrote %d bytes where gems expects %d; report this as a bug", out.Len(), len(c.buffer.Data))
	}
	c.hash, c.err = blob.Sum(c.buffer.Data), err
}
