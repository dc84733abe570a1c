package client

import (
	"cmp"
	"slices"
	"sync"
)

// fileErrors collects up to MaxBatch named files from any goroutine, and counts the rest.
type fileErrors struct {
	mu    sync.Mutex
	named []FileError
	more  int64
}

func (l *fileErrors) add(path Path, reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.named) == MaxBatch {
		l.more++
		return
	}
	l.named = append(l.named, FileError{Path: path, Reason: reason})
}

// sorted returns the named files in order of path, and the count of the others.
func (l *fileErrors) sorted() ([]FileError, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(l.named), func(a, b FileError) int {
		return cmp.Compare(a.Path, b.Path)
	}), l.more
}

// byteMeter reports one phase's progress, in order, from any goroutine.
type byteMeter struct {
	mu     sync.Mutex
	now    Progress
	report ProgressFunc
}

func newByteMeter(phase string, report ProgressFunc) *byteMeter {
	if report == nil {
		report = NoProgress
	}
	return &byteMeter{now: Progress{Phase: phase}, report: report}
}

func (m *byteMeter) advance(bytes int64) { m.add(bytes, 0) }

func (m *byteMeter) expect(bytes int64) { m.add(0, bytes) }

func (m *byteMeter) add(done, total int64) {
	if done == 0 && total == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Done += done
	m.now.Total += total
	m.report(m.now)
}
