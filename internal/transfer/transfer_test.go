package transfer_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/mem"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/transfer"
)

const name = "blobs/x"

var limits = transfer.Limits{Transfers: 2, Stall: time.Minute}

// holding is a store whose reads and writes first wait for a delay.
func holding(t *testing.T, label string, data []byte, delay time.Duration, limits transfer.Limits) *transfer.Link {
	inner := mem.New()
	if err := inner.Put(t.Context(), name, store.Body{Data: data}); err != nil {
		t.Fatal(err)
	}
	return transfer.NewLink(0, label, storetest.Wrap(inner, func(ctx context.Context, _ storetest.Op, _ string) storetest.Fault {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
		return storetest.Fault{Before: ctx.Err()}
	}), limits)
}

func noise(seed uint64, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data)
	return data
}

// fetch returns the stores that were blamed.
func fetch(t *testing.T, want []byte, links ...*transfer.Link) (blamed []string) {
	t.Helper()
	sources := transfer.Sources{Good: links, Blame: func(l *transfer.Link, _ error) bool {
		blamed = append(blamed, l.Name)
		return false
	}}
	got, err := sources.Fetch(t.Context(), transfer.Whole(name, int64(len(want))), blob.Sum(want))
	if err != nil || !bytes.Equal(got.Data, want) {
		t.Fatalf("the blob did not come back: %v", err)
	}
	return blamed
}

func TestWrongBytesAreBlamedOnTheirStore(t *testing.T) {
	data := noise(1, 1000)
	blamed := fetch(t, data, holding(t, "flipped", noise(2, 1000), 0, limits), holding(t, "short", data[:999], 0, limits),
		holding(t, "long", append(slices.Clone(data), 0), 0, limits), holding(t, "good", data, 0, limits))
	if !slices.Equal(blamed, []string{"flipped", "short", "long"}) {
		t.Errorf("blamed %v", blamed)
	}
}

func TestASilentStoreIsLeftWithoutBlameAndThenAvoided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := noise(1, 1000)
		silent, quick := holding(t, "silent", data, time.Hour, limits), holding(t, "quick", data, time.Millisecond, limits)
		began := time.Now()
		if blamed := fetch(t, data, silent, quick); len(blamed) > 0 || time.Since(began) >= limits.Stall {
			t.Errorf("blamed %v after %s of virtual time", blamed, time.Since(began))
		}
		if transfer.ByPromise([]*transfer.Link{silent, quick})[0] != quick {
			t.Error("the silent store would be tried first again")
		}
	})
}

func TestASlowFreeStoreIsPreferredToAPricedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data, priced := noise(1, 1000), limits
		priced.Priced = true
		// The priced copy is wrong, so reading it would show.
		if blamed := fetch(t, data, holding(t, "priced", nil, 0, priced), holding(t, "slow", data, 30*time.Second, limits)); len(blamed) > 0 {
			t.Errorf("read %v", blamed)
		}
	})
}

func TestOneStallFailsTheWholeQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, began, results := holding(t, "dead", nil, 24*time.Hour, limits), time.Now(), make(chan error)
		for range 10 {
			go func() { results <- link.Put(t.Context(), transfer.Write{Name: name, Buffer: blob.NewBuffer(10)}) }()
		}
		for range 10 {
			if err := <-results; !errors.Is(err, transfer.ErrStalled) {
				t.Errorf("got %v", err)
			}
		}
		if took := time.Since(began); took > 2*limits.Stall {
			t.Errorf("the queue took %s of virtual time", took)
		}
	})
}

func TestAThrottledWriteKeepsToTheCapAndDoesNotStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttle, began := transfer.NewThrottle(), time.Now()
		throttle.Set(50)
		err := holding(t, "a", nil, 0, limits).Put(t.Context(), transfer.Write{Name: name, Buffer: blob.NewBuffer(50_000), Pace: throttle})
		if took := time.Since(began); err != nil || took < 900*time.Second || took > 1001*time.Second {
			t.Errorf("got %v after %s of virtual time", err, took)
		}
	})
}

func TestCopiesDamagedInDifferentPlacesAreHealed(t *testing.T) {
	for seed := range uint64(40) {
		random, data := rand.New(rand.NewPCG(seed, 0)), noise(seed, 64<<10)
		spots := random.Perm(len(data) / 2048)
		var links []*transfer.Link
		for i := range 2 + seed%2 {
			damaged := slices.Clone(data)
			for _, spot := range spots[3*i:][:1+random.IntN(3)] {
				copy(damaged[spot*2048:], noise(seed+100, 1+random.IntN(512)))
				damaged[spot*2048] = ^data[spot*2048]
			}
			links = append(links, holding(t, "a", damaged, 0, limits))
		}
		healed := transfer.Heal(t.Context(), links, transfer.Whole(name, int64(len(data))), blob.Sum(data))
		if healed == nil || !bytes.Equal(healed.Data, data) {
			t.Errorf("seed %d was not healed", seed)
		}
	}
}

func TestCopiesDamagedAlikeAreNotPassedOffAsHealed(t *testing.T) {
	data := noise(1, 4096)
	damaged := slices.Clone(data)
	damaged[7]++
	links := []*transfer.Link{holding(t, "a", damaged, 0, limits), holding(t, "b", damaged, 0, limits)}
	if transfer.Heal(t.Context(), links, transfer.Whole(name, 4096), blob.Sum(data)) != nil {
		t.Error("got a blob")
	}
}
