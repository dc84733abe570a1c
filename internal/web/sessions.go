package web

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/api"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// A session ends when no page has been open for sessionIdle, and at the latest after sessionLife.
	sessionIdle, sessionLife = 12 * time.Hour, 7 * 24 * time.Hour
	sessionsPerToken         = 16
)

// session stands for a token in a browser. A cookie reaches every port of a host, so it must not be the token itself.
type session struct {
	secret      string
	token       client.Token
	began, seen time.Time
}

func (s *session) over() bool {
	return time.Since(s.seen) > sessionIdle || time.Since(s.began) > sessionLife
}

type sessionKey = [sha256.Size]byte

type sessions struct {
	mu   sync.Mutex
	open map[sessionKey]*session
}

// cookie is named after the port, so that two daemons on one host do not sign each other out.
func cookie(r *http.Request, value string) *http.Cookie {
	_, port, _ := net.SplitHostPort(r.Host)
	return &http.Cookie{Name: "__Host-gems" + port, Value: value, Path: "/", Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode}
}

func keyOf(r *http.Request) (key sessionKey) {
	if c, err := r.Cookie(cookie(r, "").Name); err == nil {
		return sha256.Sum256([]byte(c.Value))
	}
	return key
}

func (all *sessions) find(r *http.Request) (session, bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.open[keyOf(r)]
	if s == nil || s.over() {
		return session{}, false
	}
	s.seen = time.Now()
	return *s, true
}

// begin replaces the browser's session. A token that has too many loses the one that was used least lately.
func (all *sessions) begin(w http.ResponseWriter, r *http.Request, secret string, token client.Token) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.open == nil {
		all.open = map[sessionKey]*session{}
	}
	delete(all.open, keyOf(r))
	maps.DeleteFunc(all.open, func(_ sessionKey, s *session) bool { return s.over() })
	var stalest sessionKey
	siblings := 0
	for key, s := range all.open {
		if s.token.ID != token.ID {
			continue
		}
		if siblings++; siblings == 1 || s.seen.Before(all.open[stalest].seen) {
			stalest = key
		}
	}
	if siblings >= sessionsPerToken {
		delete(all.open, stalest)
	}
	id, now := rand.Text(), time.Now()
	all.open[sha256.Sum256([]byte(id))] = &session{secret: secret, token: token, began: now, seen: now}
	http.SetCookie(w, cookie(r, id))
}

func (all *sessions) end(w http.ResponseWriter, r *http.Request) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, keyOf(r))
	gone := cookie(r, "")
	gone.MaxAge = -1
	http.SetCookie(w, gone)
}

var errNoToken = client.Errorf(client.CodeUnauthorized, "that is not a token; paste the whole line that `gemsctl token add` printed, which begins with gems_")

// askToken shows the login form, which leads on to next. The refusal may be nil.
func askToken(w http.ResponseWriter, next string, refusal error) {
	form := struct{ Next, Refusal string }{Next: next}
	if refusal != nil {
		form.Refusal = refusal.Error()
	} else {
		refusal = errNoToken
	}
	_, status := api.Refusal(w, refusal)
	page{Name: "login", Title: "Sign in", Data: form}.send(w, status)
}

// ownPage matches the addresses to which a login may lead.
var ownPage = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/[a-z]*(\?[!-~]*)?$`) })

func (d *dashboard) login(w http.ResponseWriter, r *http.Request) {
	next, secret := r.URL.Query().Get("next"), strings.TrimSpace(r.PostFormValue("token"))
	// A link from elsewhere must not start a download by way of the form.
	if next = strings.Replace(next, "/download?", "/file?", 1); !ownPage().MatchString(next) {
		next = "/"
	}
	err := errNoToken
	if _, wellFormed := wire.ParseToken(secret); wellFormed {
		err = d.port.As(r.Context(), api.Credential{Token: secret, From: r.RemoteAddr}, func(ctx context.Context) error {
			token := access.TokenOf(ctx)
			if !token.Rights.Include(client.RightsRead) {
				return client.Errorf(client.CodeDenied, "this token has only %s rights; ask an admin for one that may read", token.Rights)
			}
			d.sessions.begin(w, r, secret, token)
			return nil
		})
	}
	if err != nil {
		askToken(w, next, err)
		return
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (d *dashboard) logout(w http.ResponseWriter, r *http.Request) {
	d.sessions.end(w, r)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
