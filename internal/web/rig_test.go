package web_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/api"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/livelog"
	"github.com/gems-archive/gems/internal/tooltest"
	"github.com/gems-archive/gems/internal/web"
)

func TestMain(m *testing.M) {
	executor.Main()
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const settings = `state_dir: DIR/state
listen: 127.0.0.1:0
stores:
  - {name: nas, url: DIR/nas, site: lab, capacity: 1GB, price: {storage: 1000}}
  - {name: cluster, url: DIR/cluster, site: campus, price: {storage: 1000}}
rules:
  - {name: results, match: ["out/**"], copies: 2, evict: true, host_programs: true}
  - {name: rest, match: ["**"], copies: 2}
`

// lab is a real archive with its dashboard on loopback.
type lab struct {
	*testing.T
	archive  *engine.Engine
	dir, url string
	guard    *access.Guard
	// owner is the context of gemsd's own user.
	owner context.Context
	trust *x509.CertPool
}

// newLab lets stage stand between the guard and the archive.
func newLab(t *testing.T, settings string, stage func(*engine.Engine) access.Archive) *lab {
	t.Parallel()
	l := &lab{T: t, dir: t.TempDir(), trust: x509.NewCertPool(), owner: access.WithPeer(t.Context(), access.Peer{UID: uint32(os.Geteuid())})}
	file := filepath.Join(l.dir, "gems.yaml")
	must(t, os.WriteFile(file, []byte(strings.ReplaceAll(settings, "DIR", l.dir)), 0o600))
	cfg, err := config.Load(file)
	must(t, err)
	fresh, err := engine.Open(t.Context(), cfg, engine.Options{Mode: engine.Create})
	must(t, err)
	_, err = fresh.Init(t.Context())
	must(t, err)
	must(t, fresh.Close())
	l.archive, err = engine.Open(t.Context(), cfg, engine.Options{
		Mode: engine.Daemon, NewLogs: func(settings config.Streams) stream.Logs { return livelog.New(settings, zerolog.Nop()) },
	})
	must(t, err)
	if l.guard = access.New(l.archive); stage != nil {
		l.guard = access.New(stage(l.archive))
	}

	certFile, keyFile, err := l.archive.CertificateFiles(t.Context())
	must(t, err)
	cert, err := api.LoadCertificate(certFile, keyFile)
	must(t, err)
	pem, err := os.ReadFile(certFile)
	must(t, err)
	l.trust.AppendCertsFromPEM(pem)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	l.url = "https://" + listener.Addr().String()
	// A slow machine must not earn back failed logins, or time out.
	limits := api.DefaultLimits()
	limits.LoginPause, limits.Greeting = time.Hour, time.Minute
	var running sync.WaitGroup
	running.Go(func() { _ = l.archive.Run(t.Context()) })
	running.Go(func() {
		_ = api.ServeTLS(t.Context(), listener, l.guard, cert, limits, zerolog.Nop(), web.Mount(l.guard))
	})
	t.Cleanup(func() {
		running.Wait()
		must(t, l.archive.Close())
	})
	return l
}

func (l *lab) put(root client.Path, files map[string]string, pairs ...string) {
	l.Helper()
	src := l.TempDir()
	for name, content := range files {
		must(l, os.MkdirAll(filepath.Dir(filepath.Join(src, name)), 0o755))
		must(l, os.WriteFile(filepath.Join(src, name), []byte(content), 0o644))
	}
	meta, err := client.ParseMeta(pairs)
	must(l, err)
	_, err = client.Upload(l.Context(), l.archive, src, client.UploadOptions{PutOptions: client.PutOptions{Root: root, Meta: meta, Replace: true}})
	must(l, err)
}

func (l *lab) token(name string, rights client.Rights, paths ...client.Path) string {
	l.Helper()
	issued, err := l.archive.AddToken(l.Context(), client.AddTokenRequest{Name: name, Grant: client.Grant{Rights: rights, Paths: paths}})
	must(l, err)
	return issued.Secret
}

func (l *lab) revoke(name string) {
	_, err := l.guard.RevokeToken(l.owner, client.RevokeTokenRequest{Name: name})
	must(l, err)
}

// unplug takes a store away, and returns how to bring it back.
func (l *lab) unplug(store string) (plug func()) {
	at := filepath.Join(l.dir, store)
	must(l, os.Rename(at, at+".away"))
	return func() { must(l, os.Rename(at+".away", at)) }
}

// offerScale approves a script that is kept in the archive.
func (l *lab) offerScale() {
	l.Helper()
	if err := executor.CanConfine(l.Context()); err != nil {
		tooltest.Lacking(l, "commands cannot be confined here: "+err.Error())
	}
	l.put("tools", map[string]string{"scale.sh": `for i in $(seq 20000); do echo "$1 $MODEL"; done >"$2"`})
	_, err := l.guard.AddOffering(l.owner, client.Offering{
		Name: "scale", About: "Scales the <b>lattice</b>.",
		Parameters: []client.Parameter{{Name: "T", Min: "1.0", Max: "4.0"}, {Name: "MODEL", Choices: []string{"ising", "potts"}}},
		Step: client.Step{
			Command: []string{"sh", "tools/scale.sh", "{T}", "out/{MODEL}-{T}.txt"},
			Inputs:  []client.Path{"tools/scale.sh"}, Outputs: []client.Path{"out/{MODEL}-{T}.txt"},
		},
	})
	must(l, err)
}

func (l *lab) eventually(what string, holds func() (bool, string)) {
	l.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if ok, seen := holds(); ok {
			return
		} else if time.Now().After(deadline) {
			l.Fatalf("waited in vain for %s; last saw: %s", what, seen)
		}
	}
}

// visitor is a browser without a script.
type visitor struct {
	*lab
	http *http.Client
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (l *lab) stranger() visitor {
	jar, _ := cookiejar.New(nil)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: l.trust}}
	l.Cleanup(transport.CloseIdleConnections)
	return visitor{l, &http.Client{Jar: jar, Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

func (l *lab) signIn(token string) visitor {
	l.Helper()
	v := l.stranger()
	v.expect(http.StatusSeeOther, "POST /login", url.Values{"token": {token}})
	return v
}

// ask takes the names and values of headers last.
func (v visitor) ask(line string, form url.Values, headers ...string) reply {
	v.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequest(method, v.url+path, strings.NewReader(form.Encode()))
	must(v, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := v.http.Do(req)
	must(v, err)
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	must(v, err)
	return reply{resp.StatusCode, resp.Header, string(body)}
}

func (v visitor) expect(status int, line string, form url.Values, headers ...string) reply {
	v.Helper()
	r := v.ask(line, form, headers...)
	if r.status != status {
		v.Fatalf("%s gave %d, and not %d: %s", line, r.status, status, r.body)
	}
	return r
}

// await reloads a page until it has some text.
func (v visitor) await(path, text string) (body string) {
	v.Helper()
	v.eventually(fmt.Sprintf("%q at %s", text, path), func() (bool, string) {
		body = v.expect(http.StatusOK, "GET "+path, nil).body
		return strings.Contains(body, text), body
	})
	return body
}

func at(page string, path string) string { return page + "?path=" + url.QueryEscape(path) }
