package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
)

// Prefix starts the paths that a Carrier serves.
const Prefix = "/relay/"

const (
	piecePath, probePath = Prefix + "piece", Prefix + "probe"
	ticketHeader         = "Gems-Ticket"
	// A hop that fails after it has begun to answer says why in a trailer.
	failureTrailer = "Gems-Failure"

	// A link that has been silent for linkPatience is broken. Each hop waits hopPatience
	// longer than the one before it, so the one nearest to a break is the one that names it.
	linkPatience, hopPatience = 3 * time.Second, 500 * time.Millisecond
	// streamPatience ends one silent connection on a link where others move.
	streamPatience = 30 * time.Second
)

// failure is why a route gave no more, as far as the hop that met it knows.
type failure struct {
	reason string
	// broken is the hop that failed, if that is known.
	broken mesh.Name
	// source blames the store, and passing says that another try may work.
	source, passing bool
}

func (f *failure) Error() string { return f.reason }

func (f *failure) encode() string {
	return url.Values{"reason": {fmt.Sprintf("%.400s", f.reason)}, "broken": {string(f.broken)},
		"source": {strconv.FormatBool(f.source)}, "passing": {strconv.FormatBool(f.passing)}}.Encode()
}

func decodeFailure(text string) *failure {
	v, _ := url.ParseQuery(text) // a part that does not parse is left out
	return &failure{reason: v.Get("reason"), broken: mesh.Name(v.Get("broken")), source: v.Get("source") == "true", passing: v.Get("passing") == "true"}
}

// asFailure puts an error down to a hop, unless it already says whose it is.
func asFailure(err error, hop mesh.Name) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	return &failure{reason: fmt.Sprintf("%s: %v", hop, err), broken: hop, passing: true}
}

// span is a range of a blob.
type span struct{ from, to int64 }

func (s span) size() int64 { return s.to - s.from }

// stream is an answer from the previous hop. Its errors are failures, but for io.EOF.
type stream struct {
	hop      mesh.Name
	ctx      context.Context
	cancel   context.CancelCauseFunc
	response *http.Response
	meter    *meter
	relayed  bool
	// waitingSince is the time at which the current read began, or nil between reads.
	waitingSince atomic.Pointer[time.Time]
}

// openPiece asks the hop with this index on a route for a span.
func (c *Carrier) openPiece(ctx context.Context, job order, route, hop int, s span) (*stream, error) {
	name := job.Routes[route].Hops[hop]
	path := fmt.Sprintf("%s?route=%d&hop=%d&from=%d&to=%d", piecePath, route, hop, s.from, s.to)
	return c.open(ctx, name, hop, path, job.ticket, c.inflows.from(name))
}

// open asks a host that has this many hops before it.
func (c *Carrier) open(ctx context.Context, hop mesh.Name, before int, path, ticket string, m *meter) (*stream, error) {
	s := &stream{hop: hop, meter: m, relayed: before > 0}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.waitingSince.Store(new(time.Now()))
	m.begin()
	go s.watch(linkPatience + time.Duration(before)*hopPatience)
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, mesh.URL(hop, path), nil)
	if err == nil {
		request.Header.Set(ticketHeader, ticket)
		s.response, err = c.transport.RoundTrip(request) //nolint:bodyclose // by s.close
	}
	if err == nil && s.response.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(io.LimitReader(s.response.Body, 400))
		err = &failure{reason: fmt.Sprintf("%s refused: %q", hop, said), broken: hop}
	}
	if err != nil {
		defer s.close()
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *stream) watch(patience time.Duration) {
	ticker := time.NewTicker(hopPatience / 4)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		if since := s.waitingSince.Load(); since != nil {
			if own := time.Since(*since); own > streamPatience || min(own, s.meter.silence()) > patience {
				s.cancel(&failure{reason: fmt.Sprintf("%s sent nothing for %s", s.hop, own.Round(time.Second)), broken: s.hop})
			}
		}
	}
}

func (s *stream) explain(err error) *failure {
	if cause := context.Cause(s.ctx); cause != nil {
		err = cause
	}
	return asFailure(err, s.hop)
}

func (s *stream) Read(p []byte) (int, error) {
	s.waitingSince.Store(new(time.Now()))
	n, err := s.response.Body.Read(p)
	s.waitingSince.Store(nil)
	s.meter.add(n, s.relayed)
	switch {
	case err == nil:
	case !errors.Is(err, io.EOF):
		err = s.explain(err)
	case s.response.Trailer.Get(failureTrailer) != "":
		err = decodeFailure(s.response.Trailer.Get(failureTrailer))
	}
	return n, err
}

// close also stops the hops before this one, as it closes an unfinished connection.
func (s *stream) close() {
	s.cancel(nil)
	if s.response != nil {
		_ = s.response.Body.Close()
	}
	s.meter.end(0)
}
