package transfer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

// Write is one object to put on a store.
type Write struct {
	Name   string
	Buffer *blob.Buffer
	Hash   blob.Hash
	// Pace may be nil.
	Pace Pace
	// Started, if set, is called once the write has its turn.
	Started func()
	// Digested, if set, is given the digest to record, where the store needs one.
	Digested func(Digest)
	// Sums, if set, is shared by the writes of one buffer.
	Sums *Sums
}

// Put writes an object durably.
func (l *Link) Put(ctx context.Context, w Write) error {
	return l.do(ctx, call{
		slot: l.writes, pace: w.Pace, ended: w.Buffer.Release,
		started: func() {
			w.Buffer.Retain()
			if w.Started != nil {
				w.Started()
			}
		},
		run: func(ctx context.Context, tick store.Tick) error {
			body := store.Body{Data: w.Buffer.Data, SHA256: w.Hash, Tick: tick}
			if w.Pace != nil {
				body.Chunk = w.Pace.Chunk()
			}
			return l.putDigesting(ctx, w, body)
		},
	})
}

// PutSmall writes a marker or a claim, without waiting for a turn.
func (l *Link) PutSmall(ctx context.Context, name string, data []byte) error {
	return l.do(ctx, call{run: func(ctx context.Context, tick store.Tick) error {
		return l.store.Put(ctx, name, store.Body{Data: data, SHA256: blob.Sum(data), Tick: tick})
	}})
}

// smallLimit bounds what ReadSmall reads.
const smallLimit = 16 << 10

// ReadSmall reads the start of an object, without waiting for a turn.
func (l *Link) ReadSmall(ctx context.Context, name string) ([]byte, error) {
	return answer(ctx, l, func(ctx context.Context) ([]byte, error) {
		data := make([]byte, smallLimit)
		n, err := l.store.Read(ctx, name, 0, data, store.NoTick)
		return data[:n], err
	})
}

// Range is part of an object.
type Range struct {
	Name           string
	Offset, Length int64
	// Whole says that the object should end there, so one more byte is asked for.
	Whole bool
}

// Read returns what the store has in a range, unchecked. It may be shorter, or
// for a whole object one byte longer.
func (l *Link) Read(ctx context.Context, r Range) (*blob.Buffer, error) {
	buffer, err := l.read(ctx, r, nil)
	if buffer != nil {
		return buffer, nil
	}
	return nil, err
}

// read returns bytes and ErrCorrupt together if an encoder found them damaged, as
// parts may be intact.
func (l *Link) read(ctx context.Context, r Range, outrun func(elapsed, silent time.Duration, moved int64) bool) (*blob.Buffer, error) {
	l.reading.Add(1)
	defer l.reading.Add(-1)
	buffer := blob.NewBuffer(int(r.Length))
	into := buffer.Data
	if r.Whole {
		into = into[:len(into)+1]
	}
	var n int
	var damage error
	err := l.do(ctx, call{
		slot: l.reads, started: buffer.Retain, ended: buffer.Release, outrun: outrun,
		run: func(ctx context.Context, tick store.Tick) (err error) {
			began := time.Now()
			if n, err = l.store.Read(ctx, r.Name, r.Offset, into, tick); err == nil {
				l.learn(int64(n), time.Since(began))
			}
			l.cold.Store(errors.Is(err, store.ErrCold))
			if errors.Is(err, store.ErrDamaged) {
				damage, err = err, nil
			}
			return err
		},
	})
	if err != nil {
		buffer.Release()
		return nil, err
	}
	buffer.Data = into[:n]
	return buffer, damage
}

// ReadInto fills p from an object, unchecked, and returns how much it read. After
// an error the store may still write to p, so the caller must not use it again.
func (l *Link) ReadInto(ctx context.Context, name string, offset int64, p []byte) (int, error) {
	l.reading.Add(1)
	defer l.reading.Add(-1)
	return result(ctx, l, call{slot: l.reads}, func(ctx context.Context, tick store.Tick) (int, error) {
		return l.store.Read(ctx, name, offset, p, tick)
	})
}

// Stat describes one object.
func (l *Link) Stat(ctx context.Context, name string) (store.Object, error) {
	return answer(ctx, l, func(ctx context.Context) (store.Object, error) { return l.store.Stat(ctx, name) })
}

// Holds looks whether the store has an object, without reading it.
func (l *Link) Holds(ctx context.Context, o Object) (cold bool, err error) {
	found, err := l.Stat(ctx, o.Name)
	// The server's checksum is that of the stored bytes.
	if err == nil && (found.Size != o.Size || l.encoder == nil && !found.SHA256.IsZero() && found.SHA256 != o.Hash) {
		return false, ErrCorrupt
	}
	return found.Cold, err
}

// Space reports the medium's room.
func (l *Link) Space(ctx context.Context) (store.Space, error) { return answer(ctx, l, l.store.Space) }

// Advice names the store's own settings that undermine gems.
func (l *Link) Advice(ctx context.Context) ([]string, error) {
	if advisor, ok := l.store.(store.Advisor); ok {
		return answer(ctx, l, advisor.Advice)
	}
	return nil, nil
}

// Prepare creates the store's root.
func (l *Link) Prepare(ctx context.Context) error {
	return l.do(ctx, call{run: func(ctx context.Context, _ store.Tick) error { return l.store.Prepare(ctx) }})
}

// Delete removes an object.
func (l *Link) Delete(ctx context.Context, name string) error {
	return l.do(ctx, call{run: func(ctx context.Context, _ store.Tick) error { return l.store.Delete(ctx, name) }})
}

// List visits every object under a folder, and never after it has returned.
func (l *Link) List(ctx context.Context, folder string, visit func(store.Object)) error {
	var mu sync.Mutex
	over, visited := false, false
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	return l.do(ctx, call{spent: func() bool { return visited }, run: func(ctx context.Context, tick store.Tick) error {
		return l.store.List(ctx, folder, func(o store.Object) error {
			mu.Lock()
			defer mu.Unlock()
			if over {
				return context.Canceled
			}
			visited = true
			visit(o)
			return tick(0)
		})
	}})
}

// WhileIdle runs work with no write in flight, unless there is one now.
func (l *Link) WhileIdle(work func()) bool {
	if !l.writes.TryAcquire(int64(l.Transfers)) {
		return false
	}
	defer l.writes.Release(int64(l.Transfers))
	work()
	return true
}

// Close lets go of the store's idle connections.
func (l *Link) Close() {
	if closer, ok := l.store.(interface{ Close() }); ok {
		closer.Close()
	}
}

// answer makes a call that moves no data.
func answer[T any](ctx context.Context, l *Link, ask func(context.Context) (T, error)) (T, error) {
	return result(ctx, l, call{}, func(ctx context.Context, _ store.Tick) (T, error) { return ask(ctx) })
}

// result makes a call that returns something. That is read only on success, when
// the store has finished with it.
func result[T any](ctx context.Context, l *Link, c call, run func(context.Context, store.Tick) (T, error)) (none T, err error) {
	var value T
	c.run = func(ctx context.Context, tick store.Tick) (err error) {
		value, err = run(ctx, tick)
		return err
	}
	if err := l.do(ctx, c); err != nil {
		return none, err
	}
	return value, nil
}
