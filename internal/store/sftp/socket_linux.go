package sftp

import (
	"net"

	"golang.org/x/sys/unix"
)

// acknowledge is only for speed, so it may fail.
func acknowledge(socket *net.TCPConn) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
}
