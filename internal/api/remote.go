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

// ServeTLS is Serve for remote callers. It also answers plain JSON, and whatever the mounts add.
// Only a mount can answer without a token.
func ServeTLS(ctx context.Context, listener *net.TCPListener, svc Guarded, cert *Certificate, limits Limits, log zerolog.Logger, mounts ...Mount) error {
	s := newServer(ctx, log)
	s.limits = &limits
	s.route(svc)
	s.routeFiles(svc)
	s.routePlainStreams(svc)
	s.routeDocument()
	g := &gate{server: s, svc: svc, open: http.NewServeMux(), failed: failures{limits: limits, left: map[netip.Prefix]*rate.Limiter{}}}
	for _, mount := range mounts {
		mount(Port{g})
	}
	web := &http.Server{
		Handler:           g,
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
	svc Guarded
	// open has the routes that need no Authorization header.
	open   *http.ServeMux
	stray  http.Handler
	failed failures
	// allowances has an *allowance for the hash of each token that has logged in.
	allowances sync.Map
}

var transferCalls = []string{wire.Prefix + "Put", wire.Prefix + "Fetch", wire.Prefix + "Adopt", wire.Prefix + "Deliver", wire.Prefix + "Publish", wire.Prefix + "Subscribe"}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer func() {
		// What net/http still reads and writes after this must not take for ever either.
		conn, end := http.NewResponseController(w), time.Now().Add(g.limits.Greeting)
		_, _ = conn.SetReadDeadline(end), conn.SetWriteDeadline(end)
	}()
	if _, pattern := g.open.Handler(r); pattern != "" {
		g.serveOpen(w, r, g.open)
		return
	}
	if g.isStray(r) {
		g.serveOpen(w, r, g.stray)
		return
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	transfer := slices.Contains(transferCalls, r.URL.Path) || strings.HasPrefix(r.URL.Path, filesPrefix) || strings.HasPrefix(r.URL.Path, streamsPrefix)
	ctx, leave, err := g.admit(r.Context(), Credential{token, r.RemoteAddr}, transfer)
	if err != nil {
		if client.CodeOf(err) != client.CodeBusy {
			w.Header().Set("Connection", "close")
		}
		refuse(w, err)
		return
	}
	defer leave()
	w.Header().Set(wire.VersionHeader, version.String())
	g.mux.ServeHTTP(w, r.WithContext(ctx))
}

func (g *gate) isStray(r *http.Request) bool {
	if g.stray == nil || r.Header.Get("Authorization") != "" || !strings.Contains(r.Header.Get("Accept"), "text/html") {
		return false
	}
	_, pattern := g.mux.Handler(r)
	return pattern == "/" // the route that says there is no such call
}

func (g *gate) serveOpen(w http.ResponseWriter, r *http.Request, handler http.Handler) {
	conn := http.NewResponseController(w)
	if _ = conn.SetWriteDeadline(time.Now().Add(g.limits.Stall)); r.ContentLength != 0 {
		_ = conn.SetReadDeadline(time.Now().Add(g.limits.Greeting))
	}
	handler.ServeHTTP(w, r)
}

// admit begins one call by a token, within its limits. Unless there is an error, leave must be called.
func (g *gate) admit(parent context.Context, who Credential, transfer bool) (ctx context.Context, leave func(), err error) {
	ctx, allowed, logout, err := g.login(parent, who)
	if err != nil {
		return nil, nil, err
	}
	release := allowed.take(transfer)
	if release == nil {
		logout()
		return nil, nil, client.Errorf(client.CodeBusy, "this token is over its limit of %d calls a second, or of %d at once; try again shortly", g.limits.CallsPerSecond, g.limits.InFlight)
	}
	return ctx, func() {
		release()
		logout()
	}, nil
}

func (g *gate) login(parent context.Context, who Credential) (ctx context.Context, allowed *allowance, logout func(), err error) {
	token, wellFormed := wire.ParseToken(strings.TrimSpace(who.Token))
	from := origin(who.From)
	// A token that has logged in before is no guess, so one broken script does not shut out all behind its address.
	known, familiar := g.allowances.Load(token.Hash())
	if !familiar && g.failed.exhausted(from) {
		return nil, nil, nil, errTooManyLogins
	}
	if err = errNoToken; wellFormed {
		ctx, logout, err = g.svc.Login(parent, token)
	}
	switch {
	case client.CodeOf(err) == client.CodeUnauthorized:
		g.allowances.Delete(token.Hash())
		g.failed.count(from)
		g.log.Warn().Str("from", who.From).Err(err).Msg("refused a login")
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
