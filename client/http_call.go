package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/gems-archive/gems/internal/wire"
)

const (
	// cancelFlushWait is how long a cancelled call tries to send what it has queued.
	cancelFlushWait = 500 * time.Millisecond
	// cancelResultWait is how long it then waits to hear how far the work came.
	cancelResultWait = 2 * time.Second
)

// remoteCall is one call's connection to the daemon.
type remoteCall struct {
	// ctx ends with the caller's context, the Remote or the call.
	ctx    context.Context
	cancel context.CancelCauseFunc
	conn   *net.UnixConn
	in     *wire.Reader
	out    *wire.Writer
	// unwatch stops following the Remote.
	unwatch func() bool
}

// callRemote makes a call that has no stream but its progress.
func callRemote[Reply, Request any](ctx context.Context, r *Remote, method string, req Request, progress ProgressFunc) (Reply, error) {
	var none Reply
	c, err := r.begin(ctx, method, wire.Protocol(req, none, Progress{}), &req, cancelResultWait)
	if err != nil {
		return none, err
	}
	defer c.end()
	return awaitResult[Reply](c, wire.KindProgress, c.relay(progress))
}

// begin connects and sends what req points to. Once ctx is cancelled, the daemon
// has patience to send its result.
func (r *Remote) begin(ctx context.Context, method, protocol string, req any, patience time.Duration) (*remoteCall, error) {
	if r.open.Err() != nil {
		return nil, errRemoteClosed
	}
	conn, err := dialSocket(ctx, r.socket)
	if err != nil {
		return nil, err
	}
	wire.Widen(conn)
	c := &remoteCall{conn: conn, in: wire.NewReader(conn), out: wire.NewWriter(conn)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.unwatch = context.AfterFunc(r.open, func() { c.cancel(errRemoteClosed) })

	stop := context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	err = c.upgrade(method, protocol)
	stop()
	if err != nil {
		c.end()
		return nil, err
	}
	context.AfterFunc(c.ctx, func() { c.hangUp(patience) })
	// If the daemon refuses the request part-way, its result says why.
	_ = c.out.Send(wire.KindRequest, req)
	return c, nil
}

func (c *remoteCall) upgrade(method, protocol string) error {
	req, err := http.NewRequest(http.MethodPost, "http://gemsd"+wire.Prefix+method, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", protocol)
	if err := req.Write(c.conn); err != nil {
		return c.broken(err)
	}
	// The daemon sends no frame before the request, so this buffer swallows none.
	resp, err := http.ReadResponse(bufio.NewReader(c.conn), req)
	if err != nil {
		return c.broken(err)
	}
	defer func() { _ = resp.Body.Close() }()
	switch resp.StatusCode {
	case http.StatusSwitchingProtocols:
		return nil
	case http.StatusNotFound, http.StatusUpgradeRequired:
		return fmt.Errorf("gemsd is another version than this program and cannot take its %s call; restart gemsd, or install the same version of both", method)
	}
	reason, _ := io.ReadAll(io.LimitReader(resp.Body, 512))
	return fmt.Errorf("gemsd refused the %s call with status %d: %q", method, resp.StatusCode, reason)
}

// hangUp tells the daemon to cancel, and leaves the way open for its result.
// Errors mean that the connection has gone, which cancels just as well.
func (c *remoteCall) hangUp(patience time.Duration) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(cancelFlushWait))
	_ = c.out.Flush()
	_ = c.conn.CloseWrite()
	_ = c.conn.SetReadDeadline(time.Now().Add(patience))
}

func (c *remoteCall) end() {
	c.unwatch()
	_ = c.conn.Close()
	c.cancel(nil)
}

// broken explains a call that ended without a result.
func (c *remoteCall) broken(err error) error {
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	if errors.Is(err, wire.ErrMalformed) {
		return fmt.Errorf("read the answer of gemsd: %w; see its log", err)
	}
	// Not wrapped: a caller must not take this for the end of a file of its own.
	return fmt.Errorf("lost the connection to gemsd before it finished (%v); see its log, then run the command again", err)
}

// relay returns a reader of progress frames.
func (c *remoteCall) relay(progress ProgressFunc) func() error {
	return func() error {
		var p Progress
		err := c.in.Decode(&p, wire.MaxRecord)
		if err == nil && progress != nil {
			progress(p)
		}
		return err
	}
}

// awaitResult reads the call's result, and has receive read each frame of the
// interim kind that comes before it.
func awaitResult[Reply any](c *remoteCall, interim wire.Kind, receive func() error) (Reply, error) {
	var none Reply
	kind, err := c.in.Next()
	for err == nil && kind == interim {
		if err = receive(); err == nil {
			kind, err = c.in.Next()
		}
	}
	if err != nil {
		return none, c.broken(err)
	}
	if kind != wire.KindResult {
		return none, c.broken(wire.Unexpected(kind))
	}
	var result wire.Result[Reply]
	if err := c.in.Decode(&result, wire.MaxResult); err != nil {
		return none, c.broken(err)
	}
	switch {
	case result.Failure == nil:
		return result.Reply, nil
	case c.ctx.Err() != nil:
		return result.Reply, context.Cause(c.ctx)
	}
	return result.Reply, &Error{Code: Code(result.Failure.Code), Message: result.Failure.Message}
}
