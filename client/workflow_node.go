package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/wire"
)

// greetWait is how long a node may take to answer its socket.
const greetWait = 2 * time.Second

// onNode is a Service whose bytes go by way of a node.
type onNode struct {
	Service
	socket string
	onMiss func(error)
	// missed says that the node has failed, and is not tried again.
	missed atomic.Bool
	// rules has the rule of each path that has been asked for and not sent yet.
	rules sync.Map
}

// OnNode returns a Service whose Put and Fetch exchange their bytes with the
// gemsnode at socket, as far as the rules and its room allow, and otherwise with
// svc. onMiss is called once if the node turns out to be of no use.
func OnNode(svc Service, socket string, onMiss func(error)) Service {
	return &onNode{Service: svc, socket: socket, onMiss: onMiss}
}

// miss gives the node up, unless the cause is that ctx has ended.
func (n *onNode) miss(ctx context.Context, cause error) {
	if ctx.Err() == nil && n.missed.CompareAndSwap(false, true) {
		n.onMiss(cause)
	}
}

// visit connects to the node, or returns nil. Cancelling the call hangs up.
func (n *onNode) visit(ctx context.Context) (*remoteCall, Visit) {
	if n.missed.Load() {
		return nil, Visit{}
	}
	conn, err := dialSocket(ctx, n.socket)
	if err != nil {
		n.miss(ctx, fmt.Errorf("no gemsnode can be reached at %q", n.socket))
		return nil, Visit{}
	}
	c := &remoteCall{conn: conn, in: wire.NewReader(conn), out: wire.NewWriter(conn)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { _ = conn.Close() })
	late := time.AfterFunc(greetWait, func() { c.cancel(nil) })
	defer late.Stop()
	var greeting wire.Greeting
	if err = c.in.Receive(wire.KindRequest, &greeting, wire.MaxRecord); err != nil {
		err = fmt.Errorf("the gemsnode at %q does not answer", n.socket)
	} else if greeting.Protocol != NodeProtocol() {
		err = fmt.Errorf("the gemsnode at %q is of another release", n.socket)
	}
	if err != nil {
		c.cancel(nil)
		n.miss(ctx, err)
		return nil, Visit{}
	}
	return c, Visit{Node: greeting.Node, Secret: greeting.Visit}
}

// Fetch takes what it can from the node, and asks gemsd for the rest.
func (n *onNode) Fetch(ctx context.Context, req FetchRequest, sink Sink) error {
	c, visit := n.visit(ctx)
	if c == nil {
		return n.Service.Fetch(ctx, req, sink)
	}
	defer c.cancel(nil)
	var mu sync.Mutex
	have := map[FileID][]int64{}
	receiver := pieceReceiver{call: c, memory: semaphore.NewWeighted(blob.MaxSize), sink: func(pieces []Piece) error {
		mu.Lock()
		for _, p := range pieces {
			have[p.ID] = append(have[p.ID], p.Offset)
		}
		mu.Unlock()
		return sink(pieces)
	}}
	var delivery sync.WaitGroup
	delivery.Go(func() {
		// After a delivery that went well, the node hangs up.
		if err := n.Deliver(c.ctx, DeliverRequest{FetchRequest: req, Visit: visit}); err != nil {
			n.miss(c.ctx, err)
			c.cancel(nil)
		}
	})
	err := c.in.Receive(wire.KindRequest, new(wire.Welcome), wire.MaxRecord)
	for err == nil {
		if err = c.in.Expect(wire.KindPieces); err == nil {
			err = receiver.receive()
		}
	}
	if errors.Is(err, wire.ErrMalformed) {
		c.cancel(nil)
	}
	err = receiver.sinks.Wait()
	delivery.Wait()
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	// This is asked even if nothing is left, since it is what counts a file as read.
	rest := FetchRequest{Files: slices.Clone(req.Files)}
	for i, f := range rest.Files {
		rest.Files[i].Have = slices.Concat(f.Have, have[f.ID])
	}
	return n.Service.Fetch(ctx, rest, sink)
}
