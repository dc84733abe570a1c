package source

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// widenPipe lets a fast writer go on while a chunk is dealt with. Without it, it is only slower.
func widenPipe(input io.Reader) {
	if f, ok := input.(*os.File); ok {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, 1<<20)
	}
}

// isLocal reports whether only this host writes to a folder's file system.
func isLocal(folder string) bool {
	const zfsMagic = 0x2fc12fc1
	var fs unix.Statfs_t
	if unix.Statfs(folder, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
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
