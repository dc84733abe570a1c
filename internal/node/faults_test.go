package node

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/relay"
	"github.com/gems-archive/gems/internal/store"
	nodestore "github.com/gems-archive/gems/internal/store/node"
	"github.com/gems-archive/gems/internal/store/storetest"
)

// partition passes connections on, but for while it is locked, when no byte moves and nothing closes.
type partition struct {
	sync.RWMutex
	address string
}

func newPartition(t *testing.T, far string) *partition {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	storetest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &partition{address: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if onward, err := net.Dial("tcp", far); err == nil {
				go p.pass(near, onward)
				go p.pass(onward, near)
			}
		}
	}()
	return p
}

func (p *partition) pass(to, from net.Conn) {
	for data, err := make([]byte, 4096), error(nil); err == nil; {
		var n int
		n, err = from.Read(data)
		p.RLock()
		_, _ = to.Write(data[:n])
		p.RUnlock()
	}
	_ = to.Close()
}

// status is that of one host's request to another, or zero if no answer came.
func status(t *testing.T, from *mesh.Trust, to mesh.Name, path string) int {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, mesh.URL(to, path), nil)
	storetest.Must(t, err)
	transport := from.Transport()
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

// remembering is a node that goes on dialling the hosts that it knows now.
func remembering(n *Node) *mesh.Trust {
	return &mesh.Trust{Self: n.trust.Self, Identity: n.trust.Identity, Roster: mesh.NewRoster(n.trust.Roster.Peers()...)}
}

func TestAJobEndsWithItsNode(t *testing.T) {
	r := newRig(t, config.Nodes{})
	cfg := r.join("a", r.address, map[string]string{})
	a, stop := r.start(cfg)
	r.settled(a)
	ended := r.held(t.Context(), mesh.Controller, "a")
	stop()
	if err := <-ended; errors.Is(err, mesh.ErrNotStarted) || !strings.Contains(err.Error(), "node a is down") {
		t.Errorf("the job ended with: %v", err)
	}
	a, _ = r.start(cfg)
	r.settled(a)
	r.carries(100, mesh.Controller, "a")
}

func TestANodeThatIsCutOffGivesUpAndLearnsOfRevocations(t *testing.T) {
	r := newRig(t, config.Nodes{})
	cut := newPartition(t, r.address)
	a, _ := r.start(r.join("a", cut.address, map[string]string{}))
	nodes := r.nodes("b", "c")
	r.settled(a)
	b, c := remembering(nodes["b"]), remembering(nodes["c"])
	ended := r.held(t.Context(), "b", "a")

	cut.Lock()
	r.revoke("b")
	if err := <-ended; !strings.Contains(err.Error(), "nothing was heard") || r.hub.Alive("a") {
		t.Errorf("the job ended with: %v", err)
	}
	r.eventually("a serves no node", func() bool { return status(t, c, "a", relay.Prefix) == 0 })
	if got := status(t, r.trust, "a", nodestore.Prefix+"space"); got != http.StatusOK {
		t.Errorf("the control host got %d from the store", got)
	}
	cut.Unlock()

	r.settled(a)
	r.carries(100, "c", "a")
	if got := status(t, b, "a", relay.Prefix); got != 0 {
		t.Errorf("the revoked node got %d", got)
	}
}

func TestJobsEndAndResumeWithAnOutsideNATS(t *testing.T) {
	start := func(port int) *server.Server {
		broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, NoSigs: true, NoLog: true})
		storetest.Must(t, err)
		broker.Start()
		t.Cleanup(broker.Shutdown)
		if !broker.ReadyForConnections(time.Minute) {
			t.Fatal("NATS did not start")
		}
		return broker
	}
	broker := start(server.RANDOM_PORT)
	port := broker.Addr().(*net.TCPAddr).Port
	r := newRig(t, config.Nodes{NATS: broker.ClientURL()})
	nodes := r.nodes("a", "b")
	r.carries(100, "a", "b")
	ended := r.held(t.Context(), "a", "b")
	broker.Shutdown()
	if err := <-ended; !strings.Contains(err.Error(), "node b is down") {
		t.Errorf("the job ended with: %v", err)
	}
	start(port)
	r.settled(nodes["a"])
	r.settled(nodes["b"])
	r.carries(200, "a", "b")
}

func TestOnlyMembersAreAnsweredAndOnlyGemsdUsesAStore(t *testing.T) {
	r := newRig(t, config.Nodes{})
	nodes := r.nodes("a", "b")
	b := remembering(nodes["b"])
	if got := status(t, b, "a", nodestore.Prefix+"list"); got != http.StatusForbidden {
		t.Errorf("a node got %d from another's store", got)
	}
	ended := r.held(t.Context(), "a", "b")
	r.revoke("b")
	if err := <-ended; !strings.Contains(err.Error(), "revoked") {
		t.Errorf("the revoked node's job ended with: %v", err)
	}
	r.settled(nodes["a"])

	unknown := &mesh.Trust{Identity: mesh.NewIdentity(), Roster: b.Roster}
	for _, caller := range []*mesh.Trust{b, unknown} {
		for _, host := range []mesh.Name{"a", mesh.Controller} {
			if got := status(t, caller, host, relay.Prefix); got != 0 {
				t.Errorf("%q got %d from %s", caller.Self, got, host)
			}
		}
		joining := control{config: nodes["b"].config, identity: caller.Identity, serverName: bus.JoinServerName}
		storetest.Fails(t, joining.greet(t.Context(), bus.HelloPath, bus.Hello{Address: ":1"}, new(bus.Welcome)), nil, mesh.ErrStranger.Error())
	}
}

func TestJoinKeepsItsSecretFromTheWrongHost(t *testing.T) {
	r := newRig(t, config.Nodes{})
	token := mesh.NewToken(r.address, mesh.NewIdentity().Public())
	r.invited[string(token.Secret)] = "a"
	_, err := Join(t.Context(), t.TempDir(), token, map[string]string{"listen": "127.0.0.1:0"})
	if !errors.Is(err, errOtherHost) || len(r.hub.Peers()) != 1 {
		t.Errorf("joined %v: %v", r.hub.Peers(), err)
	}
}

func TestANodeReachesTheStoresInItsFile(t *testing.T) {
	r := newRig(t, config.Nodes{})
	r.mark("mounted")
	cfg := r.join("a", r.address, map[string]string{"capacity": "1MB"})
	file, err := readDraft(cfg.StateDir + "/" + config.NodeFile)
	storetest.Must(t, err)
	_, text, err := file.check()
	storetest.Must(t, err)
	cfg, err = config.ParseNode(file.path, append(text, "stores: [{name: other-name, url: ../mounted}, {name: blank, url: ../blank}]"...), true)
	storetest.Must(t, err)
	a, _ := r.start(cfg)
	r.settled(a)
	r.eventually("a heartbeat has both marked stores", func() bool {
		beat, _ := r.hub.Heard("a")
		return len(beat.Stores) == 2 && beat.Stores[0] == mesh.Reach{Store: "a", Own: true} && beat.Stores[1] == mesh.Reach{Store: "mounted", Mounted: true}
	})
	for size, want := range map[int]mesh.Fault{1000: mesh.NoFault, 2e6: mesh.TargetFull} {
		job, _ := r.job(size, "mounted", "a")
		job.Routes[0].Hops = nil
		if outcome, err := r.hub.Carry(t.Context(), job, nil); err != nil || outcome.Fault != want {
			t.Errorf("%d bytes: %+v, %v", size, outcome, err)
		}
	}
}

func TestCapacityHoldsUnderConcurrentChanges(t *testing.T) {
	const capacity = 100_000
	path := t.TempDir()
	before := newFolder(path, 0)
	storetest.Adopt(t, before)
	storetest.Put(t, before, "earlier", make([]byte, 30_000))
	f := newFolder(path, capacity)
	onDisk := func() (total int64) {
		storetest.Must(t, f.List(t.Context(), "", func(o store.Object) error { total += o.Size; return nil }))
		return total
	}
	var writers sync.WaitGroup
	for writer := range 8 {
		writers.Go(func() {
			for round := range 12 {
				name, body := "blobs/"+string(rune('a'+(writer+round)%9)), storetest.Body(make([]byte, 4000*(writer+1)))
				var err error
				switch round % 4 {
				case 1:
					err = f.Delete(t.Context(), name)
				case 2:
					body.Tick = func(int) error { return io.EOF }
					fallthrough
				default:
					err = f.Put(t.Context(), name, body)
				}
				if err != nil && !errors.Is(err, store.ErrNoRoom) && !errors.Is(err, io.EOF) {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	space, err := f.Space(t.Context())
	if err != nil || space.Total != capacity || space.Free != capacity-onDisk() {
		t.Fatalf("%d bytes are on the disk: %+v, %v", onDisk(), space, err)
	}
	storetest.Put(t, f, "last", make([]byte, space.Free))
	storetest.Fails(t, f.Put(t.Context(), "more", storetest.Body([]byte{1})), store.ErrNoRoom, "capacity")
	storetest.Put(t, f, "claims/empty", nil)
}

func TestCappedStoresConform(t *testing.T) {
	storetest.Conformance(t, func(t *testing.T) store.Store {
		f := newFolder(t.TempDir(), 1<<30)
		return newBandwidth(1e9).store(f)
	})
}
