package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	maxSessions = 4096
	// passWait and maxPass bound what a stranger can make a node wait for, and read.
	passWait = 10 * time.Second
	maxPass  = 64 << 10
	// farewell is how long a reader has to take its result.
	farewell = 2 * time.Second
)

var (
	errLapsed    = client.Errorf(client.CodeUnauthorized, "the ticket has expired; ask gemsd for another")
	errNotTicket = client.Errorf(client.CodeUnauthorized, "that is no ticket of gemsd's for this stream on this node")
	errUnchecked = errors.New("the node has yet to compare its copy with the stream, since gemsd started again")
)

// Admit has the node's server take readers too, and returns the TLS for its port.
// A reader shows no key, so its connection never reaches the server's handler.
func (h *Holder) Admit(server *http.Server) *tls.Config {
	server.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		wire.ReaderALPN: func(_ *http.Server, conn *tls.Conn, _ http.Handler) { h.serveReader(conn) },
	}
	members, readers := h.Trust.ServerTLS(), h.Trust.Identity.TLS(func([]byte) error { return nil })
	readers.ClientAuth, readers.NextProtos = tls.NoClientCert, []string{wire.ReaderALPN}
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Equal(hello.SupportedProtos, readers.NextProtos) {
			return readers, nil
		}
		return members, nil
	}}
}

// serveReader serves one subscription, for as long as its reader has a ticket.
func (h *Holder) serveReader(conn net.Conn) {
	ctx, cancel := context.WithCancelCause(h.life)
	defer cancel(nil)
	s := &session{holder: h, in: wire.NewReader(conn), out: wire.NewWriter(conn), cancel: cancel, hungUp: make(chan struct{})}
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(farewell)) })
	_ = conn.SetReadDeadline(time.Now().Add(passWait))
	req, err := s.open()
	if err == nil {
		_ = conn.SetReadDeadline(time.Time{})
		go s.takePasses()
		err = s.serve(ctx, req)
	} else {
		close(s.hungUp)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	_ = conn.SetWriteDeadline(time.Now().Add(takeWait))
	if s.out.Send(wire.KindResult, resultOf(err)) == nil {
		// A pass that met a closed connection would reset it, under records that the reader has yet to take.
		_ = conn.SetReadDeadline(time.Now().Add(takeWait))
		select {
		case <-s.hungUp:
		case <-ctx.Done():
		}
	}
}

// session is one reader's connection.
type session struct {
	holder *Holder
	in     *wire.Reader
	out    *wire.Writer
	cancel context.CancelCauseFunc
	ticket atomic.Pointer[ticket]
	hungUp chan struct{}
}

func (s *session) open() (req client.SubscribeRequest, err error) {
	if err = s.takePass(); err == nil {
		err = s.in.Receive(wire.KindRequest, &req, maxAsk)
	}
	if err == nil && (req.Quality != nil || req.Resume == nil || req.Resume.Position < 0) {
		err = client.Errorf(client.CodeUsage, "a node serves from a cursor, and takes no quality request; ask gemsd")
	}
	return req, err
}

func (s *session) takePass() error {
	var pass wire.Pass
	if err := s.in.Receive(wire.KindRequest, &pass, maxPass); err != nil {
		return err
	} else if pass.Protocol != wire.Protocol(client.SubscribeRequest{}, client.StreamDelivery{}) {
		return errors.New("the node is of another release")
	}
	trust, first := s.holder.Trust, s.ticket.Load()
	t, err := mesh.Open[ticket](trust.Roster, mesh.Controller, pass.Ticket)
	if err != nil || t.Node != trust.Self || first != nil && first.Stream.ID != t.Stream.ID {
		return errNotTicket
	}
	s.ticket.Store(&t)
	return s.check()
}

func (s *session) takePasses() {
	defer close(s.hungUp)
	for {
		if err := s.takePass(); err != nil {
			s.cancel(err)
			return
		}
	}
}

func (s *session) check() error {
	if now := s.holder.Trust.Now(); !s.ticket.Load().admits(now, now.Add(-s.holder.uplink.silence())) {
		return errLapsed
	}
	return nil
}

func (s *session) serve(ctx context.Context, req client.SubscribeRequest) error {
	h := s.holder
	defer h.sessions.Add(-1)
	if h.sessions.Add(1) > maxSessions || h.Space == 0 {
		return client.Errorf(client.CodeBusy, "the node takes no more readers")
	}
	select {
	case <-h.restored:
	case <-ctx.Done():
		return ctx.Err()
	}
	about := s.ticket.Load().Stream
	r, err := h.replicaOf(about)
	if err != nil {
		return err
	}
	leave, err := r.enter(about, req)
	if err != nil {
		return err
	}
	defer leave()
	defer everyBeat(func() {
		if err := s.check(); err != nil {
			s.cancel(err)
		}
	})()
	return r.views.Serve(ctx, r, req, func(d client.StreamDelivery) error {
		if err := s.check(); err != nil {
			return err
		}
		return s.out.Send(wire.KindDelivery, &d)
	})
}

// enter counts a reader in, unless it would get nothing here, or perhaps the wrong records.
func (r *replica) enter(about facts, req client.SubscribeRequest) (leave func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from := req.Resume.Position
	ended := r.about.Closed && from >= r.about.Records || req.NoFollow && req.Until != nil && from >= *req.Until
	if about.Boot != r.about.Boot && len(r.segments) > 0 {
		return nil, errUnchecked
	} else if !ended && r.segmentAt(from) == nil && r.holder.uplink.cutOff() {
		return nil, errCutOff
	}
	if about.Boot == r.about.Boot {
		r.learn(about)
	}
	count := func(n int) {
		if r.sessions, r.visited = r.sessions+n, time.Now(); isWhole(req.View) {
			r.whole += n
		}
	}
	count(1)
	return func() { r.locked(func() { count(-1) }) }, nil
}
