package api_test

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/api"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// daemon serves a fake Service on a real socket.
type daemon struct {
	*client.Remote
	socket string
	// stop returns once Serve has.
	stop func()
}

func start(t testing.TB, svc client.Service) daemon {
	return startAt(t, filepath.Join(t.TempDir(), "s"), svc, io.Discard, nil)
}

// startAt sends each accepted connection to accepted, unless that is nil.
func startAt(t testing.TB, socket string, svc client.Service, log io.Writer, accepted chan net.Conn) daemon {
	listener, err := api.Listen(socket)
	check(t, err)
	if accepted != nil {
		listener = tappedListener{listener, accepted}
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- api.Serve(ctx, listener, svc, zerolog.New(zerolog.SyncWriter(log))) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	remote, err := client.Dial(ctx, socket)
	check(t, err)
	return daemon{remote, socket, stop}
}

type tappedListener struct {
	net.Listener
	accepted chan net.Conn
}

func (l tappedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted <- conn
	}
	return conn, err
}

// fake passes every method but Put and Fetch to answer.
type fake struct {
	client.Service
	answer func(ctx context.Context, method string, req, reply any, progress client.ProgressFunc) error
	put    func(context.Context, client.PutOptions, client.Source, client.ProgressFunc) (client.PutReply, error)
	fetch  func(context.Context, client.FetchRequest, client.Sink) error
}

func ask[Reply any](ctx context.Context, f fake, method string, req any, progress client.ProgressFunc) (Reply, error) {
	var reply Reply
	err := f.answer(ctx, method, req, &reply, progress)
	return reply, err
}

func (f fake) Put(ctx context.Context, opts client.PutOptions, src client.Source, progress client.ProgressFunc) (client.PutReply, error) {
	return f.put(ctx, opts, src, progress)
}

func (f fake) Fetch(ctx context.Context, req client.FetchRequest, sink client.Sink) error {
	return f.fetch(ctx, req, sink)
}
