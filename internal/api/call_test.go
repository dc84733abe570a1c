package api_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/user"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

// fill sets every part of v, with awkward values among the others.
func fill(random *rand.Rand, v reflect.Value) {
	switch t := v.Type(); {
	case t == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(random.Int64N(1<<41)-1<<40, random.Int64N(1e9))))
	case t.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(random, v.Field(i))
		}
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 2, 2))
		fallthrough
	case t.Kind() == reflect.Array:
		for i := range v.Len() {
			fill(random, v.Index(i))
		}
	case t.Kind() == reflect.Map:
		key, elem := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		fill(random, key)
		fill(random, elem)
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(key, elem)
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem())) // Zero days left is not the same as no limit.
	case t.Kind() == reflect.String:
		v.SetString(fmt.Sprint("caf\xe9\x00\n\"", random.Int()))
	case t.Kind() == reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(int64(random.Uint64()))
	case v.CanUint():
		v.SetUint(random.Uint64())
	default:
		v.SetFloat(random.NormFloat64())
	}
}

func TestEveryMethodRoundTrips(t *testing.T) {
	me, err := user.Current()
	check(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	steps := []client.Progress{{Phase: "listing", Done: 1, Items: true}, {Phase: "verifying", Done: 5, Total: 9}}
	for method := range reflect.TypeFor[client.Service]().Methods() {
		if slices.Contains([]string{"Put", "Fetch", "Publish", "Subscribe"}, method.Name) {
			continue
		}
		for _, failure := range []error{nil, client.Errorf(client.CodeNotFound, "no caf\xe9")} {
			var (
				wantReq         any
				seen, wantSteps []client.Progress
			)
			args := []reflect.Value{reflect.ValueOf(client.WithCaller(t.Context(), "somebody else"))}
			for in := range method.Type.Ins() {
				switch in.Kind() {
				case reflect.Struct:
					req := reflect.New(in).Elem()
					fill(random, req)
					args, wantReq = append(args, req), req.Interface()
				case reflect.Func:
					args, wantSteps = append(args, reflect.ValueOf(func(p client.Progress) { seen = append(seen, p) })), steps
				}
			}
			wantReply := reflect.New(method.Type.Out(0)).Elem()
			if method.Type.NumOut() == 2 {
				fill(random, wantReply)
			} else if failure != nil {
				wantReply.Set(reflect.ValueOf(failure)) // The error is all that the method returns.
			}

			d := start(t, fake{answer: func(ctx context.Context, name string, req, reply any, progress client.ProgressFunc) error {
				if name != method.Name || !reflect.DeepEqual(req, wantReq) || client.Caller(ctx) != me.Username {
					t.Errorf("%s(%+v) arrived as %s(%+v) from %s", method.Name, wantReq, name, req, client.Caller(ctx))
				}
				for _, p := range wantSteps {
					progress(p)
				}
				if reply != nil {
					reflect.ValueOf(reply).Elem().Set(wantReply)
				}
				return failure
			}})
			got := reflect.ValueOf(d.Remote).MethodByName(method.Name).Call(args)
			if !reflect.DeepEqual([]any{got[0].Interface(), got[len(got)-1].Interface(), seen}, []any{wantReply.Interface(), failure, wantSteps}) {
				t.Errorf("%s = %+v, %v after %v; want %+v, %v", method.Name, got[0], got[len(got)-1], seen, wantReply, failure)
			}
			d.stop()
		}
	}
}

// endless reports progress once, and then works until it is cancelled.
var endless = fake{answer: func(ctx context.Context, _ string, _, reply any, progress client.ProgressFunc) error {
	progress(client.Progress{Phase: "copying"})
	<-ctx.Done()
	reply.(*client.RepairReport).Copies = 3
	return ctx.Err()
}}

func TestCancelStopsTheWork(t *testing.T) {
	d := start(t, endless)
	ctx, cancel := context.WithCancel(t.Context())
	report, err := d.Repair(ctx, client.RepairRequest{}, func(client.Progress) { cancel() })
	if !errors.Is(err, context.Canceled) || report.Copies != 3 {
		t.Errorf("after cancel: %+v, %v", report, err)
	}
	report, err = d.Repair(t.Context(), client.RepairRequest{}, func(client.Progress) { _ = d.Close() })
	if err == nil || report.Copies != 3 {
		t.Errorf("after Close: %+v, %v", report, err)
	}
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got error %v, want one that says %q", err, says)
	}
}

func TestShutdownAnswersCallsInFlight(t *testing.T) {
	d := start(t, endless)
	_, err := d.Repair(t.Context(), client.RepairRequest{}, func(client.Progress) { go d.stop() })
	expectError(t, err, "gemsd is stopping")
	d.stop()
	if _, err := d.Status(t.Context()); !errors.Is(err, client.ErrNoDaemon) {
		t.Errorf("after the stop: %v", err)
	}
}

func TestDeathIsNeverSuccess(t *testing.T) {
	accepted := make(chan net.Conn, 4)
	die := func() error { return (<-accepted).Close() }
	d := startAt(t, filepath.Join(t.TempDir(), "s"), fake{
		answer: func(context.Context, string, any, any, client.ProgressFunc) error { return die() },
		put: func(context.Context, client.PutOptions, client.Source, client.ProgressFunc) (client.PutReply, error) {
			return client.PutReply{}, die()
		},
		fetch: func(_ context.Context, _ client.FetchRequest, sink client.Sink) error {
			return errors.Join(sink([]client.Piece{{Data: []byte("x")}}), die())
		},
	}, io.Discard, accepted)
	<-accepted // Dial's.
	_, err := d.Status(t.Context())
	expectError(t, err, "lost the connection")
	_, err = d.Put(t.Context(), client.PutOptions{}, &repeated{count: 1 << 60, size: 100}, client.NoProgress)
	expectError(t, err, "lost the connection")
	expectError(t, d.Fetch(t.Context(), client.FetchRequest{}, func([]client.Piece) error { return nil }), "lost the connection")
}

func TestPanicIsLoggedAndSurvived(t *testing.T) {
	var log bytes.Buffer
	d := startAt(t, filepath.Join(t.TempDir(), "s"), fake{answer: func(_ context.Context, method string, _, _ any, _ client.ProgressFunc) error {
		if method == "Init" {
			panic("boom")
		}
		return nil
	}}, &log, nil)
	_, err := d.Init(t.Context())
	expectError(t, err, "internal error")
	_, err = d.Status(t.Context())
	check(t, err)
	d.stop()
	if !strings.Contains(log.String(), `"panic":"boom"`) {
		t.Errorf("log: %s", &log)
	}
}

func TestOversizedRequestIsRefused(t *testing.T) {
	_, err := start(t, fake{}).List(t.Context(), client.ListRequest{Cursor: strings.Repeat("x", wire.MaxRequest)})
	expectError(t, err, "the limit is")
	if client.CodeOf(err) != client.CodeUsage {
		t.Errorf("code %s", client.CodeOf(err))
	}
}

func TestOtherVersionIsRefused(t *testing.T) {
	conn, err := net.Dial("unix", start(t, fake{}).socket)
	check(t, err)
	defer func() { _ = conn.Close() }()
	_, err = fmt.Fprintf(conn, "POST %sStatus HTTP/1.0\r\nUpgrade: gems/0\r\n\r\n", wire.Prefix)
	check(t, err)
	if answer, _ := io.ReadAll(conn); !bytes.Contains(answer, []byte("426 Upgrade Required")) {
		t.Errorf("answer: %s", answer)
	}
}

func BenchmarkOffer(b *testing.B) {
	req := client.OfferRequest{Files: make([]client.FileInfo, client.MaxBatch)}
	verdicts := make([]client.Verdict, client.MaxBatch)
	for i := range req.Files {
		req.Files[i] = client.FileInfo{Path: "raw/2026/run-0042/frame-000001.tiff", Kind: client.KindFile, Size: 8000, MTime: time.Now()}
		verdicts[i] = client.Verdict{Action: client.Held, Rule: "raw", State: client.Healthy}
	}
	d := start(b, fake{answer: func(_ context.Context, _ string, _, reply any, _ client.ProgressFunc) error {
		reply.(*client.OfferReply).Verdicts = verdicts
		return nil
	}})
	for b.Loop() {
		_, err := d.Offer(b.Context(), req)
		check(b, err)
	}
}
