package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream"
)

// A run keeps its latest chunks for readers that are a little behind, within these bounds.
const (
	keptChunks     = 4096
	keptBytes      = 16 << 20
	keptBytesInAll = 96 << 20
)

var errEnough = errors.New("the subscription has what it asked for")

// run is one computation of a view. It goes as fast as its fastest reader. A reader that
// falls behind what it keeps starts a run of its own, and gives that up once it has caught up.
// Server.mu guards the fields.
type run struct {
	chunks []chunk
	bytes  int
	head   client.Cursor
	// ended is io.EOF after the last chunk, or else why there will be no more.
	ended error
	// changed is closed, and replaced, when there is another chunk or the end.
	changed chan struct{}
	// wanted has a token once a reader has taken the latest chunk.
	wanted  chan struct{}
	readers int
	stop    context.CancelFunc
}

// reader is one subscription's place among the runs of equal requests.
type reader struct {
	server *Server
	src    stream.Source
	format client.StreamFormat
	view   client.View
	until  int64
	// key is the same for requests that make the same of the same records.
	key string
	at  client.Cursor
	run *run
}

func sameCursor(a, b client.Cursor) bool {
	return a.Position == b.Position && a.Sampled.Equal(b.Sampled)
}

// chunkAt finds what follows the reader's cursor in a run.
func (r *reader) chunkAt(in *run) (chunk, bool) {
	i, _ := slices.BinarySearchFunc(in.chunks, r.at.Position+1, func(c chunk, p int64) int { return cmp.Compare(c.next.Position, p) })
	if i == len(in.chunks) {
		return chunk{}, false
	}
	// Without samples and windows, a record's fate does not depend on those before it.
	c := in.chunks[i]
	return c, sameCursor(c.from, r.at) || r.view.Every == 0 && r.view.Window == 0 && c.from.Position <= r.at.Position
}

// poll returns the next chunk, or else a channel to wait on, or the end.
func (r *reader) poll() (chunk, <-chan struct{}, error) {
	s := r.server
	s.mu.Lock()
	defer s.mu.Unlock()
	var awaited *run
	for _, candidate := range s.runs[r.key] {
		if c, ok := r.chunkAt(candidate); ok {
			r.join(candidate)
			if c.next.Position == candidate.head.Position {
				sleep.Wake(candidate.wanted)
			}
			return c, nil, nil
		}
		if awaited == nil && sameCursor(candidate.head, r.at) && (candidate.ended == nil || candidate == r.run) {
			awaited = candidate
		}
	}
	if awaited == nil {
		awaited = r.start()
	}
	r.join(awaited)
	sleep.Wake(awaited.wanted)
	return chunk{}, awaited.changed, awaited.ended
}

// Next implements quality.Feed. It returns io.EOF at the end, and no records if wake fires first.
func (r *reader) Next(ctx context.Context, wake <-chan time.Time) (client.Batch, client.Cursor, error) {
	for ctx.Err() == nil {
		c, changed, err := r.poll()
		if err != nil {
			return client.Batch{}, r.at, err
		}
		if changed == nil {
			batch := c.batch.From(r.at.Position)
			r.at = c.next
			return batch, r.at, nil
		}
		select {
		case <-changed:
		case <-wake:
			return client.Batch{}, r.at, nil
		case <-ctx.Done():
		}
	}
	return client.Batch{}, r.at, ctx.Err()
}

// join leaves the reader's run for another, or for none, and stops a run that nobody reads.
func (r *reader) join(next *run) {
	s, left := r.server, r.run
	if r.run = next; next != nil {
		next.readers++
	}
	if left == nil {
		return
	}
	if left.readers--; left.readers == 0 {
		left.stop()
		s.kept -= left.bytes
		if s.runs[r.key] = slices.DeleteFunc(s.runs[r.key], func(u *run) bool { return u == left }); len(s.runs[r.key]) == 0 {
			delete(s.runs, r.key)
		}
	}
}

func (r *reader) close() {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.join(nil)
}

// start begins a run at the reader's cursor. It belongs to no caller, as it may outlast this one.
func (r *reader) start() *run {
	ctx, stop := context.WithCancel(context.Background())
	s, at := r.server, r.at
	u := &run{head: at, changed: make(chan struct{}), wanted: make(chan struct{}, 1), stop: stop}
	s.runs[r.key] = append(s.runs[r.key], u)
	go func() {
		err := r.compute(ctx, at, func(c chunk) error { return s.add(ctx, u, c) })
		s.mu.Lock()
		defer s.mu.Unlock()
		u.ended = cmp.Or(err, io.EOF)
		close(u.changed)
	}()
	return u
}

// add waits until a reader has taken the chunk before.
func (s *Server) add(ctx context.Context, u *run, c chunk) error {
	select {
	case <-u.wanted:
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	size := cap(c.batch.Packed)
	u.chunks, u.head, u.bytes, s.kept = append(u.chunks, c), c.next, u.bytes+size, s.kept+size
	for len(u.chunks) > 2 && (len(u.chunks) > keptChunks || u.bytes > keptBytes || s.kept > keptBytesInAll) {
		size = cap(u.chunks[0].batch.Packed)
		u.chunks[0] = chunk{}
		u.chunks, u.bytes, s.kept = u.chunks[1:], u.bytes-size, s.kept-size
	}
	select {
	case <-u.wanted: // that was for this chunk too
	default:
	}
	close(u.changed)
	u.changed = make(chan struct{})
	return nil
}

// compute applies the view from a cursor to the end.
func (r *reader) compute(ctx context.Context, at client.Cursor, emit func(chunk) error) error {
	l, err := newLens(r.view, r.format)
	if err != nil || at.Position >= r.until {
		return err
	}
	l.begin(r.src, at, emit)
	var turn sync.Mutex
	if settler, ok := r.src.(stream.Settler); ok && l.window != nil {
		ctx, stop := context.WithCancel(ctx)
		var clock sync.WaitGroup
		defer clock.Wait()
		defer stop()
		clock.Go(func() { keepSettling(ctx, &turn, l, settler) })
	}
	err = r.src.Read(ctx, at.Position, func(batch client.Batch) error {
		turn.Lock()
		defer turn.Unlock()
		if err := l.take(ctx, batch, r.until); err != nil || l.seen < r.until {
			return err
		}
		return errEnough
	})
	turn.Lock()
	defer turn.Unlock()
	switch {
	case err == nil, errors.Is(err, errEnough):
		return l.finish()
	case errors.Is(err, io.EOF):
		return fmt.Errorf("read the stream: %v", err)
	}
	return err
}

func keepSettling(ctx context.Context, turn *sync.Mutex, l *lens, settler stream.Settler) {
	for tick := time.Tick(beatEvery); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		turn.Lock()
		_ = l.settle(settler.Settled()) // it fails only once ctx has ended
		turn.Unlock()
	}
}
