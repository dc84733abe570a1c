//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gems-archive/gems/internal/blob"
)

const (
	cappedLink = "50MB"
	// Urgent files are small, so that the end of a copy bounds its start closely.
	urgentFiles, urgentSize       = 5, 64 << 10
	goalPreemptMillis, goalResent = 250, 5
)

// preempt fills a capped link with the moves of a drain, and then brings files
// that have a single copy.
func (b *bench) preempt(ctx context.Context, a *arena) error {
	_, g := b.enterGems(a, true)
	g.copies, g.repairSettings = 2, object{"bandwidth": cappedLink}
	if err := errors.Join(os.MkdirAll(g.home, 0o750), g.start(ctx)); err != nil {
		return err
	}
	defer g.stop() //nolint:errcheck // only after an earlier error; the last line reports its own
	if err := g.put(ctx); err != nil {
		return err
	}
	writtenBefore := g.daemon.written()
	var drained reply
	drain := make(chan error, 1)
	go func() {
		var err error
		drained, err = ask[reply](g.command(ctx, "store", "drain", storeName(0)))
		drain <- err
	}()
	var slowest time.Duration
	for i := range urgentFiles {
		time.Sleep(700 * time.Millisecond / time.Duration(b.shrink))
		took, err := g.bringUrgent(ctx, fmt.Sprint("urgent-", i))
		if err != nil {
			return err
		}
		if len(drain) > 0 && b.shrink == 1 {
			return errors.New("the drain ended before the urgent files came")
		}
		slowest = max(slowest, took)
	}
	if err := <-drain; err != nil {
		return err
	}
	b.report.add(rowPreempt, within(fmt.Sprintf("capped-dir: urgent copy done, slowest of %d", urgentFiles), slowest, goalPreemptMillis))
	// This counts the catalog's own writes too, so it is an upper bound.
	resent := 100 * (float64(g.daemon.written()-writtenBefore)/float64(drained.CopiedBytes) - 1)
	b.report.add(rowPreempt, result{Name: "capped-dir: bytes sent twice, at most", Value: resent, Unit: unitPercent, Goal: goalResent, Met: resent < goalResent})
	return errors.Join(g.verify(ctx), g.stop())
}

// bringUrgent puts one copy of a file, and times the second from when put has returned.
func (g *gems) bringUrgent(ctx context.Context, name string) (time.Duration, error) {
	data := make([]byte, urgentSize)
	_, _ = rand.Read(data) // it never fails
	file := filepath.Join(g.home, name)
	if err := errors.Join(os.WriteFile(file, data, 0o600), run(g.command(ctx, "put", "--first-copy", file, name))); err != nil {
		return 0, err
	}
	arrived := time.Now()
	plan, err := ask[struct {
		Extents []struct {
			Blob blob.Hash `json:"blob"`
		} `json:"extents"`
	}](g.command(ctx, "where", name))
	if err != nil {
		return 0, err
	}
	err = waitFor(ctx, func() bool {
		held := 0
		for _, store := range g.stores {
			if _, err := os.Stat(store.(directory).path(plan.Extents[0].Blob.ObjectName())); err == nil {
				held++
			}
		}
		return held >= g.copies
	})
	return time.Since(arrived), err
}
