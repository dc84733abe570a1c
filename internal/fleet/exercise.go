package fleet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
)

const (
	// SmallProbe bytes show that a store works, at no cost.
	SmallProbe = 26
	// probeRemoval is how long a probe's removal is given once the caller has given up.
	probeRemoval = 10 * time.Second
)

// Workout is what a probe showed of a store.
type Workout struct {
	Write, Read time.Duration
	// Skew is how far, at least, the store's clock is ahead of this host's.
	Skew time.Duration
}

// Exercise writes, reads back and deletes a probe of this size. In between it
// lists a folder, in which the probe has to show if that is the root.
func Exercise(ctx context.Context, link *transfer.Link, size int, folder string) (w Workout, err error) {
	const advice = "; check that the address is the storage service itself, and not a web console or a proxy"
	sent := make([]byte, size)
	_, _ = rand.Read(sent)
	began := time.Now()
	err = link.PutSmall(ctx, store.ProbeName, sent)
	w.Write = time.Since(began)
	// Even a failed write may have arrived.
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeRemoval)
		defer cancel()
		if failed := link.Delete(ctx, store.ProbeName); failed != nil {
			err = cmp.Or(err, fmt.Errorf("deleting a probe: %w", failed))
		}
	}()
	if err != nil {
		return w, fmt.Errorf("writing a probe: %w", err)
	}
	got, err := link.Read(ctx, transfer.Range{Name: store.ProbeName, Length: int64(size), Whole: true})
	w.Read = time.Since(began) - w.Write
	if err != nil {
		return w, fmt.Errorf("reading a probe back: %w", err)
	}
	defer got.Release()
	if !bytes.Equal(got.Data, sent) {
		return w, errors.New("a probe came back changed" + advice)
	}
	listed := folder != ""
	if err := link.List(ctx, folder, func(o store.Object) { listed = listed || o.Name == store.ProbeName }); err != nil {
		return w, fmt.Errorf("listing a probe: %w", err)
	}
	if !listed {
		return w, errors.New("a probe was written but is not listed" + advice)
	}
	if probe, err := link.Stat(ctx, store.ProbeName); err == nil && !probe.Modified.IsZero() {
		w.Skew = min(probe.Modified.Sub(began), 0) + max(probe.Modified.Sub(began.Add(w.Write)), 0)
	}
	return w, nil
}

// Identify confirms that a link leads to the very store that the member is.
func Identify(ctx context.Context, v *View, m Member, link *transfer.Link, archive string) error {
	m.Link = link
	return identify(ctx, m, archive, func() *View { return v })
}
