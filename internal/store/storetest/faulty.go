// Package storetest holds what tests of stores and of their users share: the
// conformance suite, and a wrapper that injects faults.
package storetest

import (
	"cmp"
	"context"

	"github.com/gems-archive/gems/internal/store"
)

// Op names a method of store.Store.
type Op string

// The operations.
const (
	OpPrepare Op = "prepare"
	OpPut     Op = "put"
	OpRead    Op = "read"
	OpStat    Op = "stat"
	OpList    Op = "list"
	OpDelete  Op = "delete"
	OpSpace   Op = "space"
)

// Fault is what happens to one call. The zero value lets it through.
type Fault struct {
	// Before is returned instead of making the call.
	Before error
	// After is returned once the call has taken effect, as if its answer was lost.
	After error
}

// Hook decides the fault of each call, and may block to stall it. The name is
// the folder for OpList, and empty for OpPrepare and OpSpace.
type Hook func(ctx context.Context, op Op, name string) Fault

// Faulty is a store whose calls fail as its hook says.
type Faulty struct {
	inner store.Store
	hook  Hook
}

// Wrap returns a Faulty around inner. Calls reach the hook concurrently.
func Wrap(inner store.Store, hook Hook) store.Store { return &Faulty{inner, hook} }

func (f *Faulty) run(ctx context.Context, op Op, name string, call func() error) error {
	fault := f.hook(ctx, op, name)
	if fault.Before != nil {
		return fault.Before
	}
	return cmp.Or(fault.After, call())
}

// Prepare implements store.Store.
func (f *Faulty) Prepare(ctx context.Context) error {
	return f.run(ctx, OpPrepare, "", func() error { return f.inner.Prepare(ctx) })
}

// Put implements store.Store.
func (f *Faulty) Put(ctx context.Context, name string, body store.Body) error {
	return f.run(ctx, OpPut, name, func() error { return f.inner.Put(ctx, name, body) })
}

// Read implements store.Store.
func (f *Faulty) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (n int, err error) {
	err = f.run(ctx, OpRead, name, func() error {
		n, err = f.inner.Read(ctx, name, offset, p, tick)
		return err
	})
	return n, err
}

// Stat implements store.Store.
func (f *Faulty) Stat(ctx context.Context, name string) (object store.Object, err error) {
	err = f.run(ctx, OpStat, name, func() error {
		object, err = f.inner.Stat(ctx, name)
		return err
	})
	return object, err
}

// List implements store.Store.
func (f *Faulty) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	return f.run(ctx, OpList, folder, func() error { return f.inner.List(ctx, folder, visit) })
}

// Delete implements store.Store.
func (f *Faulty) Delete(ctx context.Context, name string) error {
	return f.run(ctx, OpDelete, name, func() error { return f.inner.Delete(ctx, name) })
}

// Space implements store.Store.
func (f *Faulty) Space(ctx context.Context) (space store.Space, err error) {
	err = f.run(ctx, OpSpace, "", func() error {
		space, err = f.inner.Space(ctx)
		return err
	})
	return space, err
}
