package sftp

import (
	"context"

	"github.com/gems-archive/gems/internal/store"
)

// transfer moves a file's bytes in pieces, dealt out over its lanes, with as many
// in flight as the connection's window allows.
type transfer struct {
	window *window
	lanes  files
	tick   store.Tick
	// ask builds the request for a piece, and accept takes its answer.
	ask    func(piece) packet
	accept func(piece) error

	inFlight []piece
}

// piece is a span of the caller's memory.
type piece struct {
	start, end int
	lane       *file
	reply      *reply
}

// send returns once every piece has been asked for.
func (t *transfer) send(ctx context.Context, size, chunk int) error {
	for i, start := 0, 0; start < size; i, start = i+1, start+chunk {
		p := piece{start: start, end: min(start+chunk, size), lane: t.lanes[i%len(t.lanes)]}
		if err := t.tick.Announce(ctx, p.end-p.start); err != nil {
			return err
		}
		leave, err := t.window.enter(ctx, p.end-p.start)
		if err != nil {
			return err
		}
		p.reply = p.lane.session.sendThen(t.ask(p), leave)
		t.inFlight = append(t.inFlight, p)
		for len(t.inFlight) > 0 && isClosed(t.inFlight[0].reply.done) {
			if err := t.acceptOldest(); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish waits for the pieces in flight.
func (t *transfer) finish(ctx context.Context) error {
	for len(t.inFlight) > 0 {
		if err := t.acceptOldest(); err != nil {
			return err
		}
		if err := t.tick.Announce(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

func (t *transfer) acceptOldest() error {
	oldest := t.inFlight[0]
	t.inFlight[0], t.inFlight = piece{}, t.inFlight[1:]
	return t.accept(oldest)
}
