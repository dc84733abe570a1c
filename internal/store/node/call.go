package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync"

	"github.com/gems-archive/gems/internal/store"
)

// call is one request.
type call struct {
	method, verb string
	query        url.Values
	data         []byte
	chunk        int
	tick         store.Tick
	// answer, if set, reads a successful response.
	answer func(*http.Response, store.Tick) error
}

type (
	// own is an error that is to be returned as it is.
	own struct{ error }
	// undialled is a Dialer's.
	undialled struct{ error }
)

func (s *Store) do(ctx context.Context, c call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	lent := &loan{data: c.data, chunk: min(cmp.Or(c.chunk, step), step), tick: c.tick}
	err := s.exchange(ctx, c, lent)
	if stopped := lent.end(); stopped != nil {
		return stopped
	}
	return s.explain(ctx, err)
}

func (s *Store) exchange(ctx context.Context, c call, lent *loan) error {
	// The node sends "102 Processing" while it works, or drains what the network has buffered.
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(int, textproto.MIMEHeader) error { return lent.Tick(0) },
	})
	request, err := http.NewRequestWithContext(ctx, c.method, "https://node.invalid"+Prefix+c.verb+"?"+c.query.Encode(), nil)
	if err != nil {
		return err
	}
	if len(c.data) > 0 {
		request.Body, request.ContentLength = io.NopCloser(lent), int64(len(c.data))
	}
	response, err := s.pool.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // it is only read
	switch {
	case response.StatusCode != http.StatusOK:
		return own{readError(s.Node, response)}
	case c.answer != nil:
		return c.answer(response, lent.Tick)
	}
	return nil
}

func (s *Store) explain(ctx context.Context, err error) error {
	if mine, ok := errors.AsType[own](err); ok {
		return mine.error
	}
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	if dialling, ok := errors.AsType[undialled](err); ok {
		return dialling.error
	}
	return fmt.Errorf("node %s: %w; check the link, and that gemsnode runs there and has joined this control host", s.Node, err)
}

// loan lends the caller's memory and Tick to the transport's goroutines, which may outlive the call.
type loan struct {
	mu    sync.Mutex
	data  []byte
	chunk int
	tick  store.Tick
	// announced is how much of data has been ticked for.
	announced int
	// stopped is the Tick's error.
	stopped error
	over    bool
}

// Tick is the caller's, one goroutine at a time.
func (l *loan) Tick(bytes int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.announce(bytes)
}

func (l *loan) announce(bytes int) error {
	if l.over {
		return io.ErrClosedPipe
	}
	if l.tick != nil && l.stopped == nil {
		l.stopped = l.tick(bytes)
	}
	return l.stopped
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over {
		return 0, io.ErrClosedPipe
	}
	if len(l.data) == 0 {
		return 0, io.EOF
	}
	if l.announced == 0 {
		next := min(l.chunk, len(l.data))
		if err := l.announce(next); err != nil {
			return 0, err
		}
		l.announced = next
	}
	n := copy(p, l.data[:l.announced])
	l.data, l.announced = l.data[n:], l.announced-n
	return n, nil
}

// end takes everything back, and returns the error with which the caller stopped the call, if it did.
func (l *loan) end() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.over = true
	return l.stopped
}
