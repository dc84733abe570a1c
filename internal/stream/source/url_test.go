package source

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

// polled serves a handler at an address that is full of secrets.
func polled(t *testing.T, settings URL, handler http.HandlerFunc) URL {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	settings.Poll = time.Millisecond
	u, err := settings.At(strings.Replace(server.URL, "//", "//me:SECRET@", 1) + "/SECRET?key=SECRET")
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestAURLGivesARecordForEachChangeAndOutlastsTrouble(t *testing.T) {
	var strayed atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer other.Close()
	body := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	redirect := func(to string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
		}
	}
	script := []http.HandlerFunc{
		body("a"), body("a"), http.NotFound, redirect(other.URL), redirect("http://[SECRET"), body("far too long"),
		func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "4")
			_, _ = io.WriteString(w, "cu")
		},
		redirect("/moved"), body("b"), body("a"),
	}
	var requests atomic.Int64
	u := polled(t, URL{Timeout: time.Minute}, func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); password != "SECRET" {
			t.Errorf("no password at %s", req.URL)
		}
		script[min(int(requests.Add(1)), len(script))-1](w, req)
	})
	r := newRig(t, Framing{Format: client.FormatBytes, MaxRecord: 8})
	stop := r.follow(u)
	r.gets("a|", "b|", "a|")
	stop()
	for _, phrase := range []string{"404 Not Found", "another server", "over the limit of 8", "unexpected EOF", "again"} {
		r.says(phrase)
	}
	u.Once = true
	r.run(u).has("a|", "b|", "a|")
	if all := fmt.Sprint(u.Identity()) + r.said(); strings.Contains(all, "SECRET") || strayed.Load() {
		t.Errorf("a secret or a request went astray: %s", all)
	}
}

func TestAURLIsAskedConditionallyAfterARestart(t *testing.T) {
	for _, tag := range []string{"", `"v1"`} {
		var asked atomic.Value
		u := polled(t, URL{Once: true, Timeout: time.Minute}, func(w http.ResponseWriter, req *http.Request) {
			asked.Store(req.Header.Get("If-None-Match") + req.Header.Get("If-Modified-Since"))
			w.Header().Set("ETag", tag)
			http.ServeContent(w, req, "", time.Unix(1e9, 0), strings.NewReader(`[{"a":1},{"a":2}]`))
		})
		newRig(t, asJSON).run(u).run(u).has(`{"a":1}`, `{"a":2}|`)
		if want := tag + "Sun, 09 Sep 2001 01:46:40 GMT"; asked.Load() != want {
			t.Errorf("asked with %q, want %q", asked.Load(), want)
		}
	}
}

func TestASilentServerTimesOut(t *testing.T) {
	u := polled(t, URL{Timeout: 5 * time.Millisecond}, func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })
	r := newRig(t, asBytes)
	defer r.follow(u)()
	r.says("no whole answer came within 5ms")
}

func TestAKilledURLSourceGoesOnInsideABody(t *testing.T) {
	want := numbered(60_000)
	text := strings.Join(want, "\n")
	u := polled(t, URL{Once: true, Timeout: time.Minute}, func(w http.ResponseWriter, req *http.Request) {
		http.ServeContent(w, req, "", time.Unix(1e9, 0), strings.NewReader(text))
	})
	r, kills := newRig(t, asLines), 0
	for ; r.killAfter(1, u); kills++ {
	}
	want[len(want)-1] += "|"
	if r.has(want...); kills < 2 {
		t.Errorf("only %d kills", kills)
	}
}

func TestABadURLIsNotRepeated(t *testing.T) {
	for _, address := range []string{"ftp://me:SECRET@localhost/", "http://me:SECRET/x@localhost/", "http://SECRET:12/3@localhost/", "http://SECRET:#x@localhost/", "SECRET"} {
		if _, err := (URL{}).At(address); client.CodeOf(err) != client.CodeUsage || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s gave %v", address, err)
		}
	}
}
