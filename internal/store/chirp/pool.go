package chirp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	loginTimeout = 30 * time.Second
	// Servers drop a client that has been idle for 60 s.
	idleTimeout = 45 * time.Second
	// Each connection is a process on the server, which allows 100 in all.
	maxIdle = 16
	// More connections at once overflow the server's queue, and wait a second to be retried.
	maxLogins = 5
)

// pool keeps connections between calls. It never makes a call wait: the caller
// bounds transfers, and a marker check must not queue behind them.
type pool struct {
	address string
	methods []string
	// folder is one that we may list, as requests spell it.
	folder string
	logins *semaphore.Weighted
	// subject is who the server last took us for.
	subject atomic.Pointer[string]

	mu   sync.Mutex
	idle []*conn
}

// use lends a connection to one call. If a kept connection turns out to have
// died while idle, the call is made again on a new one.
func (p *pool) use(ctx context.Context, call func(*conn) error) error {
	if err := ctx.Err(); err != nil {
		return final{err}
	}
	if c := p.take(); c != nil {
		err := p.lend(ctx, c, call)
		if _, broke := errors.AsType[*net.OpError](err); c.answered || !broke && !errors.Is(err, errHungUp) {
			return err
		}
		p.close()
	}
	c, err := p.dial(ctx)
	if err != nil {
		return orCancelled(ctx, err)
	}
	return p.lend(ctx, c, call)
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if err := p.logins.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.logins.Release(1)
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := newConn(socket.(*net.TCPConn))
	stop := context.AfterFunc(ctx, c.interrupt)
	subject, err := c.login(p.address, p.methods)
	if err == nil {
		err = c.learnDescriptors(p.folder)
	}
	if !stop() || err != nil {
		_ = socket.Close()
		return nil, cmp.Or(err, ctx.Err())
	}
	p.subject.Store(&subject)
	return c, nil
}

func (c *conn) interrupt() { _ = c.socket.SetDeadline(time.Unix(1, 0)) }

func (p *pool) lend(ctx context.Context, c *conn, call func(*conn) error) error {
	c.answered, c.unread = false, nil
	stop := context.AfterFunc(ctx, c.interrupt)
	err := call(c)
	reusable := stop() && (err == nil || inStep(err)) && c.in.Buffered() == 0 && c.out.Flush() == nil
	if !reusable || !p.keep(c) {
		_ = c.socket.Close()
	}
	return orCancelled(ctx, err)
}

func orCancelled(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return final{ctx.Err()}
	}
	return err
}

func (p *pool) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) > idleTimeout {
		_ = p.idle[0].socket.Close()
		p.idle = p.idle[1:]
	}
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *pool) keep(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) >= maxIdle {
		return false
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	return true
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		_ = c.socket.Close()
	}
	p.idle = nil
}
