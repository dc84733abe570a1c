package api_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/api"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/wire"
)

// oneToken admits the only token that it knows.
type oneToken struct {
	client.Service
	token wire.Token
}

func (o oneToken) Login(parent context.Context, token wire.Token) (context.Context, func(), error) {
	if token.Hash() != o.token.Hash() {
		return nil, nil, client.Errorf(client.CodeUnauthorized, "unknown token")
	}
	return parent, func() {}, nil
}

// port serves a fake Service over TLS on loopback.
type port struct {
	testing.TB
	*client.Remote
	address, token string
	tls            *tls.Config
}

func startTLS(t testing.TB, svc client.Service, tighten func(*api.Limits)) port {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	check(t, err)
	file := filepath.Join(t.TempDir(), "pair.pem")
	check(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	cert, err := api.LoadCertificate(file, file)
	check(t, err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	limits, token := api.DefaultLimits(), wire.NewToken(wire.Pin(donor.Certificate()))
	tighten(&limits)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- api.ServeTLS(ctx, listener, oneToken{svc, token}, cert, limits, zerolog.Nop()) }()
	t.Cleanup(func() {
		cancel()
		check(t, <-served)
	})
	p := port{TB: t, address: listener.Addr().String(), token: token.Reveal(), tls: &tls.Config{RootCAs: x509.NewCertPool()}}
	p.tls.RootCAs.AddCert(donor.Certificate())
	p.Remote, err = client.DialTLS(client.TLSOptions{Server: p.address, Token: p.token})
	check(t, err)
	return p
}

func asShipped(*api.Limits) {}

func (p port) request(token, line, body string) (status int, reply []byte, err error) {
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequest(method, "https://"+p.address+path, strings.NewReader(body))
	check(p.TB, err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := (&http.Transport{TLSClientConfig: p.tls, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	reply, err = io.ReadAll(resp.Body)
	return resp.StatusCode, reply, err
}

func (p port) expect(want int, token, line, body string) []byte {
	p.Helper()
	status, reply, err := p.request(token, line, body)
	if status != want || err != nil {
		p.Fatalf("%s gave %d %.200s, %v; want %d", line, status, reply, err, want)
	}
	return reply
}

// dropped sends some text, and waits for the daemon to hang up.
func (p port) dropped(text string) {
	p.Helper()
	conn, err := tls.Dial("tcp", p.address, p.tls)
	check(p.TB, err)
	defer func() { _ = conn.Close() }()
	check(p.TB, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	check(p.TB, err)
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		p.Errorf("the connection is still open after %q", text)
	}
}

var agreeable = fake{
	answer: func(context.Context, string, any, any, client.ProgressFunc) error { return nil },
	put: func(_ context.Context, _ client.PutOptions, src client.Source, _ client.ProgressFunc) (reply client.PutReply, err error) {
		for buffer := make([]byte, 1<<20); err == nil; {
			if _, err = src.Next(); err == nil {
				_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, src, buffer)
			}
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return reply, err
	},
}

func TestEveryMethodIsInTheDocumentAndSpeaksJSON(t *testing.T) {
	p := startTLS(t, agreeable, asShipped)
	var document struct {
		Paths map[string]any `json:"paths"`
	}
	text := p.expect(200, p.token, "GET /v1/openapi.json", "")
	check(t, json.Unmarshal(text, &document))
	for method := range reflect.TypeFor[client.Service]().Methods() {
		if !bytes.Contains(text, fmt.Appendf(nil, `"operationId":%q`, method.Name)) {
			t.Errorf("the document lacks %s", method.Name)
		} else if document.Paths["/v1/"+method.Name] != nil {
			p.expect(200, p.token, "POST /v1/"+method.Name, "{}")
		}
	}
}

func TestFailedLoginsAreLimitedByAddress(t *testing.T) {
	tight := func(l *api.Limits) { l.FailedLogins, l.LoginPause = 2, time.Hour }
	fresh, known := startTLS(t, agreeable, tight), startTLS(t, agreeable, tight)
	known.expect(200, known.token, "POST /v1/Status", "")
	for _, p := range []port{fresh, known} {
		for _, want := range []int{401, 401, 429} {
			p.expect(want, wire.NewToken("").Reveal(), "POST /v1/Status", "")
		}
	}
	fresh.expect(429, fresh.token, "POST /v1/Status", "")
	known.expect(200, known.token, "POST /v1/Status", "")
}

func TestRemoteRequestsHaveASizeLimit(t *testing.T) {
	p := startTLS(t, agreeable, func(l *api.Limits) { l.Request = 1000 })
	long := strings.Repeat("x", 1000)
	p.expect(413, p.token, "POST /v1/List", `{"cursor": "`+long+`"}`)
	p.expect(200, p.token, "PUT /v1/files/x", long+long)
	_, err := p.List(t.Context(), client.ListRequest{Cursor: long})
	expectError(t, err, "the limit is 1000")
}

func TestCallsOverTheRateAreRefusedAndTheClientWaitsItsTurn(t *testing.T) {
	p := startTLS(t, agreeable, func(l *api.Limits) { l.CallsPerSecond = 1 })
	for tries, status := 0, 200; status != 429; tries++ {
		if status, _, _ = p.request(p.token, "POST /v1/Status", ""); tries == 1000 {
			t.Fatal("no call was refused")
		}
	}
	_, err := p.Status(t.Context())
	check(t, err)
}

func TestCallsInFlightAreLimitedAndCancelReachesThem(t *testing.T) {
	svc := agreeable
	svc.answer = func(ctx context.Context, method string, req, reply any, progress client.ProgressFunc) error {
		if method != "Repair" {
			return nil
		}
		return endless.answer(ctx, method, req, reply, progress)
	}
	p := startTLS(t, svc, func(l *api.Limits) { l.InFlight = 1 })
	ctx, cancel := context.WithCancel(t.Context())
	report, err := p.Repair(ctx, client.RepairRequest{}, func(client.Progress) {
		defer cancel()
		p.expect(429, p.token, "POST /v1/Status", "")
		p.expect(200, p.token, "PUT /v1/files/x", "")
	})
	if !errors.Is(err, context.Canceled) || report.Copies != 3 {
		t.Errorf("after cancel: %+v, %v", report, err)
	}
}

func TestConnectionsAreLimitedByAddress(t *testing.T) {
	p := startTLS(t, agreeable, func(l *api.Limits) { l.ConnectionsPerAddress = 1 })
	conn, err := tls.Dial("tcp", p.address, p.tls)
	check(t, err)
	if _, err := p.Status(t.Context()); err == nil {
		t.Error("a second connection was served")
	}
	check(t, conn.Close())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := p.Status(t.Context()); err == nil || time.Now().After(deadline) {
			check(t, err)
			return
		}
	}
}

func TestSlowClientsAreDropped(t *testing.T) {
	const brief = 500 * time.Millisecond
	stalled := make(chan error, 1)
	svc := agreeable
	svc.fetch = func(_ context.Context, _ client.FetchRequest, sink client.Sink) (err error) {
		for data := make([]byte, 1<<20); err == nil; {
			err = sink([]client.Piece{{Data: data}})
		}
		stalled <- err
		return err
	}
	p := startTLS(t, svc, func(l *api.Limits) { l.Greeting, l.Idle, l.Stall = 4*brief, brief, brief })
	head := " HTTP/1.1\r\nHost: gemsd\r\nAuthorization: Bearer " + p.token + "\r\n"
	var clients sync.WaitGroup
	for _, text := range []string{
		"", "POST /v1/Status HT", "POST /v1/Status" + head + "\r\n",
		"POST /v1/Status HTTP/1.1\r\nHost: gemsd\r\nContent-Length: 9\r\n\r\n",
		"POST /v1/List" + head + "Content-Length: 9\r\n\r\n{", "PUT /v1/files/x" + head + "Content-Length: 9\r\n\r\nx",
		"POST /call/Fetch" + head + "Connection: Upgrade\r\nUpgrade: " + wire.Protocol(client.FetchRequest{}, wire.None{}) + "\r\n\r\n",
	} {
		clients.Go(func() { p.dropped(text) })
	}
	gaveUp := sync.OnceValue(func() error { return <-stalled })
	if err := p.Fetch(t.Context(), client.FetchRequest{}, func([]client.Piece) error { return gaveUp() }); err == nil {
		t.Error("a fetch that was not read succeeded")
	}
	clients.Wait()
}

func TestAnotherReleaseIsNamed(t *testing.T) {
	other := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(wire.VersionHeader, "v99.0.0")
		w.WriteHeader(http.StatusUpgradeRequired)
	}))
	defer other.Close()
	remote, err := client.DialTLS(client.TLSOptions{Server: other.URL, Token: wire.NewToken(wire.Pin(other.Certificate())).Reveal()})
	check(t, err)
	_, err = remote.Status(t.Context())
	expectError(t, err, "another version (v99.0.0)")
}

func TestDownloadIsInOrderAndNeverCompletesAWrongFile(t *testing.T) {
	for content, whole := range map[string]bool{"abc": true, "abX": false} {
		p := startTLS(t, fake{
			answer: func(_ context.Context, _ string, _, reply any, _ client.ProgressFunc) error {
				plan := reply.(*client.Retrieval)
				plan.Kind, plan.Size, plan.SHA256 = client.KindFile, 3, blob.Sum([]byte("abc"))
				plan.Extents = []client.Location{{Length: 1}, {Length: 1}, {Length: 1}}
				return nil
			},
			// One reader goes backwards over the first two pieces, so the first to come waits in vain.
			fetch: func(_ context.Context, req client.FetchRequest, sink client.Sink) (err error) {
				for _, at := range []int64{1, 0, 2} {
					if err == nil && !slices.Contains(req.Files[0].Have, at) {
						err = sink([]client.Piece{{Offset: at, Data: []byte{content[at]}}})
					}
				}
				return err
			},
		}, asShipped)
		if _, got, err := p.request(p.token, "GET /v1/files/x", ""); (err == nil) != whole || whole && string(got) != content {
			t.Errorf("%s came as %q, %v", content, got, err)
		}
	}
}

func BenchmarkTransports(b *testing.B) {
	const size = 256 << 20
	svc, data := agreeable, make([]byte, blob.TargetSize)
	svc.fetch = func(_ context.Context, _ client.FetchRequest, sink client.Sink) (err error) {
		for i := 0; i < size/len(data) && err == nil; i++ {
			err = sink([]client.Piece{{Data: data}})
		}
		return err
	}
	for name, remote := range map[string]*client.Remote{"socket": start(b, svc).Remote, "tls": startTLS(b, svc, asShipped).Remote} {
		b.Run(name+"/put", func(b *testing.B) {
			for b.SetBytes(size); b.Loop(); {
				_, err := remote.Put(b.Context(), client.PutOptions{}, &repeated{count: 1, size: size}, nil)
				check(b, err)
			}
		})
		b.Run(name+"/fetch", func(b *testing.B) {
			for b.SetBytes(size); b.Loop(); {
				check(b, remote.Fetch(b.Context(), client.FetchRequest{}, func([]client.Piece) error { return nil }))
			}
		})
	}
}
