//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/sleep"
)

const (
	queueBlobs = 1_000_000
	// The goals, in milliseconds.
	goalFirstRepair, goalRanked, goalStatus = 1000, 10_000, 100
)

// queue loses a store that holds a million blobs, and times the daemon's answer.
func (b *bench) queue(ctx context.Context, a *arena) error {
	_, g := b.enterGems(a, false)
	g.copies, g.repairSettings = 2, object{"grace": "0s"}
	blobs := queueBlobs / b.shrink
	if err := errors.Join(os.MkdirAll(g.home, 0o750), g.start(ctx)); err != nil {
		return err
	}
	source, lost, spare := g.stores[0].(directory), g.stores[1].(directory), g.stores[2].(directory)
	if err := plantBlobs(ctx, blobs, source, lost); err != nil {
		return err
	}
	b.progress("queue: the blobs are written")
	if err := errors.Join(run(g.command(ctx, "recover")), run(g.command(ctx, "repair"))); err != nil {
		return err
	}
	b.progress("queue: the catalog knows them")
	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	defer g.stop() //nolint:errcheck // only after an earlier error; the last line reports its own
	if _, err := takeAway(lost); err != nil {
		return err
	}
	// status probes the stores, so the finding comes no earlier than this.
	found := time.Now()
	if _, err := output(g.command(ctx, "status"), 0, exitDegraded); err != nil {
		return err
	}
	if err := waitFor(ctx, func() bool { _, err := os.Stat(spare.path(blobFolder)); return err == nil }); err != nil {
		return err
	}
	b.report.add(rowQueue, within("million-dir: first repair after the finding", time.Since(found), goalFirstRepair))
	problems, err := ask[[]reply](g.command(ctx, "problems"))
	if err != nil {
		return err
	}
	b.report.add(rowQueue, within("million-dir: all ranked", time.Since(found), goalRanked))
	if len(problems) == 0 || problems[0].Files < blobs/2 {
		return fmt.Errorf("problems lists %v, which is not most of the %d files", problems, blobs)
	}
	var slowest time.Duration
	for range 20 {
		began := time.Now()
		if _, err := output(g.command(ctx, "status"), exitDegraded); err != nil {
			return err
		}
		slowest = max(slowest, time.Since(began))
	}
	b.report.add(rowQueue, within("million-dir: status during the repair, slowest of 20", slowest, goalStatus))
	return g.stop()
}

// plantBlobs writes tiny one-blob files straight to some stores, in the store
// format, for recover to find. put would need 16 TB to make a million blobs.
func plantBlobs(ctx context.Context, count int, first directory, others ...directory) error {
	var marker struct {
		Archive string `json:"archive"`
	}
	text, err := os.ReadFile(first.path("gems-store.json"))
	if err := errors.Join(err, json.Unmarshal(text, &marker)); err != nil {
		return err
	}
	plant := func(name string, data []byte) error {
		for _, store := range append(slices.Clip(others), first) {
			if err := os.MkdirAll(filepath.Dir(store.path(name)), 0o750); err != nil {
				return err
			}
		}
		err := os.WriteFile(first.path(name), data, 0o640)
		for _, store := range others {
			err = errors.Join(err, os.Link(first.path(name), store.path(name)))
		}
		return err
	}
	const perEntry = 4000
	return spread(ctx, (count+perEntry-1)/perEntry, func(_, batch int) error {
		now := time.Now().UTC()
		e := journal.Entry{Header: journal.Header{
			Format: journal.Format, Archive: marker.Archive, Version: journal.Version{Epoch: 2, Seq: int64(batch + 1)}, Time: now, Rule: ruleName,
		}}
		for i := batch * perEntry; i < min((batch+1)*perEntry, count); i++ {
			data := fmt.Appendf(nil, "%016d", i)
			f := journal.File{ID: client.FileID(i + 1), Added: now, Extents: []journal.Extent{{Blob: blob.Sum(data), Length: int64(len(data))}}}
			f.FileInfo = client.FileInfo{Path: client.Path(archivePath + "/" + string(data)), Kind: client.KindFile, Size: int64(len(data)), SHA256: blob.Sum(data), Mode: 0o644, MTime: now}
			if err := plant(f.SHA256.ObjectName(), data); err != nil {
				return err
			}
			e.Files = append(e.Files, f)
		}
		data, err := e.Encode()
		return errors.Join(err, plant(journal.Name{Version: e.Version, Hash: blob.Sum(data)}.String(), data))
	})
}

// waitFor polls until something has happened.
func waitFor(ctx context.Context, happened func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for !happened() {
		if err := sleep.For(ctx, time.Millisecond); err != nil {
			return fmt.Errorf("waiting for gemsd to act: %w", err)
		}
	}
	return nil
}

func within(name string, took time.Duration, goalMillis float64) result {
	return bounded(name, float64(took)/float64(time.Millisecond), unitMillis, goalMillis)
}
