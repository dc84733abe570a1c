package chirp

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	loginTimeout = 30 * time.Second
	// Servers drop a client that has been idle for 60 s.
	idleTimeout = 45 * time.Second
	// Each connection is a process on the server, which allows 100 in all.
	maxIdle = 16
)

// pool keeps connections between calls. It never makes a call wait: the caller
// bounds transfers, and a marker check must not queue behind them.
type pool struct {
	address string
	methods []string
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
	dialer := net.Dialer{Timeout: loginTimeout}
	socket, err := dialer.DialContext(ctx, "tcp", p.address)
	if err != nil {
		return orCancelled(ctx, err)
	}
	return p.lend(ctx, newConn(socket.(*net.TCPConn)), func(c *conn) error {
		giveUp := time.AfterFunc(loginTimeout, c.interrupt)
		subject, err := c.login(p.address, p.methods)
		giveUp.Stop()
		if err != nil {
			return err
		}
		p.subject.Store(&subject)
		return call(c)
	})
}

func (c *conn) interrupt() { _ = c.socket.SetDeadline(time.Unix(1, 0)) }

func (p *pool) lend(ctx context.Context, c *conn, call func(*conn) error) error {
	c.answered = false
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
