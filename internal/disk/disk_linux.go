package disk

import "golang.org/x/sys/unix"

// IsLocal reports whether a file system is known to be this host's own, unlike FUSE and
// network file systems.
func IsLocal(fs *unix.Statfs_t) bool {
	const zfsMagic = 0x2fc12fc1
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}

// SetDirect makes reads and writes of fd bypass the page cache, or use it again.
func SetDirect(fd uintptr, on bool) error {
	flags := 0
	if on {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(fd, unix.F_SETFL, flags)
	return err
}
