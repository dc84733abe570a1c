package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/mesh/meshtest"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/streamtest"
	"github.com/gems-archive/gems/internal/stream/view"
)

const name = "lab/thermo"

var errDown = errors.New("gemsd is down")

// rig is a gemsd with one stream, and nodes that are each at a site of their own name. It is the Control.
type rig struct {
	*testing.T
	hosts  map[mesh.Name]*meshtest.Host
	origin atomic.Pointer[Origin]
	// sent counts the records, and loaded the files, that nodes have taken.
	sent, loaded atomic.Int64
	down         atomic.Bool

	mu      sync.Mutex
	src     *streamtest.Source
	mirrors []string
	sealed  int64
	cfg     *config.Config
}

func newRig(t *testing.T, nodes ...mesh.Name) *rig {
	t.Parallel()
	g := &rig{T: t, hosts: meshtest.Hosts(t, nodes...), src: streamtest.New(name, client.FormatLines)}
	g.cfg = &config.Config{Site: "gemsd", Stores: []config.Store{{Name: "nas", Site: "gemsd"}}}
	g.origin.Store(NewOrigin(g))
	g.hosts[mesh.Controller].Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.down.Load() {
			panic(http.ErrAbortHandler)
		}
		ctx, cancel := g.whileUp(r.Context())
		defer cancel()
		g.origin.Load().Handler().ServeHTTP(w, r.WithContext(ctx))
	}))
	return g
}

func (g *rig) whileUp(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for !g.down.Load() && sleep.For(ctx, 5*time.Millisecond) == nil {
		}
		cancel()
	}()
	return ctx, cancel
}

func (g *rig) change(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *rig) Config() (cfg *config.Config) {
	g.change(func() { cfg = g.cfg })
	return cfg
}

func (g *rig) Peers() []mesh.Peer   { return g.hosts[mesh.Controller].Roster.Peers() }
func (g *rig) Alive(mesh.Name) bool { return true }

func (g *rig) Sign(m mesh.Signable) (mesh.Signed, error) {
	return g.hosts[mesh.Controller].Identity.Sign(m)
}

func (g *rig) Streams(context.Context) ([]client.Stream, error) {
	return []client.Stream{g.source().Describe()}, nil
}

func (g *rig) Source(context.Context, client.Path) (stream.Source, error) { return g.source(), nil }

func (g *rig) source() (src counted) {
	g.change(func() { src = counted{g.src, g} })
	return src
}

// counted is the stream as gemsd has it.
type counted struct {
	*streamtest.Source
	rig *rig
}

func (c counted) Describe() client.Stream {
	s := c.Source.Describe()
	c.rig.change(func() { s.Mirrors, s.UnsealedRecords = c.rig.mirrors, s.Records-c.rig.sealed })
	return s
}

func (c counted) Read(ctx context.Context, from int64, yield func(client.Batch) error) error {
	return c.Source.Read(ctx, from, func(b client.Batch) error {
		c.rig.sent.Add(int64(b.Count))
		return yield(b)
	})
}

func (c counted) Load(ctx context.Context, file client.RecordFile) ([]byte, error) {
	c.rig.loaded.Add(1)
	return c.Source.Load(ctx, file)
}

func line(word string, i int64) string { return fmt.Sprintf("%s %095d", word, i) }

// publish appends so many numbered records, ten to a batch.
func (g *rig) publish(word string, count int64) {
	src := g.source()
	for next, end := src.Describe().Records, src.Describe().Records+count; next < end; {
		var lines []string
		for ; len(lines) < 10 && next < end; next++ {
			lines = append(lines, line(word, next))
		}
		src.Lines(lines...)
	}
}

func (g *rig) eventually(what string, holds func() bool) {
	g.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			g.Fatalf("gave up waiting until %s", what)
		}
	}
}

// node is a running Holder.
type node struct {
	*Holder
	stop func()
}

// open keeps a node's port from one start to the next.
type open struct{ net.Listener }

func (open) Close() error { return nil }

func (g *rig) start(called mesh.Name, stateDir string, space int64) node {
	host := g.hosts[called]
	h := NewHolder(Options{StateDir: stateDir, Trust: host.Trust, Space: space})
	server, port := mesh.Server(http.NotFoundHandler()), host.Listener.(*net.TCPListener)
	storetest.Must(g, port.SetDeadline(time.Time{}))
	ctx, cancel := context.WithCancel(g.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = h.Run(ctx) })
	listener := tls.NewListener(open{port}, h.Admit(server))
	running.Go(func() { _ = server.Serve(listener) })
	stop := sync.OnceFunc(func() {
		cancel()
		_ = port.SetDeadline(time.Now())
		_ = server.Close()
		running.Wait()
	})
	g.Cleanup(stop)
	if !g.down.Load() {
		g.eventually("the node has reported", func() bool { return !h.uplink.cutOff() && g.lastReport(called).Space == space })
	}
	return node{h, stop}
}

func (g *rig) lastReport(called mesh.Name) report {
	_, last := g.origin.Load().holdingOf(called, "")
	return last
}

func (g *rig) mirroring() client.MirrorState {
	streams := []client.Stream{g.source().Describe()}
	g.origin.Load().Annotate(streams)
	return streams[0].Mirroring[0]
}

func (g *rig) awaitMirror() {
	g.Helper()
	g.eventually("the mirror has caught up", func() bool { return g.mirroring().Behind == 0 })
}

func (g *rig) hostsFor(req client.StreamHostsRequest) (client.StreamHosts, error) {
	about, start := g.source().Describe(), client.Cursor{Stream: name, Position: req.Subscribe.From.Position}
	if req.Subscribe.Resume != nil {
		start = *req.Subscribe.Resume
	}
	return g.origin.Load().Hosts(about, start, req)
}

// service is the rig as a reader sees it. Unless it is direct, gemsd itself delivers nothing.
type service struct {
	client.Service
	rig    *rig
	direct bool
}

func (s service) StreamHosts(_ context.Context, req client.StreamHostsRequest) (client.StreamHosts, error) {
	if s.rig.down.Load() {
		return client.StreamHosts{}, errDown
	}
	return s.rig.hostsFor(req)
}

func (s service) Subscribe(ctx context.Context, req client.SubscribeRequest, deliver client.DeliverFunc) error {
	if !s.direct || s.rig.down.Load() {
		return errDown
	}
	return view.New(view.Options{}).Serve(ctx, s.rig.source().Source, req, deliver)
}

var errCounted = errors.New("that is enough")

// read follows the stream from a site, and checks the records from one position to another.
func (g *rig) read(svc service, site, word string, from, to int64, each func(client.Record)) {
	ctx, cancel := context.WithTimeout(g.Context(), time.Minute)
	defer cancel()
	svc.rig = g
	req := client.SubscribeRequest{Name: name, From: client.Start{Kind: client.FromPosition, Position: from}}
	err := client.Follow(ctx, svc, req, client.FollowOptions{Site: site}, func(d client.StreamDelivery) error {
		for r := range d.Batch.Records() {
			if r.Position != from || r.File == nil && string(r.Data) != line(word, from) {
				return fmt.Errorf("record %d is %.20q, where %d was due", r.Position, r.Data, from)
			}
			if each != nil {
				each(r)
			}
			if from++; from == to {
				return errCounted
			}
		}
		return nil
	})
	if !errors.Is(err, errCounted) {
		g.Errorf("at %d: %v", from, err)
	}
}

// onDisk adds up the files whose names end so.
func onDisk(dir, suffix string) (bytes int64, paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == suffix && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				bytes, paths = bytes+info.Size(), append(paths, path)
			}
		}
		return nil
	})
	slices.Sort(paths)
	return bytes, paths
}
