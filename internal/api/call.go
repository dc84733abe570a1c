package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// watchEvery is how often a call sends progress and looks for a hang-up.
	watchEvery = 50 * time.Millisecond
	// farewellWait is how long a call that is over waits for a slow client.
	farewellWait = 2 * time.Second
)

var (
	errHungUp   = errors.New("the client cancelled the call or went away")
	errInternal = errors.New("gemsd hit an internal error; its log has the details for a bug report")
)

// call is the daemon's end of one upgraded connection.
type call struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	log      zerolog.Logger
	conn     wire.Conn
	raw      syscall.RawConn
	in       *wire.Reader
	out      *wire.Writer
	progress progressQueue

	maxRequest  int
	requestWait time.Duration
}

// accept starts a call. Over TLS, ctx has the caller already.
func (s *server) accept(ctx context.Context, conn net.Conn, method, protocol string) (c *call, err error) {
	c = &call{maxRequest: wire.MaxRequest, requestWait: requestWait}
	switch conn := conn.(type) {
	case *tls.Conn:
		c.conn, c.maxRequest, c.requestWait = wire.NewSecure(conn), s.limits.Request, s.limits.Stall
	case *net.UnixConn:
		wire.Widen(conn)
		c.conn = conn
	default:
		return nil, errors.New("only a Unix socket or a token tells who is calling")
	}
	if c.raw, err = c.conn.SyscallConn(); err == nil && s.limits == nil {
		ctx, err = withPeer(ctx, c.raw)
	}
	if err != nil {
		return nil, fmt.Errorf("identify the caller: %w", err)
	}
	if _, err := fmt.Fprintf(c.conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", protocol); err != nil {
		return nil, err
	}
	c.log = s.log.With().Str("call", method).Str("caller", client.Caller(ctx)).Logger()
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	var stream io.ReadWriter = c.conn
	if s.limits != nil {
		stream = impatient{c.conn, c.conn, s.limits.Stall, c.cancel}
	}
	c.in, c.out = wire.NewReader(stream), wire.NewWriter(stream)
	return c, nil
}

// conduct reads the request, has do answer it, and sends the result. The work is
// cancelled once the client has been gone for longer than patience.
func conduct[Request, Reply any](c *call, patience time.Duration, do func(Request) (Reply, error)) {
	started := time.Now()
	var result wire.Result[Reply]
	err := c.guard(patience, func() error {
		var req Request
		if err := c.readRequest(&req); err != nil {
			return err
		}
		var err error
		result.Reply, err = do(req)
		return err
	})
	if errors.Is(err, context.Canceled) && c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
	}
	logEnd(c.log, started, err)
	if err != nil {
		result.Failure = &wire.Failure{Code: string(client.CodeOf(err)), Message: err.Error()}
	}
	c.finish(&result)
}

func logEnd(log zerolog.Logger, started time.Time, err error) {
	if client.CodeOf(err) == client.CodeDenied {
		log.Info().Err(err).Msg("denied a call")
	} else {
		log.Debug().Err(err).Dur("took", time.Since(started)).Msg("call ended")
	}
}

func (c *call) readRequest(into any) error {
	late := time.AfterFunc(c.requestWait, func() { c.cancel(fmt.Errorf("no request came within %s", c.requestWait)) })
	defer late.Stop()
	err := c.in.Receive(wire.KindRequest, into, c.maxRequest)
	if err != nil {
		return c.streamError(err)
	}
	return nil
}

// streamError explains a failed read or write. A lost client cancels the call.
func (c *call) streamError(err error) error {
	if errors.Is(err, wire.ErrMalformed) {
		return client.Errorf(client.CodeUsage, "gemsd refused the request: %v", err)
	}
	c.cancel(errHungUp)
	return c.ctx.Err()
}

// guard runs work beside the watcher.
func (c *call) guard(patience time.Duration, work func() error) error {
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() { c.watch(done, patience) })
	defer watcher.Wait()
	defer close(done)
	// Not the watcher's job, as the watcher itself may be stuck in a write.
	context.AfterFunc(c.ctx, func() {
		_ = c.conn.SetReadDeadline(time.Now())
		_ = c.conn.SetWriteDeadline(time.Now().Add(farewellWait))
	})
	return survive(c.log, work)
}

// survive turns a panic into an error.
func survive(log zerolog.Logger, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Error().Str("panic", fmt.Sprint(cause)).Bytes("stack", debug.Stack()).Msg("call panicked")
			err = errInternal
		}
	}()
	return work()
}

func (c *call) watch(done <-chan struct{}, patience time.Duration) {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	lastSeen := time.Now()
	for {
		select {
		case <-done:
			return
		case <-tick.C:
		}
		if !peerHungUp(c.raw) {
			lastSeen = time.Now()
		} else if time.Since(lastSeen) > patience {
			c.cancel(errHungUp)
		}
		if c.ctx.Err() == nil {
			c.sendProgress()
		}
	}
}

// finish sends the result. If that fails, there is nobody left to tell.
func (c *call) finish(result any) {
	if c.ctx.Err() != nil {
		_ = c.conn.SetWriteDeadline(time.Now().Add(farewellWait))
	}
	c.sendProgress()
	if c.out.Send(wire.KindResult, result) != nil {
		return
	}
	// Closing on unread data would reset the connection under the client.
	_ = c.conn.SetReadDeadline(time.Now().Add(farewellWait))
	_, _ = io.Copy(io.Discard, c.conn)
}

func (c *call) sendProgress() {
	for _, p := range c.progress.take() {
		_ = c.out.Send(wire.KindProgress, &p) // The watcher notices a lost client.
	}
}

// sendPieces is the client.Sink of a Fetch.
func (c *call) sendPieces(pieces []client.Piece) error {
	sent := make([]wire.Piece, len(pieces))
	for i, p := range pieces {
		sent[i] = wire.Piece{ID: int64(p.ID), Offset: p.Offset, Data: p.Data, Lost: p.Lost}
	}
	if err := c.out.SendPieces(sent); err != nil {
		return c.streamError(err)
	}
	return nil
}
