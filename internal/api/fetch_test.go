package api_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

func TestFetchDeliversEachPieceOnceAndAligned(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	buf := blob.NewBuffer(blob.MaxSize)
	defer buf.Release()
	_, _ = rand.NewChaCha8([32]byte{}).Read(buf.Data)
	var all []client.Piece
	batch := func(count int, data func() []byte, lost string) []client.Piece {
		for range count {
			all = append(all, client.Piece{ID: client.FileID(len(all)), Offset: random.Int64(), Data: data(), Lost: lost})
		}
		return all[len(all)-count:]
	}
	batches := [][]client.Piece{
		batch(1, func() []byte { return buf.Data }, ""),
		batch(3, func() []byte { return buf.Data[:100] }, ""),
		batch(30, func() []byte { return buf.Data[:3<<20+1] }, ""),
		batch(3000, func() []byte { return buf.Data[512*random.IntN(1000):][:random.IntN(9000)] }, ""),
		batch(2, func() []byte { return nil }, "caf\xe9 is gone"),
	}
	wantReq := client.FetchRequest{Files: []client.Wanted{{ID: 4, Have: []int64{0, 1 << 40}}, {ID: 5}}}
	d := start(t, fake{fetch: func(_ context.Context, req client.FetchRequest, sink client.Sink) error {
		if !reflect.DeepEqual(req, wantReq) {
			t.Errorf("request arrived as %+v", req)
		}
		var senders errgroup.Group
		for _, pieces := range batches {
			senders.Go(func() error { return sink(pieces) })
		}
		return senders.Wait()
	}})
	seen := make([]atomic.Int32, len(all))
	check(t, d.Fetch(t.Context(), wantReq, func(pieces []client.Piece) error {
		for _, got := range pieces {
			want := all[got.ID]
			seen[got.ID].Add(1)
			if got.Offset != want.Offset || got.Lost != want.Lost || !bytes.Equal(got.Data, want.Data) || blob.Aligned(want.Data) && !blob.Aligned(got.Data) {
				t.Errorf("piece %d differs", got.ID)
			}
		}
		return nil
	}))
	for id := range seen {
		if n := seen[id].Load(); n != 1 {
			t.Errorf("piece %d arrived %d times", id, n)
		}
	}
}

// sending is a Service whose Fetch sends count whole blobs.
func sending(t testing.TB, count int) fake {
	buf := blob.NewBuffer(blob.TargetSize)
	t.Cleanup(buf.Release)
	return fake{fetch: func(_ context.Context, _ client.FetchRequest, sink client.Sink) error {
		for range count {
			if err := sink([]client.Piece{{Data: buf.Data}}); err != nil {
				return err
			}
		}
		return nil
	}}
}

func TestSinksOverlapUpToALimitAndTheirErrorStopsTheFetch(t *testing.T) {
	const limit = blob.MaxSize / blob.TargetSize
	errFull := errors.New("disk full")
	var (
		calls    atomic.Int32
		together sync.WaitGroup
	)
	together.Add(limit)
	err := start(t, sending(t, 1<<30)).Fetch(t.Context(), client.FetchRequest{}, func([]client.Piece) error {
		if calls.Add(1) <= limit {
			together.Done()
		}
		together.Wait()
		return errFull
	})
	if !errors.Is(err, errFull) || calls.Load() != limit {
		t.Errorf("Fetch = %v after %d calls", err, calls.Load())
	}
}

func TestCancelledFetchFails(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := start(t, sending(t, 1<<30)).Fetch(ctx, client.FetchRequest{}, func([]client.Piece) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Fetch = %v", err)
	}
}

func BenchmarkFetch(b *testing.B) {
	b.SetBytes(blob.TargetSize)
	check(b, start(b, sending(b, b.N)).Fetch(b.Context(), client.FetchRequest{}, func([]client.Piece) error { return nil }))
}
