package dir

import (
	"os"

	"golang.org/x/sys/unix"
)

// errDamagedInode is how ext4 and XFS report corrupt structures.
const errDamagedInode = unix.EUCLEAN

func setDirect(file *os.File, on bool) error {
	flags := 0
	if on {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, flags)
	return err
}

// dropCache is advice, which a file system is free to ignore.
func dropCache(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

func blockSize(medium *unix.Statfs_t) int64 { return int64(medium.Frsize) }
