package node

import (
	"cmp"
	"context"
	"net"

	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
)

// bandwidth is the owner's cap on all that the node receives, and on all that it sends.
// The zero value caps nothing.
type bandwidth struct{ in, out *transfer.Throttle }

func newBandwidth(bytesPerSecond int64) bandwidth {
	if bytesPerSecond == 0 {
		return bandwidth{}
	}
	b := bandwidth{transfer.NewThrottle(), transfer.NewThrottle()}
	b.in.Set(bytesPerSecond)
	b.out.Set(bytesPerSecond)
	return b
}

func (b bandwidth) conn(conn net.Conn) net.Conn {
	if b.in == nil {
		return conn
	}
	life, end := context.WithCancel(context.Background())
	return &cappedConn{Conn: conn, bandwidth: b, life: life, end: end}
}

type cappedConn struct {
	net.Conn
	bandwidth
	life context.Context
	end  context.CancelFunc
}

// Read pays afterwards, so that idle connections cost nothing.
func (c *cappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), c.in.Chunk())])
	if c.in.Wait(c.life, n) != nil {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *cappedConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := min(len(p)-written, c.out.Chunk())
		if c.out.Wait(c.life, n) != nil {
			return written, net.ErrClosed
		}
		n, err = c.Conn.Write(p[written : written+n])
		written += n
	}
	return written, err
}

func (c *cappedConn) Close() error {
	c.end()
	return c.Conn.Close()
}

func (b bandwidth) listener(l net.Listener) net.Listener { return cappedListener{l, b} }

type cappedListener struct {
	net.Listener
	bandwidth
}

func (l cappedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.conn(conn), nil
}

// store caps a store on the network, whose connections are its backend's own.
func (b bandwidth) store(s store.Store) store.Store {
	if b.in == nil {
		return s
	}
	return cappedStore{s, b}
}

type cappedStore struct {
	store.Store
	bandwidth
}

func (s cappedStore) Put(ctx context.Context, name string, body store.Body) error {
	body.Tick, body.Chunk = paced(ctx, s.out, body.Tick), min(cmp.Or(body.Chunk, s.out.Chunk()), s.out.Chunk())
	return s.Store.Put(ctx, name, body)
}

func (s cappedStore) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (int, error) {
	return s.Store.Read(ctx, name, offset, p, paced(ctx, s.in, tick))
}

func (s cappedStore) Close() {
	if closer, ok := s.Store.(interface{ Close() }); ok {
		closer.Close()
	}
}

// paced waits in short steps and ticks after each, so that waiting is not taken for a stall.
func paced(ctx context.Context, limit *transfer.Throttle, tick store.Tick) store.Tick {
	return func(bytes int) error {
		for {
			step := min(bytes, limit.Chunk())
			if err := limit.Wait(ctx, step); err != nil {
				return err
			}
			if err := tick(step); err != nil || step == bytes {
				return err
			}
			bytes -= step
		}
	}
}
