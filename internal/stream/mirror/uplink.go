package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/wire"
)

var errCutOff = errors.New("the node has no more of the stream, and does not hear from gemsd")

// uplink is a node's way to gemsd, and what it knows of that.
type uplink struct {
	transport *http.Transport
	// heard is when gemsd last sent a byte, and is nil before the first.
	heard atomic.Pointer[time.Time]
	// unreachable says that a call has failed to begin since then.
	unreachable atomic.Bool
}

func (u *uplink) silence() time.Duration {
	if heard := u.heard.Load(); heard != nil {
		return time.Since(*heard)
	}
	return ticketLimit
}

func (u *uplink) cutOff() bool { return u.unreachable.Load() || u.silence() > stall }

// call fails with a *client.Error if gemsd has said why.
func (r route[Ask, Answer]) call(ctx context.Context, u *uplink, ask Ask, receive func(Answer) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var body bytes.Buffer
	_ = wire.NewWriter(&body).Send(wire.KindRequest, &ask) // a buffer takes all
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, mesh.URL(mesh.Controller, r.path()), &body)
	if err != nil {
		return err
	}
	watchdog := time.AfterFunc(stall, cancel)
	defer watchdog.Stop()
	resp, err := u.transport.RoundTrip(req)
	if err != nil {
		if ctx.Err() == nil {
			u.unreachable.Store(true)
		}
		return fmt.Errorf("reach gemsd: %w", err)
	}
	defer resp.Body.Close() //nolint:errcheck // it is only read
	if resp.StatusCode != http.StatusOK {
		return client.Errorf(client.CodeFailed, "gemsd answers with status %d; install the same release on both", resp.StatusCode)
	}
	for in := wire.NewReader(watched{resp.Body, u, watchdog}); ; {
		var answer Answer
		var result wire.Result[wire.None]
		switch kind, err := in.Next(); {
		case err != nil:
			return err
		case kind != wire.KindResult:
			if err = in.Decode(&answer, wire.MaxDelivery); err == nil {
				err = receive(answer)
			}
			if err != nil {
				return err
			}
		default:
			if err := in.Decode(&result, maxAsk); err != nil {
				return err
			}
			_, _ = in.Next() // finding the end frees the connection for the next call
			if result.Failure != nil {
				return &client.Error{Code: client.Code(result.Failure.Code), Message: result.Failure.Message}
			}
			return nil
		}
	}
}

// watched counts silence only while it reads, so a pull may pause.
type watched struct {
	from     io.Reader
	uplink   *uplink
	watchdog *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.watchdog.Reset(stall)
	// A larger read could wait for much more than the first bytes.
	n, err := w.from.Read(p[:min(len(p), 16<<10)])
	w.watchdog.Stop()
	if n > 0 {
		w.uplink.heard.Store(new(time.Now()))
		w.uplink.unreachable.Store(false)
	}
	return n, err
}
