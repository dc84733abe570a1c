package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

var testNow = time.Date(2027, 1, 4, 12, 0, 0, 0, time.FixedZone("lab", 3600))

// fakeService answers each call with the next of its replies, and records the request.
type fakeService struct {
	client.Service
	replies  []any
	requests []any
	caller   string
}

func answer[T any](ctx context.Context, f *fakeService, request any) (reply T, err error) {
	f.requests, f.caller = append(f.requests, request), client.Caller(ctx)
	if len(f.replies) == 0 {
		return reply, ctx.Err()
	}
	next := f.replies[0]
	f.replies = f.replies[1:]
	if err, failed := next.(error); failed {
		return reply, err
	}
	return next.(T), nil
}

func (f *fakeService) Close() error { return nil }

func (f *fakeService) Init(ctx context.Context) (client.InitReport, error) {
	return answer[client.InitReport](ctx, f, nil)
}

func (f *fakeService) Status(ctx context.Context) (client.Status, error) {
	return answer[client.Status](ctx, f, nil)
}

func (f *fakeService) TakeOver(ctx context.Context) (client.TakeOverReport, error) {
	return answer[client.TakeOverReport](ctx, f, nil)
}

func (f *fakeService) Recover(ctx context.Context, _ client.ProgressFunc) (client.RecoverReport, error) {
	return answer[client.RecoverReport](ctx, f, nil)
}

func (f *fakeService) ChangeStore(ctx context.Context, req client.StoreRequest) (client.StoreReport, error) {
	return answer[client.StoreReport](ctx, f, req)
}

func (f *fakeService) Drain(ctx context.Context, req client.DrainRequest, _ client.ProgressFunc) (client.DrainReport, error) {
	return answer[client.DrainReport](ctx, f, req)
}

func (f *fakeService) Rebalance(ctx context.Context, req client.RebalanceRequest, _ client.ProgressFunc) (client.RebalanceReport, error) {
	return answer[client.RebalanceReport](ctx, f, req)
}

func (f *fakeService) Offer(ctx context.Context, req client.OfferRequest) (client.OfferReply, error) {
	return answer[client.OfferReply](ctx, f, req)
}

func (f *fakeService) Fit(ctx context.Context, req client.FitRequest) (client.FitReport, error) {
	return answer[client.FitReport](ctx, f, req)
}

func (f *fakeService) List(ctx context.Context, req client.ListRequest) (client.ListPage, error) {
	return answer[client.ListPage](ctx, f, req)
}

func (f *fakeService) Where(ctx context.Context, req client.WhereRequest) (client.Retrieval, error) {
	return answer[client.Retrieval](ctx, f, req)
}

func (f *fakeService) Remove(ctx context.Context, req client.RemoveRequest) (client.ChangeReport, error) {
	return answer[client.ChangeReport](ctx, f, req)
}

func (f *fakeService) Undelete(ctx context.Context, req client.UndeleteRequest) (client.ChangeReport, error) {
	return answer[client.ChangeReport](ctx, f, req)
}

func (f *fakeService) Move(ctx context.Context, req client.MoveRequest) (client.ChangeReport, error) {
	return answer[client.ChangeReport](ctx, f, req)
}

func (f *fakeService) Problems(ctx context.Context, req client.ProblemsRequest) ([]client.Problem, error) {
	return answer[[]client.Problem](ctx, f, req)
}

func (f *fakeService) Usage(ctx context.Context, req client.UsageRequest) (client.Usage, error) {
	return answer[client.Usage](ctx, f, req)
}

func (f *fakeService) Log(ctx context.Context, req client.LogRequest) ([]client.Event, error) {
	return answer[[]client.Event](ctx, f, req)
}

func (f *fakeService) Audit(ctx context.Context, req client.AuditRequest, _ client.ProgressFunc) (client.AuditReport, error) {
	return answer[client.AuditReport](ctx, f, req)
}

func (f *fakeService) Repair(ctx context.Context, req client.RepairRequest, _ client.ProgressFunc) (client.RepairReport, error) {
	return answer[client.RepairReport](ctx, f, req)
}

func (f *fakeService) GC(ctx context.Context, req client.GCRequest, _ client.ProgressFunc) (client.GCReport, error) {
	return answer[client.GCReport](ctx, f, req)
}

func (f *fakeService) Steer(ctx context.Context, req client.SteerRequest) (client.SteerReport, error) {
	return answer[client.SteerReport](ctx, f, req)
}

func (f *fakeService) Risk(ctx context.Context, req client.RiskRequest) (client.RiskReport, error) {
	return answer[client.RiskReport](ctx, f, req)
}

func (f *fakeService) Snapshot(ctx context.Context) (client.Snapshot, error) {
	return answer[client.Snapshot](ctx, f, nil)
}

func (f *fakeService) TestNotify(ctx context.Context) (client.NotifyReport, error) {
	return answer[client.NotifyReport](ctx, f, nil)
}

// harness runs gemsctl on a scratch configuration, with no daemon and a fake engine.
type harness struct {
	t          *testing.T
	dir        string
	configFile string
	service    *fakeService
	backend    backend
	opened     []access
	// typed is what a person at a terminal answers. Without it, stdin is no terminal.
	typed string
}

func newHarness(t *testing.T, replies ...any) *harness {
	t.Helper()
	h := &harness{t: t, dir: t.TempDir(), service: &fakeService{replies: replies}}
	h.configFile = filepath.Join(h.dir, "gems.yaml")
	t.Setenv("GEMS_CONFIG", h.configFile)
	t.Setenv("XDG_STATE_HOME", h.dir)
	succeed(t, os.WriteFile(h.configFile, []byte("stores: [{name: a, url: a}, {name: b, url: b}]\n"), 0o600))
	h.backend = backend{
		dial: func(context.Context, string) (connection, error) { return nil, client.ErrNoDaemon },
		open: func(_ context.Context, _ *config.Config, need access) (connection, error) {
			h.opened = append(h.opened, need)
			return h.service, nil
		},
	}
	return h
}

type result struct {
	t              *testing.T
	code           int
	stdout, stderr string
}

func (h *harness) run(args ...string) result { return h.runContext(h.t.Context(), args...) }

func (h *harness) runContext(ctx context.Context, args ...string) result {
	var stdout, stderr bytes.Buffer
	a := &app{
		stdin: strings.NewReader(h.typed), canAsk: h.typed != "", out: newPrinter(&stdout), stderr: &stderr,
		now: func() time.Time { return testNow }, backend: h.backend,
	}
	code := a.run(ctx, args)
	return result{h.t, code, stdout.String(), stderr.String()}
}

// want checks the exit code, and that each phrase is on stdout or stderr.
func (r result) want(code int, phrases ...string) result {
	r.t.Helper()
	if r.code != code {
		r.t.Errorf("exit %d, want %d\n%s%s", r.code, code, r.stdout, r.stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			r.t.Errorf("no %q in:\n%s%s", phrase, r.stdout, r.stderr)
		}
	}
	return r
}

// decode fails unless stdout is exactly one JSON document.
func decode[T any](r result) (document T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &document); err != nil {
		r.t.Fatalf("%v in:\n%s", err, r.stdout)
	}
	return document
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
