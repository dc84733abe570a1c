//go:build linux

package main

import (
	"context"
	"errors"
	"os"
)

// recovery times the rebuilding of a lost catalog, while the kernel watches the
// data blobs for reads.
func (b *bench) recovery(ctx context.Context, a *arena) error {
	e, g := b.enterGems(a, false)
	if err := e.fill(ctx); err != nil {
		return err
	}
	var blobFolders []string
	for _, store := range g.stores {
		blobFolders = append(blobFolders, store.(directory).path(blobFolder))
	}
	var samples []float64
	for round := range b.runs {
		if err := os.RemoveAll(g.stateDir()); err != nil {
			return err
		}
		var seconds float64
		read, err := readsAnyFile(blobFolders, func() (err error) {
			seconds, err = b.timed(func() error { return g.recoverCatalog(ctx) })
			return err
		})
		if err != nil {
			return err
		}
		if read {
			return errors.New("recover read a data blob")
		}
		if err := g.expectWholeCatalog(ctx); err != nil {
			return err
		}
		b.progress("recover, run %d: %.3f s", round+1, seconds)
		samples = append(samples, seconds)
	}
	if _, err := b.trial(ctx, e, taskGetOne); err != nil {
		return err
	}
	rate := float64(len(a.data.files)) / median(samples)
	b.report.add(rowRecover, result{
		Name: a.caseName("recover, no data blob read", false), Value: rate, Unit: unitRate, Goal: goalRecoverRate,
		Met: rate >= goalRecoverRate, Seconds: map[string][]float64{nameGems: samples},
	})
	return nil
}
