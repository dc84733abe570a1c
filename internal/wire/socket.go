package wire

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
)

const (
	// maxAddress is the longest path that a socket address holds on every Unix.
	maxAddress = 103
	// sendBuffer lets one end run ahead while the other hashes or writes. The
	// kernel caps it at net.core.wmem_max.
	sendBuffer = 4 << 20
)

// WithAddress calls use with an address for the socket at path. A path that is
// too long for one is reached through a descriptor of its folder.
func WithAddress[T any](path string, use func(address string) (T, error)) (T, error) {
	if len(path) <= maxAddress {
		return use(path)
	}
	folder, err := os.OpenFile(filepath.Dir(path), folderFlags, 0)
	if err != nil {
		var none T
		return none, err
	}
	defer func() { _ = folder.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path)))
}

// Widen prepares conn for bulk data. Where the system refuses, it is only slower.
func Widen(conn *net.UnixConn) { _ = conn.SetWriteBuffer(sendBuffer) }
