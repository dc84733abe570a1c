package api

import (
	"context"
	"net/http"
	"time"

	"github.com/gems-archive/gems/client"
)

// Mount adds routes to a port, before it begins to serve.
type Mount func(Port)

// Port lets other packages answer beside the API, under its limits and its count of failed logins.
type Port struct{ gate *gate }

// Credential is a token as it was given, and the address that it came from.
type Credential struct{ Token, From string }

// Handle serves a pattern to those who send a token in the Authorization header.
// The request's context is that of the token.
func (p Port) Handle(pattern string, handler http.Handler) { p.gate.mux.Handle(pattern, handler) }

// HandleOpen serves a pattern to anyone. The guarded Service refuses the request's context.
func (p Port) HandleOpen(pattern string, handler http.Handler) { p.gate.open.Handle(pattern, handler) }

// HandleStray answers a browser that asks, with no token, for an address that nothing serves. That is no failed login.
func (p Port) HandleStray(handler http.Handler) { p.gate.stray = handler }

// As does one call in a token's name. Its context ends with the token, and when the port closes.
func (p Port) As(parent context.Context, who Credential, call func(context.Context) error) error {
	g := p.gate
	g.running.RLock()
	defer g.running.RUnlock()
	parent, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	defer context.AfterFunc(g.ctx, func() { cancel(errStopping) })()
	if g.ctx.Err() != nil {
		return errStopping
	}
	ctx, leave, err := g.admit(parent, who, false)
	if err != nil {
		return err
	}
	defer leave()
	if err = survive(g.log, func() error { return call(ctx) }); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// SendFile answers an open request with a file's verified bytes. If it returns an error, nothing has been sent.
func (p Port) SendFile(w http.ResponseWriter, r *http.Request, who Credential, path client.Path) error {
	g := p.gate
	ctx, leave, err := g.admit(r.Context(), who, true)
	if err != nil {
		return err
	}
	defer leave()
	// A transfer may take any time, as long as it does not stall.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	return g.plain(w, r.WithContext(ctx), func(x *exchange) error { return sendFile(x, g.svc, path) })
}
