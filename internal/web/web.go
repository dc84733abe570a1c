// Package web is the dashboard: pages made on the server from a guarded
// client.Service, which it calls only in the name of the visitor's token.
package web

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"net/http"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/api"
)

//go:embed assets templates
var embedded embed.FS

const (
	// pagePolicy allows no inline code and no other host, so a name that escaped its quoting still could not run.
	pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// inertPolicy is for what users have stored or named. Even opened as a document, it has no origin and runs nothing.
	inertPolicy = "sandbox; default-src 'none'; frame-ancestors 'none'"
	maxForm     = 16 << 10
)

type dashboard struct {
	port     api.Port
	svc      client.Service
	sessions sessions
	memos    memos
	requests requests
}

// Mount serves the dashboard of a guarded Service. Sessions and requests last as long as the port.
func Mount(svc api.Guarded) api.Mount {
	return func(port api.Port) {
		d := &dashboard{port: port, svc: svc}
		d.route()
	}
}

func (d *dashboard) route() {
	for pattern, show := range map[string]func(*visit) (page, error){
		"GET /{$}": d.overview, "GET /stores": d.stores, "GET /problems": d.problems, "GET /history": d.history,
		"GET /files": d.files, "GET /file": d.file, "GET /results": d.results, "POST /results": d.request,
		"GET /savings": d.savings, "POST /savings": d.replan, "GET /links": d.links, "GET /streams": d.streams,
	} {
		d.handle(pattern, d.showing(show))
	}
	d.handle("GET /lineage.svg", d.signedIn(d.lineageDrawing))
	d.handle("GET /download", d.signedIn(d.download))
	d.handle("POST /login", d.login)
	d.handle("POST /logout", d.logout)
	d.handle("GET /login", func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusSeeOther) })
	d.handle("GET /assets/{name}", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == assetVersion() {
			w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		}
		http.ServeFileFS(w, r, embedded, "assets/"+r.PathValue("name"))
	})
	// Browsers ask for these unbidden, which would count as failed logins.
	for _, name := range []string{"favicon.ico", "apple-touch-icon.png", "apple-touch-icon-precomposed.png"} {
		d.handle("GET /"+name, http.NotFound)
	}
	d.port.HandleStray(defended(d.showing(func(*visit) (page, error) {
		return page{}, client.Errorf(client.CodeNotFound, "There is no page at this address. Choose one from the menu.")
	})))
}

func (d *dashboard) handle(pattern string, answer http.HandlerFunc) {
	d.port.HandleOpen(pattern, defended(answer))
}

// defended puts the same defences before every route.
func defended(answer http.HandlerFunc) http.HandlerFunc {
	forgery := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": pagePolicy, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "Referrer-Policy": "strict-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			w.Header().Set(name, value)
		}
		// Another site may link to a page, and nothing more.
		if forgery.Check(r) != nil || fromElsewhere(r) && r.Header.Get("Sec-Fetch-Dest") != "document" {
			http.Error(w, "This request came from another site. Open the dashboard, and try again there.", http.StatusForbidden)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		answer(w, r)
	}
}

// fromElsewhere also holds for the lab's other hosts and ports, from which a browser does send the cookie.
func fromElsewhere(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "cross-site" || site == "same-site"
}

// visit is one request for a page. Its ctx is that of the token.
type visit struct {
	*http.Request
	ctx   context.Context
	who   api.Credential
	token client.Token
}

// query returns a parameter of the URL, byte for byte.
func (v *visit) query(name string) string { return v.URL.Query().Get(name) }

func (v *visit) path() (client.Path, error) { return client.CleanPath(v.query("path")) }

// limited reports whether the token sees only some paths.
func (v *visit) limited() bool { return len(v.token.Paths) > 0 }

// signedIn has answer serve those who have a session. An error of its own becomes a page.
func (d *dashboard) signedIn(answer func(http.ResponseWriter, *visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s, found := d.sessions.find(r)
		if !found {
			askToken(w, r.URL.RequestURI(), nil)
			return
		}
		v := &visit{Request: r, who: api.Credential{Token: s.secret, From: r.RemoteAddr}, token: s.token}
		switch err := answer(w, v); {
		case client.CodeOf(err) == client.CodeUnauthorized:
			d.sessions.end(w, r)
			askToken(w, r.URL.RequestURI(), err)
		case err != nil:
			_, status := api.Refusal(w, err)
			page{Name: "error", Title: http.StatusText(status), Data: err.Error(), Token: v.token}.send(w, status)
		}
	}
}

// as checks the visitor's token afresh, and does call in its name.
func (d *dashboard) as(v *visit, call func() error) error {
	return d.port.As(v.Context(), v.who, func(ctx context.Context) error {
		v.ctx, v.token = ctx, access.TokenOf(ctx)
		return call()
	})
}

func (d *dashboard) showing(show func(*visit) (page, error)) http.HandlerFunc {
	return d.signedIn(func(w http.ResponseWriter, v *visit) error {
		var p page
		err := d.as(v, func() (err error) {
			p, err = show(v)
			return err
		})
		if errors.Is(err, errPending) {
			p, err = page{Name: "pending", Section: cmp.Or(v.URL.Path[1:], "overview"), Title: "Working it out", Refresh: soon}, nil
		}
		switch p.Token = v.token; {
		case err != nil:
		case p.redirect != "":
			http.Redirect(w, v.Request, p.redirect, http.StatusSeeOther)
		default:
			p.send(w, http.StatusOK)
		}
		return err
	})
}
