package client

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/version"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// cancelFlushWait is how long a cancelled call tries to send what it has queued.
	cancelFlushWait = 500 * time.Millisecond
	// cancelResultWait is how long it then waits to hear how far the work came.
	cancelResultWait = 2 * time.Second
	// A call over its token's limits is tried again, after growing pauses, for busyWait.
	busyWait = 10 * time.Minute
	// maxRefusal bounds the daemon's answer to an upgrade.
	maxRefusal = 64 << 10
)

var busyBackoff = sleep.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}

var errNoAnswer = errors.New("the server took the connection but gave no answer; check the address, and see gemsd's log")

// remoteCall is one call's connection to the daemon.
type remoteCall struct {
	// ctx ends with the caller's context, the Remote or the call.
	ctx    context.Context
	cancel context.CancelCauseFunc
	conn   wire.Conn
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

// begin connects and sends what req points to, and waits its turn if the daemon
// is busy. Once ctx is cancelled, the daemon has patience to send its result.
func (r *Remote) begin(ctx context.Context, method, protocol string, req any, patience time.Duration) (*remoteCall, error) {
	c, err := r.connect(ctx, method, protocol)
	for failures, since := 1, time.Now(); CodeOf(err) == CodeBusy && time.Since(since) < busyWait; failures++ {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-r.open.Done():
		case <-time.After(busyBackoff.Jittered(failures)):
		}
		c, err = r.connect(ctx, method, protocol)
	}
	if err != nil {
		return nil, err
	}
	context.AfterFunc(c.ctx, func() { c.hangUp(patience) })
	// If the daemon refuses the request part-way, its result says why.
	_ = c.out.Send(wire.KindRequest, req)
	return c, nil
}

func (r *Remote) connect(ctx context.Context, method, protocol string) (*remoteCall, error) {
	if r.open.Err() != nil {
		return nil, errRemoteClosed
	}
	req, err := http.NewRequest(http.MethodPost, "http://"+r.host+wire.Prefix+method, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", protocol)
	if conn := r.takeSpare(); conn != nil {
		// It may have gone stale. Nothing has been asked yet, so a fresh one can take its place.
		if c, err := r.start(ctx, conn, req, method); err == nil || errors.As(err, new(*Error)) {
			return c, err
		}
	}
	conn, err := r.dial(ctx)
	if err != nil {
		return nil, err
	}
	return r.start(ctx, conn, req, method)
}

func (r *Remote) start(ctx context.Context, conn wire.Conn, req *http.Request, method string) (*remoteCall, error) {
	reportBytes(ctx, conn)
	c := &remoteCall{conn: conn, in: wire.NewReader(conn), out: wire.NewWriter(conn)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	c.unwatch = context.AfterFunc(r.open, func() { c.cancel(errRemoteClosed) })
	if r.bearer != nil {
		req.Header.Set("Authorization", "Bearer "+r.bearer())
		defer time.AfterFunc(connectWait, func() { c.cancel(errNoAnswer) }).Stop()
	}

	stop := context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	err := c.upgrade(req, method)
	stop()
	if err != nil {
		c.end()
		return nil, err
	}
	return c, nil
}

func (c *remoteCall) upgrade(req *http.Request, method string) error {
	if err := req.Write(c.conn); err != nil {
		return c.broken(err)
	}
	// The daemon sends no frame before the request, so this buffer swallows none.
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(c.conn, maxRefusal)), req)
	if err != nil {
		return c.broken(err)
	}
	defer func() { _ = resp.Body.Close() }()
	switch resp.StatusCode {
	case http.StatusSwitchingProtocols:
		return nil
	case http.StatusNotFound, http.StatusUpgradeRequired:
		return fmt.Errorf("gemsd is another version (%.40s) than this program (%s) and cannot take its %s call; restart gemsd, or install the same version of both",
			cmp.Or(resp.Header.Get(wire.VersionHeader), "an older one"), version.String(), method)
	}
	reason, _ := io.ReadAll(resp.Body)
	if refusal := new(Error); json.Unmarshal(reason, refusal) == nil && refusal.Message != "" {
		return refusal
	}
	return fmt.Errorf("gemsd refused the %s call with status %d: %.512q", method, resp.StatusCode, reason)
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
