package relay

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/mesh/meshtest"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/mem"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/transfer"
)

// host is a Carrier behind real TLS, with a store whose id is its name.
type host struct {
	*Carrier
	store  *mem.Store
	server *http.Server
	// uplink caps what it sends.
	uplink *transfer.Throttle
	// tamper, if set, sees each write before it is sent, and hook each call on the store.
	tamper atomic.Pointer[func(ctx context.Context, p []byte)]
	hook   atomic.Pointer[storetest.Hook]
	// serving counts the requests that it is answering.
	sent, serving, reads atomic.Int64
}

type network map[mesh.Name]*host

func newNetwork(t *testing.T, names ...mesh.Name) network {
	t.Parallel()
	n := network{}
	for name, h := range meshtest.Hosts(t, names...) {
		one := &host{store: mem.New(), uplink: transfer.NewThrottle()}
		one.put(t, store.MarkerName, fmt.Appendf(nil, `{"store":%q,"encoding":"plain"}`, name))
		link := transfer.NewLink(0, string(name), storetest.Wrap(one.store, one.fault), transfer.Limits{Transfers: 8, Stall: time.Minute})
		one.Carrier = New(h.Trust, func(id mesh.StoreID) (*transfer.Link, bool) { return link, id == mesh.StoreID(name) })
		one.server = h.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			one.serving.Add(1)
			defer one.serving.Add(-1)
			one.ServeHTTP(wire{w, r.Context(), one}, r)
		}))
		t.Cleanup(one.Close)
		n[name] = one
	}
	return n
}

func (h *host) fault(ctx context.Context, op storetest.Op, name string) storetest.Fault {
	if op == storetest.OpRead && name != store.MarkerName {
		h.reads.Add(1)
	}
	if hook := h.hook.Load(); hook != nil {
		return (*hook)(ctx, op, name)
	}
	return storetest.Fault{}
}

func (h *host) put(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := h.store.Put(t.Context(), name, store.Body{Data: data, SHA256: blob.Sum(data), Tick: store.NoTick}); err != nil {
		t.Fatal(err)
	}
}

// after calls do for each write once the host has sent this much.
func (h *host) after(sent int64, do func(ctx context.Context, p []byte)) {
	h.tamper.Store(new(func(ctx context.Context, p []byte) {
		if h.sent.Load() >= sent {
			do(ctx, p)
		}
	}))
}

// wire is a host's link to the next.
type wire struct {
	http.ResponseWriter
	ctx  context.Context
	host *host
}

func (w wire) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w wire) Write(p []byte) (int, error) {
	if tamper := w.host.tamper.Load(); tamper != nil {
		(*tamper)(w.ctx, p)
	}
	if err := w.host.uplink.Wait(w.ctx, len(p)); err != nil {
		return 0, err
	}
	w.host.sent.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// via is the route from the store of the first hop.
func via(hops ...mesh.Name) mesh.Route { return mesh.Route{Source: mesh.StoreID(hops[0]), Hops: hops} }

// job puts data on the routes' sources, and returns the job that takes it to the host "to".
func (n network) job(t *testing.T, data []byte, routes ...mesh.Route) mesh.Job {
	hash := blob.Sum(data)
	for _, route := range routes {
		n[mesh.Name(route.Source)].put(t, hash.ObjectName(), data)
	}
	return mesh.Job{ID: "j", Object: hash.ObjectName(), Hash: hash, Size: int64(len(data)), Host: "to", Target: "to", Routes: routes, Expires: time.Now().Add(time.Hour)}
}

func (n network) sign(t *testing.T, message mesh.Signable) mesh.Signed {
	signed, err := n[mesh.Controller].trust.Identity.Sign(message)
	if err != nil {
		t.Error(err)
	}
	return signed
}

func (n network) try(t *testing.T, job mesh.Job) mesh.Outcome {
	return n[job.Host].Carry(t.Context(), n.sign(t, job), nil)
}

// carry runs a job that must succeed.
func (n network) carry(t *testing.T, job mesh.Job) mesh.Outcome {
	t.Helper()
	outcome := n.try(t, job)
	if outcome.Fault != mesh.NoFault || blob.Sum(n[job.Host].store.Bytes(job.Object)) != job.Hash {
		t.Errorf("the blob did not arrive: %+v", outcome)
	}
	return outcome
}

// carryAll runs jobs at once, and adds up their routes' bytes.
func (n network) carryAll(t *testing.T, jobs []mesh.Job) []int64 {
	var running sync.WaitGroup
	outcomes := make([]mesh.Outcome, len(jobs))
	for i, job := range jobs {
		running.Go(func() { outcomes[i] = n.carry(t, job) })
	}
	running.Wait()
	total := make([]int64, len(jobs[0].Routes))
	for _, outcome := range outcomes {
		for i, route := range outcome.Routes {
			total[i] += route.Bytes
		}
	}
	return total
}

// refuse runs a job that must fail and write nothing.
func (n network) refuse(t *testing.T, job mesh.Job, fault mesh.Fault, reason string) mesh.Outcome {
	t.Helper()
	outcome := n.try(t, job)
	if outcome.Fault != fault || !bytes.Contains([]byte(outcome.Error), []byte(reason)) || len(n[job.Host].store.Names()) != 1 {
		t.Errorf("want fault %q with %q and only a marker, got %+v and %v", fault, reason, outcome, n[job.Host].store.Names())
	}
	return outcome
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}
