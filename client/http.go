package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/gems-archive/gems/internal/wire"
)

// ErrNoDaemon means that nothing listens on the socket.
var ErrNoDaemon = errors.New("gemsd is not running")

var errRemoteClosed = errors.New("the connection to gemsd was closed by this program")

// Remote is the Service of a running gemsd. Each call has its own connection, so
// calls may overlap. A cancelled call waits briefly for the daemon to stop the
// work, and returns whatever report it gave.
type Remote struct {
	host string
	dial func(context.Context) (wire.Conn, error)
	// bearer gives the token, if one is needed. As a function, it is never printed with the rest.
	bearer func() string
	open   context.Context
	close  context.CancelFunc
	// spare hands over the one connection that is made ahead, while dialing is set.
	spare   chan wire.Conn
	dialing atomic.Bool
}

var _ Service = (*Remote)(nil)

// Dial checks that a daemon listens at socketPath. If none does, the error
// matches ErrNoDaemon.
func Dial(ctx context.Context, socketPath string) (*Remote, error) {
	conn, err := dialSocket(ctx, socketPath)
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	return newRemote("gemsd", func(ctx context.Context) (wire.Conn, error) { return dialSocket(ctx, socketPath) }), nil
}

func newRemote(host string, dial func(context.Context) (wire.Conn, error)) *Remote {
	r := &Remote{host: host, dial: dial, spare: make(chan wire.Conn)}
	r.open, r.close = context.WithCancel(context.Background())
	return r
}

// Close cancels the calls in flight and refuses new ones.
func (r *Remote) Close() error {
	r.close()
	return nil
}

func dialSocket(ctx context.Context, path string) (wire.Conn, error) {
	conn, err := wire.WithAddress(path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
	switch {
	case err == nil:
		wire.Widen(conn.(*net.UnixConn))
		return conn.(*net.UnixConn), nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w: nothing listens at %q", ErrNoDaemon, path)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("reach gemsd at %q: %w; join the service's group and log in again, or run as its user", path, fs.ErrPermission)
	}
	return nil, fmt.Errorf("reach gemsd at %q: %w", path, err)
}
