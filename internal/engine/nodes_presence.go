package engine

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
)

// downPatience is how long a node that is down has to take a connection. Its store may work though its session does not.
const downPatience = time.Second

var errNodeDown = errors.New("it has gone down")

// presence ends the calls on a node's store when the node goes down. They would wait for their stall time-out.
type presence struct {
	mu     sync.Mutex
	spells map[mesh.Name]*spell
}

// spell lasts until a node next goes down.
type spell struct {
	context.Context
	end      context.CancelCauseFunc
	up, lost bool
}

func (p *presence) spellOf(node mesh.Name) *spell {
	if p.spells == nil {
		p.spells = map[mesh.Name]*spell{}
	}
	if p.spells[node] == nil {
		s := &spell{}
		s.Context, s.end = context.WithCancelCause(context.Background())
		p.spells[node] = s
	}
	return p.spells[node]
}

// see takes a node's state in, and reports whether it has just come up.
func (p *presence) see(node mesh.Name, up bool) (returned bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.spellOf(node)
	if up {
		returned, s.up, s.lost = !s.up, true, false
	} else if s.up {
		s.end(errNodeDown)
		delete(p.spells, node)
		p.spellOf(node).lost = true
	}
	return returned
}

func (p *presence) dial(ctx context.Context, node mesh.Name, dial func(context.Context) (net.Conn, error)) (net.Conn, error) {
	p.mu.Lock()
	s := *p.spellOf(node)
	p.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.Context, func() { cancel(errNodeDown) })()
	if s.lost {
		defer time.AfterFunc(downPatience, func() { cancel(errNodeDown) }).Stop()
	}
	conn, err := dial(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	// A deadline, unlike closing, does not wait to say goodbye.
	return spellConn{conn, s.Context, context.AfterFunc(s.Context, func() { _ = conn.SetDeadline(time.Now()) })}, nil
}

// spellConn is a connection that fails when its spell ends.
type spellConn struct {
	net.Conn
	spell   context.Context
	release func() bool
}

func (c spellConn) Read(p []byte) (int, error) { return c.explain(c.Conn.Read(p)) }

func (c spellConn) Write(p []byte) (int, error) { return c.explain(c.Conn.Write(p)) }

func (c spellConn) explain(n int, err error) (int, error) {
	if err != nil {
		err = cmp.Or(context.Cause(c.spell), err)
	}
	return n, err
}

func (c spellConn) Close() error {
	if secured, ok := c.Conn.(interface{ NetConn() net.Conn }); !c.release() && ok {
		return secured.NetConn().Close()
	}
	return c.Conn.Close()
}

// followNodes has the nodes' stores fail and return with them.
func (e *Engine) followNodes(ctx context.Context) {
	if e.hub == nil {
		return
	}
	e.repeat(ctx, "following the nodes", tickEvery, nil, func() error {
		returned := map[string]bool{}
		for _, p := range e.hub.Peers() {
			if p.Name != mesh.Controller && e.nodes.presence.see(p.Name, e.hub.Alive(p.Name)) {
				returned[string(p.Name)] = true
			}
		}
		for _, s := range e.archive.Fleet.Config().Stores {
			if returned[s.Node] {
				e.archive.Fleet.ForgiveStall(s.Name)
			}
		}
		if len(returned) > 0 {
			_, _, _ = e.archive.Fleet.Probe(ctx, fleet.Patience{}) // watch reports what keeps probes from working
		}
		return nil
	})
}
