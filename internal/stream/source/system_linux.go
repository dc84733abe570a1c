package source

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/disk"
)

// widenPipe lets a fast writer go on while a chunk is dealt with. Without it, it is only slower.
func widenPipe(input io.Reader) {
	if f, ok := input.(*os.File); ok {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, 1<<20)
	}
}

// isLocal reports whether only this host writes to a folder's file system.
func isLocal(folder string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(folder, &fs) == nil && disk.IsLocal(&fs)
}

// hasWriter reports whether a local file is known to be open for writing, which is when a lease
// is refused. Only its owner and root may ask.
func hasWriter(f *os.File) bool {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return errors.Is(err, unix.EAGAIN)
}
