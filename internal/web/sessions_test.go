package web_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

var everyPage = []string{"/", "/stores", "/problems", "/history", "/files", "/files?path=raw", "/file?path=raw/a", "/results", "/streams", "/savings", "/links"}

func TestNothingIsShownWithoutASession(t *testing.T) {
	l := newLab(t, settings, nil)
	l.put("raw", map[string]string{"a": "content"})
	token := l.token("boss", client.RightsAdmin)
	shutOut := func(v visitor, headers ...string) {
		t.Helper()
		for _, path := range append([]string{"/download?path=raw/a", "/lineage.svg?path=raw/a"}, everyPage...) {
			if body := v.expect(401, "GET "+path, nil, headers...).body; !strings.Contains(body, `name="token"`) || strings.Contains(body, "cluster") {
				t.Errorf("%s shows: %s", path, body)
			}
		}
		v.expect(401, "POST /results?path=raw/a", nil, headers...)
	}
	v := l.stranger()
	v.expect(403, "POST /login", url.Values{"token": {l.token("scraper", client.RightsMonitor)}})
	shutOut(v)

	set := v.expect(303, "POST /login", url.Values{"token": {" " + token + "\n"}}).header.Get("Set-Cookie")
	cookie, err := http.ParseSetCookie(set)
	must(t, err)
	if !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteLaxMode || strings.Contains(token, cookie.Value) || strings.Contains(cookie.Value, "gems_") {
		t.Errorf("the cookie is %s", set)
	}
	for _, path := range everyPage {
		v.expect(200, "GET "+path, nil)
	}
	// The API takes no cookie, so no page can be made to call it.
	v.expect(401, "GET /v1/files/raw/a", nil)

	v.expect(303, "POST /logout", nil)
	shutOut(l.stranger(), "Cookie", cookie.Name+"="+cookie.Value)

	v = l.signIn(token)
	l.revoke("boss")
	if body := v.expect(401, "GET /", nil).body; !strings.Contains(body, "revoked") {
		t.Errorf("the form does not say why: %s", body)
	}
	shutOut(v)
}

func TestFailedLoginsCountTogetherWithTheAPIs(t *testing.T) {
	l := newLab(t, settings, nil)
	regular, newcomer := l.signIn(l.token("ann", client.RightsRead)), l.token("bob", client.RightsRead)
	v := l.stranger()
	for range 5 {
		wrong := wire.NewToken("").Reveal()
		if body := v.expect(401, "POST /login", url.Values{"token": {wrong}}).body; strings.Contains(body, wrong) {
			t.Error("the form repeats the token")
		}
		v.expect(401, "POST /v1/Status", nil, "Authorization", "Bearer "+wrong)
	}
	v.expect(429, "POST /login", url.Values{"token": {newcomer}})
	regular.expect(200, "GET /", nil)
}

func TestABrowserGetsAPageForAnUnknownAddress(t *testing.T) {
	l := newLab(t, settings, nil)
	v, wantsPage := l.stranger(), []string{"Accept", "text/html,*/*;q=0.8"}
	// That is more than the failed logins that an address is allowed.
	for range 12 {
		if body := v.expect(401, "GET /nope", nil, wantsPage...).body; !strings.Contains(body, `name="token"`) {
			t.Fatalf("a stranger sees %s", body)
		}
	}
	token := l.token("ann", client.RightsRead)
	v = l.signIn(token)
	if r := v.expect(404, "GET /no/such/page", nil, wantsPage...); !strings.Contains(r.body, "no page at this address") || r.header.Get("Content-Security-Policy") == "" {
		t.Errorf("a visitor gets %+v", r)
	}
	for _, r := range []reply{
		v.expect(401, "GET /nope", nil), v.expect(401, "GET /v1/files/raw/a", nil, wantsPage...),
		v.expect(404, "GET /nope", nil, append(wantsPage, "Authorization", "Bearer "+token)...),
	} {
		if strings.Contains(r.body, "<html") {
			t.Errorf("the API answers with %s", r.body)
		}
	}
}

func TestATokenHasOnlySoManySessions(t *testing.T) {
	l := newLab(t, settings, nil)
	token, other := l.token("ann", client.RightsRead), l.signIn(l.token("bob", client.RightsRead))
	first, second := l.signIn(token), l.signIn(token)
	for range 15 {
		l.signIn(token)
	}
	first.expect(401, "GET /files", nil)
	second.expect(200, "GET /files", nil)
	other.expect(200, "GET /files", nil)
}

func TestALoginLeadsOnlyToAPageOfTheDashboard(t *testing.T) {
	l := newLab(t, settings, nil)
	form, v := url.Values{"token": {l.token("ann", client.RightsRead)}}, l.stranger()
	for next, want := range map[string]string{
		"/files?path=a%2Fb": "/files?path=a%2Fb", "/download?path=a": "/file?path=a",
		"//example.invalid": "/", `/\example.invalid`: "/", "https://example.invalid/": "/", "/\t/example.invalid": "/", "": "/",
	} {
		if got := v.expect(303, "POST /login?next="+url.QueryEscape(next), form).header.Get("Location"); got != want {
			t.Errorf("%q leads to %q", next, got)
		}
	}
}

func TestOtherSitesMayOnlyLink(t *testing.T) {
	l := newLab(t, settings, nil)
	l.put("raw", map[string]string{"a": "content"})
	token := l.token("boss", client.RightsAdmin)
	v := l.signIn(token)
	for _, site := range []string{"cross-site", "same-site"} {
		navigating := []string{"Sec-Fetch-Site", site, "Sec-Fetch-Dest", "document"}
		for _, path := range []string{"/login", "/logout", "/savings", "/results?path=raw/a"} {
			v.expect(403, "POST "+path, url.Values{"token": {token}}, navigating...)
			v.expect(403, "POST "+path, url.Values{"token": {token}}, "Origin", "https://example.invalid")
		}
		v.expect(403, "GET /download?path=raw/a", nil, "Sec-Fetch-Site", site, "Sec-Fetch-Dest", "script")
		v.expect(303, "GET /download?path=raw/a", nil, navigating...)
		if policy := v.expect(200, "GET /", nil, navigating...).header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("the policy is %q", policy)
		}
	}
}
