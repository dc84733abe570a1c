// Package api serves a client.Service in the protocol of package wire, on a Unix
// socket and over TLS, and there also as plain JSON. It finds out who is calling,
// and package access decides what they may do. It needs Linux.
package api

import (
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/version"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// requestWait is how long a client may take to say what it wants.
	requestWait = 30 * time.Second
	// shutdownWait is how long cancelled calls may take to commit and return.
	shutdownWait = 30 * time.Second
)

var errStopping = errors.New("gemsd is stopping; run the command again")

type server struct {
	// ctx is the parent of every call's context.
	ctx         context.Context
	cancelCalls context.CancelCauseFunc
	log         zerolog.Logger
	mux         *http.ServeMux
	// limits is nil on the socket.
	limits     *Limits
	operations []operation
	// running is read-locked by every call, so that taking it waits for them all.
	running sync.RWMutex
}

func newServer(ctx context.Context, log zerolog.Logger) *server {
	s := &server{log: log, mux: http.NewServeMux()}
	s.ctx, s.cancelCalls = context.WithCancelCause(context.WithoutCancel(ctx))
	return s
}

// Serve answers calls on the socket until ctx ends, which is not an error. It then
// closes the listener, cancels the calls in flight and waits a bounded time for them.
func Serve(ctx context.Context, listener net.Listener, svc client.Service, log zerolog.Logger) error {
	s := newServer(ctx, log)
	s.route(svc)
	return s.serve(ctx, &http.Server{
		Handler:     s.mux,
		ReadTimeout: requestWait,
		ErrorLog:    stdlog.New(log.With().Str(zerolog.LevelFieldName, "error").Logger(), "", 0),
	}, listener)
}

func (s *server) serve(ctx context.Context, web *http.Server, listener net.Listener) error {
	web.MaxHeaderBytes = 16 << 10
	web.BaseContext = func(net.Listener) context.Context { return s.ctx }
	stop := context.AfterFunc(ctx, func() { _ = web.Close() })
	defer stop()
	err := web.Serve(listener)
	_ = web.Close()

	s.cancelCalls(errStopping)
	s.awaitCalls()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return fmt.Errorf("accept calls: %w", err)
}

func (s *server) awaitCalls() {
	idle := make(chan struct{})
	go func() {
		s.running.Lock()
		defer s.running.Unlock()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(shutdownWait):
		s.log.Warn().Stringer("waited", shutdownWait).Msg("some calls have not returned; stopping without them")
	}
}

// handle upgrades the requests for one method, and has answer conduct each call.
func (s *server) handle(method, protocol string, answer func(*call)) {
	s.mux.HandleFunc("POST "+wire.Prefix+method, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != protocol {
			w.Header().Set("Upgrade", protocol)
			w.Header().Set(wire.VersionHeader, version.String())
			http.Error(w, "this call needs a client of the same version as gemsd", http.StatusUpgradeRequired)
			return
		}
		s.running.RLock()
		defer s.running.RUnlock()
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return // The client has gone.
		}
		defer func() { _ = conn.Close() }()
		if s.ctx.Err() != nil {
			return
		}
		c, err := s.accept(r.Context(), conn, method, protocol)
		if err != nil {
			s.log.Warn().Err(err).Str("call", method).Msg("could not start a call")
			return
		}
		defer c.cancel(nil)
		answer(c)
	})
}
