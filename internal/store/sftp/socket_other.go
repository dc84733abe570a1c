//go:build !linux

package sftp

import "net"

// Only Linux can be told to acknowledge at once.
func acknowledge(*net.TCPConn) {}
