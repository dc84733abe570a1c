package transfer_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/sha1"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/mem"
	st "github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/transfer"
)

// able is a store that hashes with SHA-1 and takes direct copies.
type able struct {
	*mem.Store
	// claim, if set, is its answer to every hash call. With fail set, hashes and copies fail.
	claim                 []byte
	fail                  error
	delay                 time.Duration
	hashes, reads, copies int
}

func (*able) Algorithm() crypto.Hash { return crypto.SHA1 }

func (a *able) bytes(ctx context.Context, name string) ([]byte, error) {
	data := make([]byte, 2<<20)
	n, err := a.Store.Read(ctx, name, 0, data, store.NoTick)
	return data[:n], err
}

func (a *able) Hash(ctx context.Context, name string, _ store.Tick) ([]byte, error) {
	if a.hashes++; a.claim != nil || a.fail != nil {
		return a.claim, a.fail
	}
	data, err := a.bytes(ctx, name)
	sum := sha1.Sum(data)
	return sum[:], err
}

func (a *able) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (int, error) {
	a.reads++
	return a.Store.Read(ctx, name, offset, p, tick)
}

func (*able) CanCopyFrom(store.Store) bool { return true }

func (a *able) CopyFrom(ctx context.Context, source store.Store, c store.Copy) error {
	a.copies++
	select {
	case <-time.After(a.delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	data, err := source.(*able).bytes(ctx, c.Name)
	if err := errors.Join(err, a.fail, a.Put(ctx, "tmp/x", st.Body(data)), c.Check(ctx, "tmp/x")); err != nil {
		return err
	}
	return a.Put(ctx, c.Name, st.Body(data))
}

// stocked writes an object through a link, and returns it with its digest.
func stocked(t *testing.T) (*able, *transfer.Link, transfer.Object) {
	s, buffer := &able{Store: mem.New()}, blob.NewBuffer(1<<20)
	defer buffer.Release()
	copy(buffer.Data, noise(1, 1<<20))
	link, o := transfer.NewLink(0, "s", s, limits), transfer.Object{Name: name, Size: 1 << 20, Hash: blob.Sum(buffer.Data)}
	st.Must(t, link.Put(t.Context(), transfer.Write{Name: name, Buffer: buffer, Hash: o.Hash, Digested: func(d transfer.Digest) { o.Digest = d }}))
	return s, link, o
}

func attest(t *testing.T, link *transfer.Link, o transfer.Object, sampled bool) (transfer.Testimony, error) {
	return link.Attest(t.Context(), o, func() (transfer.Digest, error) { return link.Reread(t.Context(), o) }, sampled)
}

func TestAStoresWordIsTakenOnlyWhenItAgrees(t *testing.T) {
	other := bytes.Repeat([]byte{1}, sha1.Size)
	for label, c := range map[string]struct {
		arrange         func(*able, *transfer.Object)
		rotten, sampled bool
		want            transfer.Testimony
	}{
		"good":         {want: transfer.Testimony{Remote: true}},
		"sampled":      {sampled: true},
		"rotten":       {rotten: true},
		"no digest":    {arrange: func(_ *able, o *transfer.Object) { o.Digest = nil }},
		"stale digest": {arrange: func(_ *able, o *transfer.Object) { o.Digest = other }},
		"failing":      {arrange: func(s *able, _ *transfer.Object) { s.fail = store.ErrNotFound }},
		"false alarm":  {arrange: func(s *able, _ *transfer.Object) { s.claim = other }, want: transfer.Testimony{False: true}},
		"hidden rot":   {arrange: func(s *able, o *transfer.Object) { s.claim = o.Digest }, rotten: true, sampled: true, want: transfer.Testimony{False: true}},
	} {
		s, link, o := stocked(t)
		if c.arrange != nil {
			c.arrange(s, &o)
		}
		if c.rotten {
			st.Put(t, s, name, noise(2, 1<<20))
		}
		got, err := attest(t, link, o, c.sampled)
		if got != c.want || (err != nil) != c.rotten || errors.Is(err, transfer.ErrCorrupt) != c.rotten || (s.reads == 0) != c.want.Remote {
			t.Errorf("%s: %+v and %v, after %d reads", label, got, err, s.reads)
		}
	}
}

func TestAStoreThatCannotHashIsLeftAloneForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, link, o := stocked(t)
		s.fail = errors.New("no such command")
		for range 10 {
			_, err := attest(t, link, o, false)
			st.Must(t, err)
		}
		asked := s.hashes
		s.fail = nil
		time.Sleep(2 * time.Hour)
		if got, _ := attest(t, link, o, false); asked != 3 || !got.Remote {
			t.Fatalf("asked %d times, and later got %+v", asked, got)
		}
	})
}

// routed has a source with an object, and an empty target.
type routed struct {
	source, target *able
	from, to       *transfer.Link
	object         transfer.Object
}

func newRouted(t *testing.T) *routed {
	r := &routed{target: &able{Store: mem.New(), delay: time.Second}}
	r.source, r.from, r.object = stocked(t)
	r.to = transfer.NewLink(1, "target", r.target, limits)
	return r
}

// copy reports whether it tried the route. Streaming takes the time given.
func (r *routed) copy(t *testing.T, streaming time.Duration, excused bool) (bool, error) {
	route := r.to.RouteFrom([]*transfer.Link{r.from}, r.object.Size, nil)
	if route == nil {
		return false, nil
	}
	if !route.Take() {
		route.Streamed(r.object.Size, streaming)
		return false, nil
	}
	_, err := route.Copy(t.Context(), transfer.DirectCopy{Object: r.object, Excused: func() bool { return excused }})
	return true, err
}

func TestTheFasterWayIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for streaming, want := range map[time.Duration]int{time.Minute: 38, time.Millisecond: 3} {
			r := newRouted(t)
			for range 40 {
				_, err := r.copy(t, streaming, false)
				st.Must(t, err)
			}
			if r.target.copies != want || r.target.reads+r.source.reads != 0 {
				t.Errorf("against %s, %d of 40 went directly, with %d reads", streaming, r.target.copies, r.target.reads+r.source.reads)
			}
		}
	})
}

func TestAFirstDirectCopyThatCrawlsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRouted(t)
		r.target.delay = time.Hour
		r.to.RouteFrom([]*transfer.Link{r.from}, r.object.Size, nil).Streamed(r.object.Size, time.Second)
		began := time.Now()
		if _, err := r.copy(t, time.Second, true); err == nil || time.Since(began) > 3*time.Second {
			t.Errorf("it ended after %s with %v", time.Since(began), err)
		}
		if tried, _ := r.copy(t, time.Second, true); tried {
			t.Error("the route is still open")
		}
	})
}

func TestALoneDirectCopyThatCrawlsIsGivenUpUnlessStreamingIsSlowToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for streaming, again := range map[time.Duration]bool{time.Second: false, time.Minute: true} {
			r := newRouted(t)
			r.target.delay = 15 * time.Second
			route := r.to.RouteFrom([]*transfer.Link{r.from}, r.object.Size, nil)
			if _, err := r.copy(t, 0, true); err == nil {
				t.Fatal("it was waited for")
			}
			route.Streamed(r.object.Size, streaming)
			if tried, err := r.copy(t, streaming, true); tried != again || err != nil {
				t.Errorf("against %s it was tried again: %t, with %v", streaming, tried, err)
			}
		}
	})
}

func TestARouteClosesUnlessItsSourceIsToBlame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRouted(t)
		st.Put(t, r.source, name, noise(2, 1<<20))
		for range 2 {
			if _, err := r.copy(t, 0, true); !errors.Is(err, transfer.ErrCorrupt) {
				t.Fatalf("bad bytes gave %v", err)
			}
		}
		st.Lists(t, r.target, "blobs/")
		r.target.delay = time.Hour
		r.to.RouteFrom([]*transfer.Link{r.from}, r.object.Size, nil).Streamed(r.object.Size, time.Hour)
		if _, err := r.copy(t, 0, false); !errors.Is(err, transfer.ErrStalled) {
			t.Fatalf("a silent copy gave %v", err)
		}
		if tried, _ := r.copy(t, 0, false); tried {
			t.Fatal("the route was tried again")
		}
	})
}

func TestCappedAndSmallCopiesAreStreamed(t *testing.T) {
	r, capped := newRouted(t), transfer.NewThrottle()
	capped.Set(1 << 20)
	sources := []*transfer.Link{r.from}
	if r.to.RouteFrom(sources, 1<<20, capped) != nil || r.to.RouteFrom(sources, 1000, nil) != nil || r.to.RouteFrom(sources, 1<<20, transfer.NewThrottle()) == nil {
		t.Fatal("only a large copy without a cap should have a route")
	}
}

func TestAThrottlingStoreGetsFewerCallsAndFailsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inside, refused atomic.Int32
		link := transfer.NewLink(0, "busy", st.Wrap(mem.New(), func(context.Context, st.Op, string) st.Fault {
			defer inside.Add(-1)
			crowded := inside.Add(1) > 2
			if time.Sleep(10 * time.Millisecond); crowded {
				refused.Add(1)
				return st.Fault{Before: store.Throttled{}}
			}
			return st.Fault{}
		}), limits)
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() {
				for range 20 {
					if err := link.PutSmall(t.Context(), name, nil); err != nil {
						t.Error(err)
					}
				}
			})
		}
		if callers.Wait(); refused.Load() == 0 || refused.Load() > 48 {
			t.Fatalf("%d calls were refused, for 320 that were made", refused.Load())
		}
	})
}

func TestRetryAfterIsHonouredWithinTheStallTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls, began := 0, time.Now()
		link := transfer.NewLink(0, "busy", st.Wrap(mem.New(), func(context.Context, st.Op, string) st.Fault {
			calls++
			return st.Fault{Before: store.Throttled{After: 25 * time.Second}}
		}), limits)
		_, err := link.Stat(t.Context(), name)
		if _, throttled := errors.AsType[store.Throttled](err); !throttled || calls != 3 || time.Since(began) != 50*time.Second {
			t.Fatalf("%d calls in %s gave %v", calls, time.Since(began), err)
		}
	})
}
