package dir

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/disk"
)

// errDamagedInode is how ext4 and XFS report corrupt structures.
const errDamagedInode = unix.EUCLEAN

func setDirect(file *os.File, on bool) error { return disk.SetDirect(file.Fd(), on) }

// dropCache is advice, which a file system is free to ignore.
func dropCache(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

func blockSize(medium *unix.Statfs_t) int64 { return int64(medium.Frsize) }
