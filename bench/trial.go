//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// entrant is a tool in one scenario, with its times so far.
type entrant struct {
	name string
	*workspace
	tool tool
	// filled says that the stores hold the whole dataset.
	filled   bool
	seconds  map[task][]float64
	failures map[task]error
}

// reset gives the tool a fresh start.
func (e *entrant) reset(ctx context.Context) error {
	if err := e.leave(ctx); err != nil {
		return err
	}
	return e.tool.start(ctx)
}

// leave stops the tool and frees its space.
func (e *entrant) leave(ctx context.Context) error {
	e.filled = false
	return errors.Join(e.tool.stop(), e.wipe(ctx))
}

// fill stores the dataset, untimed, unless an earlier put has.
func (e *entrant) fill(ctx context.Context) error {
	if e.filled {
		return nil
	}
	if err := e.reset(ctx); err != nil {
		return err
	}
	err := e.tool.actions()[taskPut].run(ctx)
	e.filled = err == nil
	return err
}

// trial sets a task up, times it once, and checks the outcome.
func (b *bench) trial(ctx context.Context, e *entrant, t task) (seconds float64, err error) {
	check, err := e.stage(ctx, t)
	if err != nil {
		return 0, fmt.Errorf("set up: %w", err)
	}
	act := e.tool.actions()[t]
	if act.prepare != nil {
		if err := act.prepare(ctx); err != nil {
			return 0, fmt.Errorf("set up: %w", err)
		}
	}
	if seconds, err = b.timed(func() error { return act.run(ctx) }); err != nil {
		return 0, err
	}
	if err = check(); err == nil && act.check != nil {
		err = act.check(ctx)
	}
	return seconds, err
}

// stage brings the stores to where a task starts, and returns the check of its
// outcome. The checks are the same for every tool, and take no tool's word.
func (e *entrant) stage(ctx context.Context, t task) (check func() error, err error) {
	if t == taskPut {
		return func() error { return e.checkStored(ctx) }, e.reset(ctx)
	}
	if err := e.fill(ctx); err != nil {
		return nil, err
	}
	switch t {
	case taskGet:
		return func() error { return e.checkRestored(ctx, e.data) }, nil
	case taskGetOne:
		one := e.data.sample()
		one.path = filepath.Base(one.path)
		return func() error { return e.checkRestored(ctx, dataset{files: []file{one}}) }, emptyFolder(e.restored())
	case taskRepair:
		return e.stageRepair(ctx)
	case taskGC:
		return e.stageGC(ctx)
	default:
		return func() error { return nil }, nil
	}
}

// held is the size of the tool's data on each store.
func (e *entrant) held(ctx context.Context) ([]int64, error) {
	totals := make([]int64, len(e.stores))
	return totals, together(e.stores, func(store place) error {
		sizes, err := store.list(ctx, e.tool.dataFolder())
		totals[slices.Index(e.stores, store)] = sum(sizes)
		return err
	})
}

func (e *entrant) checkStored(ctx context.Context) error {
	held, err := e.held(ctx)
	if err != nil {
		return err
	}
	if least, want := slices.Min(held), e.data.distinctBytes(); least < want {
		return fmt.Errorf("a store holds %d bytes of data, not the %d that were put", least, want)
	}
	e.filled = true
	return nil
}

func (e *entrant) checkRestored(ctx context.Context, want dataset) error {
	return errors.Join(want.checkCopy(ctx, e.restored()), os.RemoveAll(e.restored()))
}

func (e *entrant) stageRepair(ctx context.Context) (check func() error, err error) {
	store, folder := e.stores[victim], e.tool.dataFolder()
	before, err := store.list(ctx, folder)
	if err != nil {
		return nil, err
	}
	e.filled = false
	return func() error {
		after, err := store.list(ctx, folder)
		if err != nil {
			return err
		}
		if e.filled = maps.Equal(before, after); !e.filled {
			return fmt.Errorf("the store had %d objects of %d bytes, and after repair has %d of %d",
				len(before), sum(before), len(after), sum(after))
		}
		return nil
	}, store.remove(ctx, folder)
}

// stageGC demands nine tenths of the removed bytes back on every store, which
// allows for content that the kept files share.
func (e *entrant) stageGC(ctx context.Context) (check func() error, err error) {
	before, err := e.held(ctx)
	e.filled = false
	return func() error {
		after, err := e.held(ctx)
		if err != nil {
			return err
		}
		_, kept := e.data.halve()
		removed := e.data.bytes() - kept.bytes()
		for i := range after {
			if freed := before[i] - after[i]; freed < removed*9/10 {
				return fmt.Errorf("%d bytes were removed, but store %d gave back %d", removed, i, freed)
			}
		}
		if len(kept.files) == 0 {
			return nil
		}
		if err := e.tool.actions()[taskGet].run(ctx); err != nil {
			return err
		}
		return e.checkRestored(ctx, kept)
	}, err
}
