//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// scenario is a dataset and a kind of store.
type scenario struct {
	name  string
	shape shape
	s3    bool
	// protocol, if set, is that of its file servers, and the name of its row.
	protocol  string
	roundTrip time.Duration
}

const slowRoundTrip = 50 * time.Millisecond

var (
	standardScenarios = []scenario{
		{name: "small-dir", shape: small(20_000)},
		{name: "large-dir", shape: large},
		{name: "small-s3", shape: small(5_000), s3: true},
		{name: "large-s3", shape: large, s3: true},
	}
	extraScenarios = []scenario{
		{name: "tree-dir", shape: goTree},
		{name: "tree-s3", shape: goTree, s3: true},
		{name: "small-50ms", shape: small(5_000), s3: true, roundTrip: slowRoundTrip},
		{name: "large-50ms", shape: large, s3: true, roundTrip: slowRoundTrip},
		{name: "10gib-dir", shape: huge},
	}
	memoryScenarios  = []scenario{{name: "500k-dir", shape: tiny(500_000)}, {name: "10gib-dir", shape: huge}}
	recoverScenarios = []scenario{{name: "million-dir", shape: tiny(1_000_000)}}
)

// includes says whether a task makes sense on this dataset.
func (s scenario) includes(t task) bool {
	if s.protocol != "" {
		return slices.Contains([]task{taskPut, taskVerify, taskRepair, taskGet}, t)
	}
	switch t {
	case taskAudit, taskGetOne:
		return s.shape.manyFiles()
	case taskGC:
		return s.shape.files != 1
	default:
		return true
	}
}

// rowOf names the row that a task feeds in this scenario.
func (s scenario) rowOf(t task) string { return cmp.Or(s.protocol, t.row) }

// arena is a scenario made real: its files, its servers and its scratch folder.
type arena struct {
	scenario
	dir         string
	data        dataset
	servers     []*server
	fileServers []*fileServer
}

// play sets a scenario up, hands it to use, and clears it away.
func (b *bench) play(ctx context.Context, s scenario, use func(context.Context, *arena) error) (err error) {
	a := &arena{scenario: s, dir: filepath.Join(b.scratch, s.name)}
	a.shape = s.shape.shrunk(b.shrink)
	// The source, one tool's copies, and what it restores.
	if err := needRoom(b.scratch, (1+copies+1)*a.shape.diskBytes()); err != nil {
		return err
	}
	defer func() {
		for _, server := range a.servers {
			server.stop()
		}
		for _, server := range a.fileServers {
			server.stop()
		}
		err = errors.Join(err, os.RemoveAll(a.dir))
	}()
	if a.data, err = a.shape.create(ctx, filepath.Join(a.dir, "source")); err != nil {
		return err
	}
	for i := 0; s.s3 && i < copies; i++ {
		server, err := startServer(filepath.Join(a.dir, "minio", storeName(i)), s.roundTrip)
		if err != nil {
			return err
		}
		a.servers = append(a.servers, server)
	}
	for i := 0; s.protocol != "" && i < copies; i++ {
		server, err := startFileServer(s, filepath.Join(a.dir, storeName(i)))
		if err != nil {
			return err
		}
		a.fileServers = append(a.fileServers, server)
	}
	return use(ctx, a)
}

// enter gives a tool its own home and stores.
func (a *arena) enter(name string, newTool func(*workspace) tool) *entrant {
	w := &workspace{data: a.data, home: filepath.Join(a.dir, name)}
	for i := range copies {
		switch {
		case a.s3:
			w.stores = append(w.stores, bucket{a.servers[i], name})
		case a.protocol != "":
			w.stores = append(w.stores, a.fileServers[i].place(name))
		default:
			w.stores = append(w.stores, directory(w.home+"-"+storeName(i)))
		}
	}
	return &entrant{name: name, workspace: w, tool: newTool(w), seconds: map[task][]float64{}, failures: map[task]error{}}
}

// enterGems enters gemsctl alone, or as a client of gemsd.
func (b *bench) enterGems(a *arena, withDaemon bool) (*entrant, *gems) {
	name := nameGems
	if withDaemon {
		name = nameGemsd
	}
	e := a.enter(name, func(w *workspace) tool { return &gems{workspace: w, bin: b.bin, withDaemon: withDaemon} })
	return e, e.tool.(*gems)
}

// caseName labels a line of the table.
func (a *arena) caseName(work string, withDaemon bool) string {
	name := a.name + ": " + work
	if withDaemon {
		name += ", with gemsd"
	}
	return name
}
