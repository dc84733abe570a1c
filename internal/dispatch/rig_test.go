package dispatch_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/dispatch"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/dir"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const blobSize = 8 << 20

// rig is an archive whose stores a, b and c are on nodes at sites of the same
// names, with one blob on a. It is also their mesh.Hub, and r is a relay.
type rig struct {
	*testing.T
	*dispatch.Dispatcher
	archive *archive.Archive
	folder  string
	blob    metadb.BlobID
	// reads counts the control host's reads of the blob.
	reads atomic.Int64

	mu    sync.Mutex
	heard func(mesh.Heartbeat)
	dead  map[mesh.Name]bool
	jobs  []mesh.Job
	// carry, if set, replaces deliver.
	carry func(context.Context, mesh.Job, transfer.Pace) (mesh.Outcome, error)
	// probes has the links that were probed.
	probes        map[[2]mesh.Name]int64
	listening     chan struct{}
	stop, restart func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) check(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

// newRig adds settings to the configuration, and probes nothing unless given a budget.
func newRig(t *testing.T, probeBudget int64, settings string) *rig {
	t.Parallel()
	r := &rig{T: t, folder: t.TempDir(), dead: map[mesh.Name]bool{}, probes: map[[2]mesh.Name]int64{}}
	file, data := filepath.Join(r.folder, "gems.yaml"), make([]byte, blobSize)
	_, _ = rand.Read(data)
	r.check(os.WriteFile(filepath.Join(r.folder, "data"), data, 0o600))
	r.check(os.WriteFile(file, fmt.Appendf(nil, `
state_dir: state
nodes: {listen: "127.0.0.1:0"}
stores:
  - {name: a, url: "gems://a", capacity: 100MB}
  - {name: b, url: "gems://b", capacity: 100MB}
  - {name: c, url: "gems://c", capacity: 100MB}
%s`, settings), 0o600))
	cfg := must(config.Load(file))
	cfg.Nodes.ProbeBudget = probeBudget
	open := func(c config.Store) (store.Store, error) {
		return storetest.Wrap(dir.New(filepath.Join(r.folder, c.Name)), func(_ context.Context, op storetest.Op, object string) storetest.Fault {
			if op == storetest.OpRead && filepath.Base(object) == blob.Sum(data).String() {
				r.reads.Add(1)
			}
			return storetest.Fault{}
		}), nil
	}
	e := must(engine.Open(t.Context(), cfg, engine.Options{Mode: engine.Create, OpenStore: open}))
	must(e.Init(t.Context()))
	must(client.Upload(t.Context(), e, filepath.Join(r.folder, "data"), client.UploadOptions{PutOptions: client.PutOptions{Root: "data", FirstCopy: true}, Progress: client.NoProgress}))
	r.check(e.Close())

	db := must(metadb.Open(t.Context(), filepath.Join(cfg.StateDir, "catalog.db"), metadb.Options{Now: time.Now}))
	r.archive = archive.New(db, fleet.New(db, open, time.Now, zerolog.Nop()), time.Now, zerolog.Nop(), nil)
	r.check(r.archive.Fleet.Configure(cfg))
	r.check(db.Update(t.Context(), func(tx *metadb.Tx) {
		b, _ := tx.BlobNamed(blob.Sum(data))
		r.blob = b.ID
		for _, p := range r.Peers()[1:] {
			tx.SaveNode(metadb.Node{Name: string(p.Name), Site: p.Site, Key: []byte(p.Name)})
		}
	}))
	own := r.archive.Mover
	r.start()
	t.Cleanup(func() {
		r.stop()
		r.archive.Fleet.Close()
		_ = db.Close()
	})
	r.restart = func() {
		r.stop()
		r.archive.Mover = own
		r.start()
	}
	if r.holding().Good != r.set("a") {
		t.Fatalf("the first copy is not on a: %+v", r.holding())
	}
	return r
}

func (r *rig) start() {
	r.Dispatcher, r.listening = dispatch.New(r.archive, r), make(chan struct{})
	r.archive.Mover = r.Dispatcher
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.Dispatcher.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	<-r.listening
	for _, p := range r.Peers() {
		r.beat(p.Name)
	}
}

func (r *rig) beat(host mesh.Name, flows ...mesh.Flow) {
	beat := mesh.Heartbeat{Host: host, Boot: "1", Flows: flows}
	if m, err := r.view().Named(string(host)); err == nil {
		beat.Stores = []mesh.Reach{{Store: mesh.StoreID(m.Marker), Own: true}}
	}
	r.heard(beat)
}

func (r *rig) view() *fleet.View { return must(r.archive.Fleet.View(context.Background())) }

func (r *rig) id(name string) policies.StoreID { return must(r.view().Named(name)).ID }

func (r *rig) set(names ...string) (set policies.Set) {
	for _, name := range names {
		set.Add(r.id(name))
	}
	return set
}

func (r *rig) holding() metadb.Blob {
	return must(metadb.Get(r.Context(), r.archive.DB, func(catalog *metadb.Reader) metadb.Blob {
		b, _ := catalog.Blob(r.blob)
		return b
	}))
}

func (r *rig) path(id mesh.StoreID, object string) string {
	members := r.view().Members
	return filepath.Join(r.folder, members[slices.IndexFunc(members, func(m fleet.Member) bool { return m.Marker == string(id) })].Name, object)
}

func (r *rig) copyTo(name string) error {
	return r.archive.Copy(r.Context(), archive.CopyJob{Blob: r.holding(), Target: r.id(name), Pace: transfer.NewThrottle()})
}

func (r *rig) lastEvent() string {
	events := must(metadb.Get(r.Context(), r.archive.DB, func(catalog *metadb.Reader) []client.Event { return catalog.Events("", 1) }))
	return events[0].Reason
}

func (r *rig) Peers() (peers []mesh.Peer) {
	for _, name := range []mesh.Name{mesh.Controller, "a", "b", "c", "r"} {
		peers = append(peers, mesh.Peer{Name: name, Site: string(name)})
	}
	return peers
}

func (r *rig) Listen(ctx context.Context, heard func(mesh.Heartbeat)) {
	r.heard = heard
	close(r.listening)
	<-ctx.Done()
}

func (r *rig) Alive(host mesh.Name) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.dead[host]
}

func (r *rig) kill(hosts ...mesh.Name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, host := range hosts {
		r.dead[host] = true
	}
}

func (r *rig) Carry(ctx context.Context, job mesh.Job, pace transfer.Pace) (mesh.Outcome, error) {
	r.mu.Lock()
	r.jobs = append(r.jobs, job)
	r.mu.Unlock()
	if r.carry != nil {
		return r.carry(ctx, job, pace)
	}
	return r.deliver(job), nil
}

// deliver does what a host would, sharing the blob evenly among the routes.
func (r *rig) deliver(job mesh.Job) mesh.Outcome {
	outcome, target := mesh.Outcome{Fault: mesh.NoRoute, Routes: make([]mesh.RouteOutcome, len(job.Routes))}, r.path(job.Target, job.Object)
	if data, _ := os.ReadFile(target); blob.Sum(data) == job.Hash {
		outcome.Fault, outcome.Held = mesh.NoFault, true
		return outcome
	}
	for i, route := range job.Routes {
		data, _ := os.ReadFile(r.path(route.Source, job.Object))
		share := job.Size / int64(len(job.Routes))
		if outcome.Routes[i] = (mesh.RouteOutcome{Bytes: share, WireBytes: share}); blob.Sum(data) != job.Hash {
			outcome.Routes[i].Error, outcome.Routes[i].SourceSuspect = "wrong bytes", true
		} else if os.MkdirAll(filepath.Dir(target), 0o700) == nil && os.WriteFile(target, data, 0o600) == nil {
			outcome.Fault = mesh.NoFault
		}
	}
	return outcome
}

// Probe finds every link at 1 MB/s.
func (r *rig) Probe(_ context.Context, p mesh.Probe) (mesh.Flow, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.probes[[2]mesh.Name{p.From, p.Host}] += p.Bytes
	return mesh.Flow{From: p.From, Bytes: p.Bytes, Seconds: float64(p.Bytes) / 1e6}, nil
}

func (r *rig) Sample(context.Context, mesh.Sample) (mesh.Squeeze, error) {
	return mesh.Squeeze{Bytes: 1e6, CompressedBytes: 1e6, Seconds: 1e-3}, nil
}

// hosts lists every host that has been part of a job.
func (r *rig) hosts() (hosts []mesh.Name) {
	for _, job := range r.jobs {
		hosts = append(hosts, job.Host)
		for _, route := range job.Routes {
			hosts = append(hosts, route.Hops...)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
