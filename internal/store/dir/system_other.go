//go:build !linux

package dir

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const errDamagedInode = unix.EIO

// Outside Linux, all transfers go through the page cache.
func setDirect(*os.File, bool) error { return errors.ErrUnsupported }

func dropCache(*os.File) {}

func blockSize(medium *unix.Statfs_t) int64 { return int64(medium.Bsize) }
