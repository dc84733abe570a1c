package client

import (
	"context"
	"time"

	"github.com/gems-archive/gems/internal/wire"
)

// spareLife is well within the time that the daemon gives a connection to make its request.
const spareLife = 5 * time.Second

// dialAhead connects for the next call while this one runs, which saves that call two round trips.
func (r *Remote) dialAhead() {
	if r.bearer == nil || !r.dialing.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer r.dialing.Store(false)
		ctx, cancel := context.WithTimeout(r.open, spareLife)
		defer cancel()
		conn, err := r.dial(ctx)
		if err != nil {
			return // The next call will find out why.
		}
		select {
		case r.spare <- conn:
		case <-ctx.Done():
			_ = conn.Close()
		}
	}()
}

// takeSpare returns nil if no connection is ready.
func (r *Remote) takeSpare() wire.Conn {
	select {
	case conn := <-r.spare:
		return conn
	default:
		return nil
	}
}
