package api

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/gems-archive/gems/internal/wire"
)

// socketMode admits the service's user and group.
const socketMode = 0o660

// Listen creates the daemon's socket, and closing the listener removes it. The
// caller must hold the state lock, since a socket found there is replaced.
func Listen(socketPath string) (net.Listener, error) {
	if info, err := os.Lstat(socketPath); err == nil {
		if info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%q is in the way of the daemon's socket; move it elsewhere", socketPath)
		}
		if err := os.Remove(socketPath); err != nil {
			return nil, fmt.Errorf("remove the stale socket: %w", err)
		}
	}
	config := net.ListenConfig{Control: restrictBeforeBind}
	bound, err := wire.WithAddress(socketPath, func(address string) (net.Listener, error) {
		return config.Listen(context.Background(), "unix", address)
	})
	if err != nil {
		return nil, fmt.Errorf("create the socket %q: %w", socketPath, err)
	}
	// The address may go through a descriptor that is closed by now.
	bound.(*net.UnixListener).SetUnlinkOnClose(false)
	l := &listener{Listener: bound, close: sync.OnceValue(func() error {
		return errors.Join(os.Remove(socketPath), bound.Close())
	})}
	// The umask may have taken the group's access away.
	if err := os.Chmod(socketPath, socketMode); err != nil {
		return nil, errors.Join(fmt.Errorf("open the socket to the service's group: %w", err), l.Close())
	}
	return l, nil
}

// restrictBeforeBind sets the mode that Linux will create the socket's file with.
func restrictBeforeBind(_, _ string, raw syscall.RawConn) error {
	return control(raw, func(fd int) error { return syscall.Fchmod(fd, socketMode) })
}

// listener closes only once, so that it cannot remove a successor's socket.
type listener struct {
	net.Listener
	close func() error
}

func (l *listener) Close() error { return l.close() }
