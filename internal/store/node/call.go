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
	lent := store.Lend(ctx, c.data, min(cmp.Or(c.chunk, step), step), c.tick)
	err := s.exchange(ctx, c, lent)
	if stopped := lent.End(); stopped != nil {
		return stopped
	}
	return s.explain(ctx, err)
}

func (s *Store) exchange(ctx context.Context, c call, lent *store.Loan) error {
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
