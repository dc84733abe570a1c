package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

const (
	someName = "blobs/ab/object"
	maxChunk = 4 << 20
	// large spans two chunks and ends off any alignment.
	large = maxChunk + 1<<20 + 123
)

var errStop = errors.New("the caller stopped")

// Conformance checks the contract of store.Store. Each call of open must
// return a new, empty store, which the suite prepares and marks.
func Conformance(t *testing.T, open func(t *testing.T) store.Store) {
	for _, c := range []struct {
		name  string
		check func(*testing.T, store.Store)
	}{
		{"RoundTrip", roundTrip}, {"Ranges", ranges}, {"Missing", missing}, {"Listing", listing},
		{"Names", names}, {"Ticks", ticks}, {"FailedPut", failedPut}, {"Cancelled", cancelled},
		{"Concurrent", concurrent}, {"PrepareAndSpace", prepareAndSpace}, {"Hashes", hashes},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := open(t)
			Adopt(t, s)
			c.check(t, s)
		})
	}
}

func roundTrip(t *testing.T, s store.Store) {
	for i, size := range []int{0, 0, 1, 4096, 1 << 20, large, 0, 4095} {
		for _, shift := range []int{0, 1} {
			data := Data(size+shift, byte(i))[shift:]
			want := bytes.Clone(data)
			Put(t, s, someName, data)
			clear(data)
			Holds(t, s, someName, want)
			object, err := s.Stat(t.Context(), someName)
			Must(t, err)
			if object.Name != someName || object.Size != int64(size) || time.Since(object.Modified).Abs() > time.Hour {
				t.Fatalf("an object of %d bytes is described as %+v", size, object)
			}
		}
	}
	Lists(t, s, "", store.MarkerName, someName)
}

func ranges(t *testing.T, s store.Store) {
	data := Data(large, 1)
	Put(t, s, someName, data)
	spans := [][2]int{{0, 0}, {0, 1}, {0, large}, {large - 1, 9}, {large, 1}, {large + 4096, 1 << 20}, {4096, 2<<20 + 1}, {maxChunk, 2 << 20}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 16 {
		spans = append(spans, [2]int{random.IntN(large), random.IntN(1 << random.IntN(23))})
	}
	for _, span := range spans {
		offset, length := span[0], span[1]
		memory := alignedMemory(length + blob.Alignment)
		n, err := s.Read(t.Context(), someName, int64(offset), memory[:length], store.NoTick)
		Must(t, err)
		if !bytes.Equal(memory[:n], data[min(offset, large):min(offset+length, large)]) {
			t.Fatalf("%d bytes at %d: got %d wrong ones", length, offset, n)
		}
		if bytes.Count(memory[length:], []byte{0}) != blob.Alignment {
			t.Fatalf("%d bytes at %d: the read ran past its buffer", length, offset)
		}
	}
}

func missing(t *testing.T, s store.Store) {
	Put(t, s, someName, []byte("deleted"))
	Put(t, s, someName+"2", []byte("kept"))
	for _, name := range []string{someName, someName, "blobs/cd/never"} {
		Must(t, s.Delete(t.Context(), name))
		Fails(t, TryRead(t, s, name), store.ErrNotFound)
		Fails(t, TryStat(t, s, name), store.ErrNotFound)
	}
	Lists(t, s, blob.Folder, someName+"2")
}

func listing(t *testing.T, s store.Store) {
	for _, name := range []string{"blobs/ab/1", "blobs/cd/2", "blobs-old/3", "journal/4"} {
		Put(t, s, name, []byte(name))
	}
	Lists(t, s, "", store.MarkerName, "blobs/ab/1", "blobs/cd/2", "blobs-old/3", "journal/4")
	Lists(t, s, "blobs/", "blobs/ab/1", "blobs/cd/2")
	Lists(t, s, "blobs/cd/", "blobs/cd/2")
	Lists(t, s, "absent/")
	visits := 0
	Fails(t, s.List(t.Context(), "blobs/", func(object store.Object) error {
		if visits++; visits > 1 || object.Size != int64(len(object.Name)) || object.Modified.IsZero() {
			t.Errorf("visit %d: %+v", visits, object)
		}
		return errStop
	}), errStop)
}

func names(t *testing.T, s store.Store) {
	odd := []string{"odd/a b", "odd/é", "odd/a?b#c", "odd/a&b=c"}
	for _, name := range odd {
		Put(t, s, name, []byte(name))
		Holds(t, s, name, []byte(name))
	}
	Lists(t, s, "odd/", odd...)
	for _, name := range []string{"", "../out", "/out", "a//b", "a/../../out", "a/"} {
		Fails(t, s.Put(t.Context(), name, Body([]byte("x"))), store.ErrRefused)
	}
}

func ticks(t *testing.T, s store.Store) {
	count := func(limit int, call func(store.Tick) error) {
		t.Helper()
		total, widest := 0, 0
		Must(t, call(func(bytes int) error {
			total, widest = total+bytes, max(widest, bytes)
			return nil
		}))
		if total != large || widest > limit {
			t.Fatalf("ticks cover %d of %d bytes, up to %d at once with a limit of %d", total, large, widest, limit)
		}
	}
	body := Body(Data(large, 2))
	for chunk, limit := range map[int]int{0: maxChunk, 64 << 10: 64 << 10, 2 * maxChunk: maxChunk} {
		count(limit, func(tick store.Tick) error {
			body.Chunk, body.Tick = chunk, tick
			return s.Put(t.Context(), someName, body)
		})
	}
	read := func(tick store.Tick) error {
		_, err := s.Read(t.Context(), someName, 0, alignedMemory(large+1), tick)
		return err
	}
	count(maxChunk, read)
	Fails(t, read(func(int) error { return errStop }), errStop)
}

// onSecondTick interrupts a transfer that is under way.
func onSecondTick(interrupt func() error) store.Body {
	body, ticks := Body(Data(large, 3)), 0
	body.Tick = func(int) error {
		if ticks++; ticks < 2 {
			return nil
		}
		return interrupt()
	}
	return body
}

func failedPut(t *testing.T, s store.Store) {
	Put(t, s, someName, []byte("old"))
	for _, name := range []string{someName, "blobs/cd/new"} {
		Fails(t, s.Put(t.Context(), name, onSecondTick(func() error { return errStop })), errStop)
		ctx, cancel := context.WithCancel(t.Context())
		Fails(t, s.Put(ctx, name, onSecondTick(func() error { cancel(); return nil })), context.Canceled)
		cancel()
	}
	Holds(t, s, someName, []byte("old"))
	Lists(t, s, "", store.MarkerName, someName)
}

func cancelled(t *testing.T, s store.Store) {
	Put(t, s, someName, []byte("kept"))
	ctx, cancel := context.WithCancel(t.Context())
	Fails(t, s.List(ctx, "", func(store.Object) error { cancel(); return nil }), context.Canceled)
	cancel()
	_, readErr := s.Read(ctx, someName, 0, make([]byte, 1), store.NoTick)
	_, statErr := s.Stat(ctx, someName)
	for _, err := range []error{
		readErr, statErr, s.Prepare(ctx), s.Put(ctx, someName, Body(nil)), s.Delete(ctx, someName),
		s.List(ctx, "", func(store.Object) error { return nil }),
	} {
		Fails(t, err, context.Canceled)
	}
	Holds(t, s, someName, []byte("kept"))
}

// concurrent checks that readers see one writer's object whole, never a mix.
func concurrent(t *testing.T, s store.Store) {
	const size = 100_000
	var group errgroup.Group
	for writer := range byte(8) {
		group.Go(func() error {
			got := make([]byte, size+1)
			for round := range 4 {
				name := fmt.Sprintf("blobs/%d/shared", round)
				if err := s.Put(t.Context(), name, Body(bytes.Repeat([]byte{writer}, size))); err != nil {
					return err
				}
				n, err := s.Read(t.Context(), name, 0, got, store.NoTick)
				if err != nil {
					return err
				}
				if n != size || bytes.Count(got[:n], got[:1]) != size {
					return fmt.Errorf("%s is torn", name)
				}
			}
			return nil
		})
	}
	Must(t, group.Wait())
}

func prepareAndSpace(t *testing.T, s store.Store) {
	Must(t, s.Prepare(t.Context()))
	Lists(t, s, "", store.MarkerName)
	space, err := s.Space(t.Context())
	Must(t, err)
	if space.Free < 0 || space.Free > space.Total {
		t.Fatalf("impossible space %+v", space)
	}
}
