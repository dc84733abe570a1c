package sftp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/sleep"
)

const (
	// One TCP connection carries some megabytes in a round trip, and one sshd uses one core.
	maxConnections = 3
	// crowd is the number of calls on a connection at which a transfer dials another.
	crowd    = 4
	idleTime = 5 * time.Minute
	// grace is how long the server has to show that it lives, after a call was given up.
	grace = 2 * time.Second
)

// loginBackoff makes four denials in the first ten minutes, where fail2ban bans at five.
var loginBackoff = sleep.Backoff{First: time.Minute, Longest: 15 * time.Minute}

// dialer logs in, until ctx ends.
type dialer func(ctx context.Context) (login, error)

// denial is a refused login or host key, which trying again will not cure.
type denial struct{ error }

// pool keeps the connections to one server. It dials one at a time.
type pool struct {
	dial dialer
	most int
	// credentials changes when something here does that could cure a denial.
	credentials func() string

	mu          sync.Mutex
	connections []*connection
	// failed is when a dial last did, and denied is set if that was a denial.
	failed     time.Time
	denied     error
	deniedWith string
	denials    int
}

// lease is a call's share of a connection.
type lease struct {
	*connection
	// session takes the call's small requests, and is the first of its lanes.
	session *session
	lanes   []*session
}

// with runs work on a connection, with enough sessions to move this many bytes.
func (p *pool) with(ctx context.Context, bytes int, work func(lease) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	bulk := bytes > maxPacket
	c, err := p.join(bulk)
	if err != nil {
		return err
	}
	healthy := false
	defer func() { p.leave(c, healthy) }()
	select {
	case <-c.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.err != nil {
		return c.err
	}
	count := 1
	if c.login.distant() {
		count += bytes / channelWindow
	}
	channels, err := c.take(ctx, count, bulk)
	if err != nil {
		return err
	}
	defer c.giveBack(channels)
	l := lease{connection: c, session: channels[0].session}
	for _, ch := range channels {
		l.lanes = append(l.lanes, ch.session)
	}
	err = work(l)
	healthy = err == nil || ctx.Err() == nil || l.drain()
	return err
}

// drain waits a moment for the answers to all that was asked, and reports whether they came.
func (l lease) drain() bool {
	ctx, cancel := context.WithTimeout(l.life, grace)
	defer cancel()
	var last []*reply
	for _, lane := range l.lanes {
		last = append(last, lane.stat("/"))
	}
	return !slices.ContainsFunc(last, func(r *reply) bool {
		err := r.exists(ctx)
		return err != nil && !isStatus(err)
	})
}

// join picks the least busy connection, or the one that is being dialled.
func (p *pool) join(bulk bool) (*connection, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var best, dialling *connection
	for _, c := range slices.Clone(p.connections) {
		switch {
		case !isClosed(c.ready):
			dialling = c
		case c.broken():
			p.retire(c)
		case best == nil || bulk && c.users < best.users:
			best = c
		}
	}
	switch {
	case best == nil && dialling != nil:
		best = dialling
	case best == nil:
		if p.denied != nil && time.Since(p.failed) < loginBackoff.After(p.denials) && p.credentials() == p.deniedWith {
			return nil, p.denied
		}
		best = p.add()
	case bulk && dialling == nil && best.users >= crowd && len(p.connections) < p.most && time.Since(p.failed) > loginBackoff.Longest:
		p.add()
	}
	best.users++
	return best, nil
}

func (p *pool) add() *connection {
	c := &connection{ready: make(chan struct{}), window: newWindow(), shells: newShells(), width: maxChannels}
	c.life, c.close = context.WithCancel(context.Background())
	c.idle = time.AfterFunc(idleTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if c.users == 0 {
			p.retire(c)
		}
	})
	p.connections = append(p.connections, c)
	dial := p.dial
	go func() {
		credentials := p.credentials()
		c.err = c.establish(dial)
		p.mu.Lock()
		defer p.mu.Unlock()
		defer close(c.ready)
		if c.err == nil {
			p.denied, p.denials = nil, 0
			return
		}
		p.failed, p.denied = time.Now(), nil
		if _, denied := errors.AsType[denial](c.err); denied {
			c.err = fmt.Errorf("%w (gemsd waits up to %.0f minutes between tries, and `gemsctl audit` tries at once)", c.err, loginBackoff.Longest.Minutes())
			p.denied, p.deniedWith, p.denials = c.err, credentials, p.denials+1
		}
		p.retire(c)
	}()
	return c
}

func (p *pool) leave(c *connection, healthy bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users--
	if c.retired || !healthy {
		p.retire(c)
	} else {
		c.idle.Reset(idleTime)
	}
}

// retire gives a connection no more calls, and closes it after its last.
func (p *pool) retire(c *connection) {
	c.retired = true
	c.idle.Stop()
	p.connections = slices.DeleteFunc(p.connections, func(other *connection) bool { return other == c })
	if c.users == 0 {
		c.close()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.connections) > 0 {
		p.retire(p.connections[0])
	}
}
