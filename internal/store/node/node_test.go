package node_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/mesh/meshtest"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/dir"
	"github.com/gems-archive/gems/internal/store/node"
	"github.com/gems-archive/gems/internal/store/storetest"
)

// serve returns a node's address, and a way to open its store by any address.
func serve(t *testing.T, handler http.Handler) (string, func(address string) store.Store) {
	hosts := meshtest.Hosts(t, "n")
	hosts["n"].Serve(t, handler)
	gemsd := hosts[mesh.Controller]
	peer, _ := gemsd.Roster.Peer("n")
	return peer.Address, func(address string) store.Store {
		peer.Address = address
		gemsd.Roster.Replace([]mesh.Peer{peer})
		s := node.New(node.Options{Node: "n", RemoteHash: true, Dial: func(ctx context.Context, name string) (net.Conn, error) {
			return gemsd.Dial(ctx, mesh.Name(name))
		}})
		t.Cleanup(s.Close)
		return s
	}
}

func open(t *testing.T, handler http.Handler) store.Store {
	address, open := serve(t, handler)
	return open(address)
}

func folder(t *testing.T) store.Store { return dir.New(filepath.Join(t.TempDir(), "store")) }

func TestConformance(t *testing.T) {
	storetest.Conformance(t, func(t *testing.T) store.Store { return open(t, node.Handler(folder(t))) })
}

func TestNetwork(t *testing.T) {
	storetest.Network(t, func(t *testing.T) (string, func(string) store.Store) { return serve(t, node.Handler(folder(t))) })
}

// stubborn is a store whose writes do something else.
type stubborn struct {
	store.Store
	put func(store.Body) error
}

func (s stubborn) Put(_ context.Context, _ string, body store.Body) error { return s.put(body) }

func TestErrorsKeepTheirKindsAndLoseTheirControlCharacters(t *testing.T) {
	for _, kind := range []error{store.ErrNotFound, store.ErrUnreadable, store.ErrNoRoom, store.ErrRefused, nil} {
		s := open(t, node.Handler(stubborn{put: func(store.Body) error { return errors.Join(errors.New("the\x1b[2J disk"), kind) }}))
		err := s.Put(t.Context(), "name", storetest.Body([]byte("x")))
		storetest.Fails(t, err, kind, "node n", "disk")
		if strings.ContainsAny(err.Error(), "\x1b\n") {
			t.Errorf("%q", err)
		}
	}
}

func TestANodeThatIsWorkingKeepsTheCallAlive(t *testing.T) {
	heard := make(chan struct{})
	s := open(t, node.Handler(stubborn{put: func(body store.Body) error {
		for range 600 {
			select {
			case <-heard:
				return nil
			case <-time.After(100 * time.Millisecond):
				_ = body.Tick(1)
			}
		}
		return errors.New("the caller never heard of the progress")
	}}))
	storetest.Must(t, s.Put(t.Context(), "name", store.Body{Tick: func(int) error { heard <- struct{}{}; return nil }}))
}

func TestListingKeepsNamesThatAreNotText(t *testing.T) {
	s := open(t, node.Handler(stubbornList{}))
	storetest.Lists(t, s, "", "caf\xe9\n")
}

type stubbornList struct{ store.Store }

func (stubbornList) List(_ context.Context, _ string, visit func(store.Object) error) error {
	return visit(store.Object{Name: "caf\xe9\n", Modified: time.Now()})
}

func TestNonsenseProvesNothing(t *testing.T) {
	for _, handler := range []http.HandlerFunc{
		http.NotFound,
		func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, strings.Repeat("x", 1<<20)) },
		func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintln(w, `{"object":{"name":"eA=="}} `, "more")
		},
	} {
		s := open(t, handler)
		_, err := s.Read(t.Context(), "name", 0, make([]byte, 10), store.NoTick)
		storetest.Fails(t, err, nil)
		storetest.Fails(t, storetest.TryStat(t, s, "name"), nil)
		storetest.Fails(t, storetest.TryList(t, s, "blobs/"), nil)
	}
}
