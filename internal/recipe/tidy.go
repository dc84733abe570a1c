package recipe

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/executor"
)

const (
	// keepResults spares the next batch of a get, or the next reader, the same rebuild.
	keepResults = 5 * time.Minute
	// keepUnfinished is how long a job may wait to be collected or stored.
	keepUnfinished = 7 * 24 * time.Hour
	// keepLogs counts the failures whose logs stay.
	keepLogs = 1000
)

// Tidy clears what has not been used of late.
func (w *Workshop) Tidy(ctx context.Context) error {
	b, err := w.currentBench(ctx)
	if err == nil {
		b.tidy(keepResults)
	}
	return err
}

// Close clears the rebuilt files, unless another process is at work.
func (w *Workshop) Close() {
	if w.bench != nil {
		w.bench.tidy(0)
	}
}

// tidy does nothing while the workshop is in use. What it fails to remove, the next call tries again.
func (b *bench) tidy(keep time.Duration) {
	inUse := b.inUse()
	if idle, _ := inUse.TryLock(); !idle {
		return
	}
	defer inUse.Unlock() //nolint:errcheck // closing the file lets go of it in any case
	var disk unix.Statfs_t
	if unix.Statfs(b.results, &disk) == nil && disk.Bavail < disk.Blocks/10 {
		keep = 0
	}
	for _, f := range oldestFirst(b.results) {
		if time.Since(f.ModTime()) >= keep {
			_ = os.Remove(filepath.Join(b.results, f.Name()))
		}
	}
	for _, f := range oldestFirst(b.jobs) {
		dir := filepath.Join(b.jobs, f.Name())
		if _, err := os.Stat(filepath.Join(dir, unstoredName)); err != nil && !executor.Submitted(dir) || time.Since(f.ModTime()) > keepUnfinished {
			_ = executor.Remove(dir)
		}
	}
	for _, f := range oldestFirst(b.locks) {
		_ = os.Remove(filepath.Join(b.locks, f.Name()))
	}
	logs := oldestFirst(b.logs)
	for _, f := range logs[:max(len(logs)-keepLogs, 0)] {
		_ = os.Remove(filepath.Join(b.logs, f.Name()))
	}
}

func oldestFirst(folder string) (files []fs.FileInfo) {
	entries, _ := os.ReadDir(folder)
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return files
}
