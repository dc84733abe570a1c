package api

import (
	"context"
	"crypto/tls"
	stdlog "log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/version"
	"github.com/gems-archive/gems/internal/wire"
)

// Guarded is a Service that knows its callers by their tokens, as access.Guard does.
type Guarded interface {
	client.Service
	Login(parent context.Context, token wire.Token) (ctx context.Context, logout func(), err error)
}

// ServeTLS is Serve for remote callers. It also answers plain JSON, and nothing at all without a token.
func ServeTLS(ctx context.Context, listener *net.TCPListener, svc Guarded, cert *Certificate, limits Limits, log zerolog.Logger) error {
	s := newServer(ctx, log)
	s.limits = &limits
	s.route(svc)
	s.routeFiles(svc)
	s.routeDocument()
	web := &http.Server{
		Handler:           &gate{server: s, svc: svc, failed: failures{limits: limits, left: map[netip.Prefix]*rate.Limiter{}}},
		ReadHeaderTimeout: limits.Greeting, IdleTimeout: limits.Idle, DisableGeneralOptionsHandler: true,
		// Anyone who can reach the port can fail a handshake.
		ErrorLog: stdlog.New(debugWriter{log}, "", 0),
	}
	counted := &countingListener{TCPListener: listener, limits: limits, open: map[netip.Prefix]int{}}
	// Calls upgrade their connection, which HTTP/2 cannot.
	return s.serve(ctx, web, tls.NewListener(counted, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, DynamicRecordSizingDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return cert.current(log), nil },
	}))
}

type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}

// gate stands before every remote request.
type gate struct {
	*server
	svc    Guarded
	failed failures
	// allowances has an *allowance for the hash of each token that has logged in.
	allowances sync.Map
}

var transferCalls = []string{wire.Prefix + "Put", wire.Prefix + "Fetch", wire.Prefix + "Adopt", wire.Prefix + "Deliver"}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer func() {
		// What net/http still reads and writes after this must not take for ever either.
		conn, end := http.NewResponseController(w), time.Now().Add(g.limits.Greeting)
		_, _ = conn.SetReadDeadline(end), conn.SetWriteDeadline(end)
	}()
	ctx, allowed, logout, err := g.login(r)
	if err != nil {
		w.Header().Set("Connection", "close")
		refuse(w, err)
		return
	}
	defer logout()
	release := allowed.take(slices.Contains(transferCalls, r.URL.Path) || strings.HasPrefix(r.URL.Path, filesPrefix))
	if release == nil {
		refuse(w, client.Errorf(client.CodeBusy, "this token is over its limit of %d calls a second, or of %d at once; try again shortly", g.limits.CallsPerSecond, g.limits.InFlight))
		return
	}
	defer release()
	w.Header().Set(wire.VersionHeader, version.String())
	g.mux.ServeHTTP(w, r.WithContext(ctx))
}

func (g *gate) login(r *http.Request) (ctx context.Context, allowed *allowance, logout func(), err error) {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token, wellFormed := wire.ParseToken(strings.TrimSpace(text))
	from := origin(r.RemoteAddr)
	// A token that has logged in before is no guess, so one broken script does not shut out all behind its address.
	known, familiar := g.allowances.Load(token.Hash())
	if !familiar && g.failed.exhausted(from) {
		return nil, nil, nil, errTooManyLogins
	}
	if err = errNoToken; wellFormed && strings.EqualFold(scheme, "Bearer") {
		ctx, logout, err = g.svc.Login(r.Context(), token)
	}
	switch {
	case client.CodeOf(err) == client.CodeUnauthorized:
		g.allowances.Delete(token.Hash())
		g.failed.count(from)
		g.log.Warn().Str("from", r.RemoteAddr).Err(err).Msg("refused a login")
		return nil, nil, nil, err
	case err != nil:
		g.log.Error().Err(err).Msg("could not check a token")
		return nil, nil, nil, errInternal
	case !familiar:
		known, _ = g.allowances.LoadOrStore(token.Hash(), newAllowance(*g.limits))
	}
	return ctx, known.(*allowance), logout, nil
}

var (
	errNoToken = client.Errorf(client.CodeUnauthorized, "nothing is served without a token; send the header Authorization: Bearer TOKEN")
	// It is not CodeBusy, which a client answers by trying again.
	errTooManyLogins = client.Errorf(client.CodeUnauthorized, "too many logins from this address have failed; check the token, and wait a minute")
)
