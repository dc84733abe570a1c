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

func (f fake) Init(ctx context.Context) (client.InitReport, error) {
	return ask[client.InitReport](ctx, f, "Init", nil, nil)
}

func (f fake) ChangeStore(ctx context.Context, req client.StoreRequest) (client.StoreReport, error) {
	return ask[client.StoreReport](ctx, f, "ChangeStore", req, nil)
}

func (f fake) Drain(ctx context.Context, req client.DrainRequest, progress client.ProgressFunc) (client.DrainReport, error) {
	return ask[client.DrainReport](ctx, f, "Drain", req, progress)
}

func (f fake) Rebalance(ctx context.Context, req client.RebalanceRequest, progress client.ProgressFunc) (client.RebalanceReport, error) {
	return ask[client.RebalanceReport](ctx, f, "Rebalance", req, progress)
}

func (f fake) Offer(ctx context.Context, req client.OfferRequest) (client.OfferReply, error) {
	return ask[client.OfferReply](ctx, f, "Offer", req, nil)
}

func (f fake) Fit(ctx context.Context, req client.FitRequest) (client.FitReport, error) {
	return ask[client.FitReport](ctx, f, "Fit", req, nil)
}

func (f fake) List(ctx context.Context, req client.ListRequest) (client.ListPage, error) {
	return ask[client.ListPage](ctx, f, "List", req, nil)
}

func (f fake) Where(ctx context.Context, req client.WhereRequest) (client.Retrieval, error) {
	return ask[client.Retrieval](ctx, f, "Where", req, nil)
}

func (f fake) Remove(ctx context.Context, req client.RemoveRequest) (client.ChangeReport, error) {
	return ask[client.ChangeReport](ctx, f, "Remove", req, nil)
}

func (f fake) Undelete(ctx context.Context, req client.UndeleteRequest) (client.ChangeReport, error) {
	return ask[client.ChangeReport](ctx, f, "Undelete", req, nil)
}

func (f fake) Move(ctx context.Context, req client.MoveRequest) (client.ChangeReport, error) {
	return ask[client.ChangeReport](ctx, f, "Move", req, nil)
}

func (f fake) Status(ctx context.Context) (client.Status, error) {
	return ask[client.Status](ctx, f, "Status", nil, nil)
}

func (f fake) Problems(ctx context.Context, req client.ProblemsRequest) ([]client.Problem, error) {
	return ask[[]client.Problem](ctx, f, "Problems", req, nil)
}

func (f fake) Usage(ctx context.Context, req client.UsageRequest) (client.Usage, error) {
	return ask[client.Usage](ctx, f, "Usage", req, nil)
}

func (f fake) Log(ctx context.Context, req client.LogRequest) ([]client.Event, error) {
	return ask[[]client.Event](ctx, f, "Log", req, nil)
}

func (f fake) Audit(ctx context.Context, req client.AuditRequest, progress client.ProgressFunc) (client.AuditReport, error) {
	return ask[client.AuditReport](ctx, f, "Audit", req, progress)
}

func (f fake) Repair(ctx context.Context, req client.RepairRequest, progress client.ProgressFunc) (client.RepairReport, error) {
	return ask[client.RepairReport](ctx, f, "Repair", req, progress)
}

func (f fake) GC(ctx context.Context, req client.GCRequest, progress client.ProgressFunc) (client.GCReport, error) {
	return ask[client.GCReport](ctx, f, "GC", req, progress)
}

func (f fake) Recover(ctx context.Context, progress client.ProgressFunc) (client.RecoverReport, error) {
	return ask[client.RecoverReport](ctx, f, "Recover", nil, progress)
}

func (f fake) TakeOver(ctx context.Context) (client.TakeOverReport, error) {
	return ask[client.TakeOverReport](ctx, f, "TakeOver", nil, nil)
}

func (f fake) Steer(ctx context.Context, req client.SteerRequest) (client.SteerReport, error) {
	return ask[client.SteerReport](ctx, f, "Steer", req, nil)
}

func (f fake) Risk(ctx context.Context, req client.RiskRequest) (client.RiskReport, error) {
	return ask[client.RiskReport](ctx, f, "Risk", req, nil)
}

func (f fake) Snapshot(ctx context.Context) (client.Snapshot, error) {
	return ask[client.Snapshot](ctx, f, "Snapshot", nil, nil)
}

func (f fake) TestNotify(ctx context.Context) (client.NotifyReport, error) {
	return ask[client.NotifyReport](ctx, f, "TestNotify", nil, nil)
}
