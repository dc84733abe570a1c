package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/streamtest"
)

var errLineDown = errors.New("the line is down")

func publishTo(t *testing.T, sink *streamtest.Sink, publisher string, opts client.PublisherOptions) *client.Publisher {
	t.Helper()
	p, err := client.NewPublisher(t.Context(), sink, client.PublishRequest{Name: "probe", Publisher: publisher}, opts)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPublisherSendsEachRecordOnceThroughLostParcelsAndLostAcks(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			faults, sizes, breaks := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2)), 0
			flaky := func(client.Parcel) error {
				if time.Sleep(time.Millisecond); faults.IntN(4) > 0 {
					return nil
				}
				breaks++
				return errLineDown
			}
			sink := &streamtest.Sink{Before: flaky, After: flaky}
			p := publishTo(t, sink, "me", client.PublisherOptions{Window: 2 << 20})
			var want [][]byte
			const steps = 300
			for i := range steps {
				var records []client.Record
				for range sizes.IntN(3) {
					data := fmt.Appendf(make([]byte, sizes.IntN(1<<sizes.IntN(20))), "%d", len(want))
					records, want = append(records, client.Record{Data: data}), append(want, data)
				}
				if err := p.SendAt(t.Context(), strconv.Itoa(i+1), records...); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				time.Sleep(time.Duration(sizes.IntN(2000)) * time.Microsecond)
			}
			if err := p.Close(t.Context()); err != nil || breaks == 0 || p.Acknowledged().Checkpoint != strconv.Itoa(steps) {
				t.Fatalf("seed %d: %v after %d breaks, at %+v", seed, err, breaks, p.Acknowledged())
			}
			got := sink.Records()
			for i := range max(len(got), len(want)) {
				if len(got) != len(want) || !bytes.Equal(got[i].Data, want[i]) || (got[i].File != nil) != (len(want[i]) > client.MaxInline) {
					t.Fatalf("seed %d: record %d of %d differs; sent %d", seed, i, len(got), len(want))
				}
			}
		})
	}
}

func TestPublisherSendsAtOnceWhenIdleAndHoldsItsSourceBackWhenNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const window, size, count = 1 << 20, 1000, 5000
		var parcels, sent atomic.Int64
		disk := make(chan struct{})
		sink := &streamtest.Sink{Before: func(client.Parcel) error { parcels.Add(1); <-disk; return nil }}
		p := publishTo(t, sink, "", client.PublisherOptions{Window: window})
		_ = p.Send(t.Context(), client.Record{})
		if synctest.Wait(); parcels.Load() != 1 {
			t.Fatal("a lone record waited for company")
		}
		go func() {
			for ; sent.Load() < count && p.Send(t.Context(), client.Record{Data: make([]byte, size)}) == nil; sent.Add(1) {
			}
		}()
		if synctest.Wait(); sent.Load()*size > window+size {
			t.Fatalf("took %d records while none was acknowledged", sent.Load())
		}
		close(disk)
		synctest.Wait()
		if err := p.Flush(t.Context()); err != nil || len(sink.Records()) != count+1 {
			t.Fatalf("%v with %d records", err, len(sink.Records()))
		}
		if err := errors.Join(p.Close(t.Context()), p.Err()); err != nil || p.Send(t.Context(), client.Record{}) == nil {
			t.Fatalf("after Close: %v", err)
		}
	})
}

func TestPublisherStopsWhenItCannotKeepItsPromise(t *testing.T) {
	rival := func(sink *streamtest.Sink) {
		sink.Before = nil
		p, _ := client.NewPublisher(context.Background(), sink, client.PublishRequest{Publisher: "me"}, client.PublisherOptions{})
		_ = p.SendAt(context.Background(), "elsewhere", client.Record{})
		_ = p.Close(context.Background())
	}
	for want, meanwhile := range map[string]func(*streamtest.Sink){"no longer has 1 records": (*streamtest.Sink).Forget, "another publisher": rival} {
		sink := &streamtest.Sink{}
		sink.Before = func(parcel client.Parcel) error {
			if parcel.Sequence == 0 {
				return nil
			}
			meanwhile(sink)
			return errLineDown
		}
		p := publishTo(t, sink, "me", client.PublisherOptions{})
		err := errors.Join(p.SendAt(t.Context(), "1", client.Record{}), p.Flush(t.Context()), p.SendAt(t.Context(), "2", client.Record{}), p.Close(t.Context()))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// unreachable answers once, and then never again.
type unreachable struct {
	*streamtest.Sink
	calls int
}

func (u *unreachable) Publish(_ context.Context, _ client.PublishRequest, feed client.Feed) error {
	if u.calls++; u.calls > 1 {
		return client.ErrNoDaemon
	}
	return errors.Join(feed.Acknowledged(client.Ack{}), errLineDown)
}

func TestPublisherSaysWhyItWaitsAndGivesUpOnlyWhenAsked(t *testing.T) {
	for _, limit := range []time.Duration{0, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var reasons []string
			p, _ := client.NewPublisher(t.Context(), &unreachable{}, client.PublishRequest{}, client.PublisherOptions{
				GiveUp: limit, Waiting: func(reason string) { reasons = append(reasons, reason) },
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			err := errors.Join(p.Send(ctx, client.Record{}), p.Close(ctx))
			if errors.Is(err, client.ErrNoDaemon) != (limit > 0) || err == nil || len(reasons) != 1 {
				t.Errorf("with a limit of %v: %v, after %q", limit, err, reasons)
			}
		})
	}
}
