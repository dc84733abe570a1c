package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/store"
)

const (
	toServer   = "upstream"
	fromServer = "downstream"

	keptName = "blobs/ab/kept"
	newName  = "blobs/cd/new"
	// listed objects take more bytes to list than the early cuts let through.
	listed = 40
	// hang is how long a call may take before it counts as hung.
	hang = time.Minute
)

// Network checks a store whose connections are cut, reset, stalled and slowed.
// serve starts a server and returns its host:port, with a function that opens a
// new, empty store there by way of another address. The suite prepares and marks it.
func Network(t *testing.T, serve func(t *testing.T) (address string, open func(proxy string) store.Store)) {
	address, open := serve(t)
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	n := &network{proxy: toxiproxy.NewProxy(api, "store", "127.0.0.1:0", address), data: Data(large, 4)}
	Must(t, n.proxy.Start())
	t.Cleanup(n.proxy.Stop)
	n.store = open(n.proxy.Listen)
	Adopt(t, n.store)
	Put(t, n.store, keptName, n.data)
	for i := range listed {
		Put(t, n.store, fmt.Sprintf("journal/%064d", i), []byte("entry"))
	}
	t.Run("CutOnTheWayOut", n.cutOnTheWayOut)
	t.Run("CutOnTheWayBack", n.cutOnTheWayBack)
	t.Run("Reset", n.reset)
	t.Run("Stalled", n.stalled)
	t.Run("Slowed", n.slowed)
}

type network struct {
	proxy *toxiproxy.Proxy
	store store.Store
	data  []byte
}

// under runs work with a toxic on every connection, old and new. Afterwards the
// store has to work again by itself, and to hold no partial object.
func (n *network) under(t *testing.T, toxic, direction, attributes string, work func()) {
	t.Helper()
	_, err := n.proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type":%q,"stream":%q,"attributes":{%s}}`, toxic, direction, attributes)))
	Must(t, err)
	defer func() {
		// A toxic cannot be taken off a connection that it has blocked, so the proxy starts afresh.
		n.proxy.Stop()
		n.proxy.Toxics = toxiproxy.NewToxicCollection(n.proxy)
		Must(t, n.proxy.Start())
		n.recovers(t)
	}()
	work()
}

func (n *network) recovers(t *testing.T) {
	t.Helper()
	// Each pooled connection may fail one call before it is known to be dead.
	const pooled = 32
	var err error
	for range pooled {
		if err = n.whole(t.Context(), t, keptName); err == nil {
			break
		}
		Fails(t, err, nil)
	}
	Must(t, err)
	if err := n.whole(t.Context(), t, newName); !errors.Is(err, store.ErrNotFound) {
		Must(t, err)
		Must(t, n.store.Delete(t.Context(), newName))
	}
}

// whole reads an object, which must be all of the data unless the read fails.
func (n *network) whole(ctx context.Context, t *testing.T, name string) error {
	got := alignedMemory(large + 1)
	size, err := n.store.Read(ctx, name, 0, got, store.NoTick)
	if err == nil && !bytes.Equal(got[:size], n.data) {
		t.Errorf("%s: %d wrong bytes were read without an error, of %d", name, size, large)
	}
	return err
}

type call func(context.Context) error

func (n *network) read(t *testing.T) call {
	return func(ctx context.Context) error { return n.whole(ctx, t, keptName) }
}

func (n *network) put(name string) call {
	return func(ctx context.Context) error { return n.store.Put(ctx, name, Body(n.data)) }
}

func (n *network) stat(ctx context.Context) error {
	_, err := n.store.Stat(ctx, keptName)
	return err
}

func (n *network) list(t *testing.T) call {
	return func(ctx context.Context) error {
		seen := 0
		err := n.store.List(ctx, "journal/", func(store.Object) error { seen++; return nil })
		if err == nil && seen != listed {
			t.Errorf("%d of %d objects were listed without an error", seen, listed)
		}
		return err
	}
}

// try makes a call that may fail, but only in a way that proves nothing.
func try(t *testing.T, c call) (failed bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	defer cancel()
	err := c(ctx)
	if ctx.Err() != nil {
		t.Fatalf("the call hung: %v", err)
	}
	if err != nil {
		Fails(t, err, nil)
	}
	return err != nil
}

func mustFail(t *testing.T, c call) {
	t.Helper()
	if !try(t, c) {
		t.Fatal("the call succeeded through a broken connection")
	}
}

func (n *network) cut(t *testing.T, direction string, after int, work func()) {
	t.Helper()
	n.under(t, "limit_data", direction, fmt.Sprintf(`"bytes":%d`, after), work)
}

func (n *network) cutOnTheWayOut(t *testing.T) {
	for _, after := range []int{10, 100_000, large - 1000} {
		for _, name := range []string{keptName, newName} {
			n.cut(t, toServer, after, func() { mustFail(t, n.put(name)) })
		}
	}
}

func (n *network) cutOnTheWayBack(t *testing.T) {
	for _, after := range []int{10, 100_000, large - 1000} {
		n.cut(t, fromServer, after, func() { mustFail(t, n.read(t)) })
	}
	for _, after := range []int{10, 700, 2500} {
		n.cut(t, fromServer, after, func() { mustFail(t, n.list(t)) })
	}
	n.cut(t, fromServer, 1, func() { mustFail(t, n.stat) })
	// The server may have done the work, and only its answer be lost.
	for _, after := range []int{1, 300, 1500} {
		n.cut(t, fromServer, after, func() { try(t, n.put(newName)) })
	}
}

func (n *network) reset(t *testing.T) {
	for _, direction := range []string{toServer, fromServer} {
		n.under(t, "reset_peer", direction, `"timeout":0`, func() {
			for _, c := range []call{n.read(t), n.put(newName), n.stat, n.list(t)} {
				mustFail(t, c)
			}
		})
	}
}

// stalled checks that a call which is given up in mid-body returns.
func (n *network) stalled(t *testing.T) {
	for direction, c := range map[string]call{toServer: n.put(newName), fromServer: n.read(t)} {
		n.under(t, "bandwidth", direction, `"rate":20`, func() { givesUp(t, c) })
	}
	n.under(t, "timeout", fromServer, `"timeout":0`, func() { givesUp(t, n.list(t)) })
}

func givesUp(t *testing.T, c call) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- c(ctx) }()
	select {
	case err := <-result:
		Fails(t, err, nil)
	case <-time.After(hang):
		t.Fatal("the call outlived its context")
	}
}

func (n *network) slowed(t *testing.T) {
	for _, direction := range []string{toServer, fromServer} {
		for toxic, attributes := range map[string]string{
			"latency": `"latency":20,"jitter":10`, "slicer": `"average_size":3000,"size_variation":2900,"delay":0`,
		} {
			n.under(t, toxic, direction, attributes, func() {
				for _, c := range []call{n.put(newName), n.read(t), n.stat, n.list(t)} {
					Must(t, c(t.Context()))
				}
				Must(t, n.whole(t.Context(), t, newName))
			})
		}
	}
}
