package client

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/wire"
)

// Fetch implements Service.
func (r *Remote) Fetch(ctx context.Context, req FetchRequest, sink Sink) error {
	c, err := r.begin(ctx, "Fetch", wire.Protocol(req, wire.None{}), &req, cancelResultWait)
	if err != nil {
		return err
	}
	defer c.end()
	f := pieceReceiver{call: c, sink: sink, memory: semaphore.NewWeighted(blob.MaxSize)}
	_, err = awaitResult[wire.None](c, wire.KindPieces, f.receive)
	return cmp.Or(f.sinks.Wait(), err)
}

// pieceReceiver hands each batch of pieces to the sink on a goroutine of its
// own, so that the sink's writes overlap the next reads from the socket.
type pieceReceiver struct {
	call   *remoteCall
	sink   Sink
	sinks  errgroup.Group
	memory *semaphore.Weighted
}

func (f *pieceReceiver) receive() error {
	release := func() {}
	received, err := f.call.in.ReadPieces(func(size int) ([]byte, error) {
		// Pooled buffers are all of one size. This also keeps the goroutines few.
		cost := int64(max(size, blob.TargetSize))
		if err := f.memory.Acquire(f.call.ctx, cost); err != nil {
			return nil, err
		}
		buf := blob.NewBuffer(size)
		release = func() {
			buf.Release()
			f.memory.Release(cost)
		}
		return buf.Data, nil
	})
	if err = cmp.Or(err, f.call.ctx.Err()); err != nil {
		release()
		return err
	}
	f.sinks.Go(func() error {
		defer release()
		pieces := make([]Piece, len(received))
		for i, p := range received {
			pieces[i] = Piece{ID: FileID(p.ID), Offset: p.Offset, Data: p.Data, Lost: p.Lost}
		}
		err := f.sink(pieces)
		if err != nil {
			f.call.cancel(err)
		}
		return err
	})
	return nil
}
