//go:build linux

package main

import (
	"context"
	"errors"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

const (
	copies = 3
	// victim is the store that loses its data. The stores before it are the sources.
	victim = copies - 1
)

// task is a piece of work on which tools are compared.
type task struct{ row, name string }

var (
	taskPut      = task{"put", "put"}
	taskPutAgain = task{"put", "put again"}
	taskAudit    = task{"audit", "audit"}
	taskVerify   = task{"verify", "verify"}
	taskGet      = task{"get", "get"}
	taskGetOne   = task{"get", "get one file"}
	taskRepair   = task{"repair", "repair"}
	taskGC       = task{"gc", "gc"}

	// tasks are in the order in which they run: all but gc share the last put.
	tasks = []task{taskPut, taskPutAgain, taskAudit, taskVerify, taskGet, taskGetOne, taskRepair, taskGC}
)

// tool is gems, a peer or the floor.
type tool interface {
	// start readies the tool on empty stores.
	start(ctx context.Context) error
	// stop ends whatever start left running.
	stop() error
	// actions has the tasks that the tool can do.
	actions() map[task]action
	// dataFolder is where a store keeps the tool's data.
	dataFolder() string
}

// action is a tool's way of doing a task. Only run is timed, and required.
type action struct {
	prepare, run, check func(context.Context) error
}

// workspace is what one tool has to itself in a scenario, and the shared source.
type workspace struct {
	data   dataset
	home   string
	stores []place
}

// restored is where get puts the tree, and fetched where it puts a single file.
func (w *workspace) restored() string { return filepath.Join(w.home, "out") }
func (w *workspace) fetched() string {
	return filepath.Join(w.restored(), filepath.Base(w.data.sample().path))
}

// wipe forgets everything that a tool has stored or cached.
func (w *workspace) wipe(ctx context.Context) error {
	return errors.Join(emptyFolder(w.home), together(w.stores, func(store place) error { return store.empty(ctx) }))
}

// together works on all the stores at once.
func together(stores []place, work func(place) error) error {
	var group errgroup.Group
	for _, store := range stores {
		group.Go(func() error { return work(store) })
	}
	return group.Wait()
}
