package node

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/hub"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/dir"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/transfer"
)

// rig is a real hub and real nodes on loopback. It stands in only for the catalog.
// Each host has a folder, whose store id is the host's name.
type rig struct {
	*testing.T
	hub     *hub.Hub
	trust   *mesh.Trust
	address string
	dir     string

	mu      sync.Mutex
	invited map[string]mesh.Name
}

func newRig(t *testing.T, settings config.Nodes) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir(), invited: map[string]mesh.Name{}}
	r.trust = &mesh.Trust{Self: mesh.Controller, Identity: mesh.NewIdentity(), Roster: mesh.NewRoster()}
	r.mark(mesh.Controller)
	r.hub = hub.New(r, zerolog.Nop())
	t.Cleanup(r.hub.Close)
	settings.Listen = "127.0.0.1:0"
	var err error
	r.address, err = r.hub.Configure(settings, r.trust)
	storetest.Must(t, err)
	r.trust.Roster.Replace([]mesh.Peer{{Name: mesh.Controller, Address: r.address, Key: r.trust.Identity.Public()}})
	return r
}

func (r *rig) Admit(_ context.Context, secret, key []byte, address string) (mesh.Peer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	peer := mesh.Peer{Name: r.invited[string(secret)], Site: "site", Address: address, Key: key}
	if peer.Name == "" {
		return peer, mesh.ErrBadToken
	}
	r.trust.Roster.Replace(append(r.trust.Roster.Peers(), peer))
	return peer, nil
}

func (r *rig) Locate(_ context.Context, node mesh.Name, address string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	peer, _ := r.trust.Roster.Peer(node)
	peer.Address = address
	r.trust.Roster.Replace(append(r.without(node), peer))
	return nil
}

func (r *rig) Stores(context.Context) ([]mesh.Reached, error) {
	link := transfer.NewLink(0, "own", r.store(mesh.Controller), transfer.Limits{Transfers: 4, Stall: time.Minute})
	return []mesh.Reached{{Reach: mesh.Reach{Store: mesh.StoreID(mesh.Controller)}, Link: link}}, nil
}

func (r *rig) without(node mesh.Name) []mesh.Peer {
	return slices.DeleteFunc(r.trust.Roster.Peers(), func(p mesh.Peer) bool { return p.Name == node })
}

func (r *rig) revoke(node mesh.Name) { r.trust.Roster.Replace(r.without(node)) }

func (r *rig) folder(host mesh.Name) string     { return filepath.Join(r.dir, string(host)) }
func (r *rig) store(host mesh.Name) store.Store { return dir.New(r.folder(host)) }

func (r *rig) mark(host mesh.Name) {
	storetest.Must(r, r.store(host).Prepare(r.Context()))
	storetest.Put(r.T, r.store(host), store.MarkerName, fmt.Appendf(nil, `{"format":1,"archive":"a","store":%q,"encoding":"plain"}`, host))
}

// join admits a node, which dials the hub at control.
func (r *rig) join(name mesh.Name, control string, settings map[string]string) *config.Node {
	token := mesh.NewToken(control, r.trust.Identity.Public())
	r.mu.Lock()
	r.invited[string(token.Secret)] = name
	r.mu.Unlock()
	r.mark(name)
	settings["listen"], settings["folder"] = "127.0.0.1:0", r.folder(name)
	cfg, err := Join(r.Context(), r.folder(name)+".state", token, settings)
	storetest.Must(r, err)
	return cfg
}

// start runs a node until the test ends, or stop is called.
func (r *rig) start(cfg *config.Node) (n *Node, stop func()) {
	n, err := Open(cfg, zerolog.Nop())
	storetest.Must(r, err)
	ctx, cancel := context.WithCancel(r.Context())
	ended := make(chan error)
	go func() { ended <- n.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			r.Error(err)
		}
	})
	r.Cleanup(stop)
	return n, stop
}

// nodes starts nodes, and waits until they all know each other and their folders.
func (r *rig) nodes(names ...mesh.Name) map[mesh.Name]*Node {
	nodes := map[mesh.Name]*Node{}
	for _, name := range names {
		nodes[name], _ = r.start(r.join(name, r.address, map[string]string{}))
	}
	for _, n := range nodes {
		r.settled(n)
	}
	return nodes
}

func (r *rig) settled(n *Node) {
	r.Helper()
	r.eventually(n.config.Name+" is up", func() bool {
		known := slices.EqualFunc(n.trust.Roster.Peers(), r.trust.Roster.Peers(), func(a, b mesh.Peer) bool {
			return bytes.Equal(a.Key, b.Key) && (a.Name == mesh.Controller || a.Address == b.Address)
		})
		return known && r.hub.Alive(n.trust.Self) && len(n.stores.reach()) > 0
	})
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("gave up waiting until", what)
		}
	}
}

// job plants a blob on the first host, for the last to pull through those between.
func (r *rig) job(size int, hosts ...mesh.Name) (mesh.Job, []byte) {
	data, last := storetest.Data(size, byte(size)), len(hosts)-1
	hash := blob.Sum(data)
	storetest.Put(r.T, r.store(hosts[0]), hash.ObjectName(), data)
	return mesh.Job{
		Object: hash.ObjectName(), Hash: hash, Size: int64(size), Host: hosts[last], Target: mesh.StoreID(hosts[last]),
		Routes: []mesh.Route{{Source: mesh.StoreID(hosts[0]), Hops: hosts[:last]}},
	}, data
}

func (r *rig) carries(size int, hosts ...mesh.Name) {
	r.Helper()
	job, data := r.job(size, hosts...)
	if outcome, err := r.hub.Carry(r.Context(), job, nil); err != nil || outcome.Fault != mesh.NoFault {
		r.Fatalf("over %v: %+v, %v", hosts, outcome, err)
	}
	storetest.Holds(r.T, r.store(job.Host), job.Object, data)
}

// pace is a transfer.Pace made of a function.
type pace func(ctx context.Context, bytes int) error

func (p pace) Wait(ctx context.Context, bytes int) error { return p(ctx, bytes) }
func (pace) Chunk() int                                  { return 0 }

// held starts a job that is never allowed a byte. Its result comes on the channel.
func (r *rig) held(ctx context.Context, hosts ...mesh.Name) <-chan error {
	job, _ := r.job(2*mesh.PieceSize, hosts...)
	job.Paced = true
	asked, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		outcome, err := r.hub.Carry(ctx, job, pace(func(ctx context.Context, _ int) error {
			close(asked)
			<-ctx.Done()
			return ctx.Err()
		}))
		if err == nil {
			err = fmt.Errorf("fault %q", outcome.Fault)
		}
		ended <- err
	}()
	select {
	case <-asked:
	case err := <-ended:
		r.Fatal("the job did not start:", err)
	}
	return ended
}
