package client

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/disk"
)

// setDirectIO turns the page cache off or on for fd, and reports whether it could.
func setDirectIO(fd int, on bool) bool { return disk.SetDirect(uintptr(fd), on) == nil }

// mostlyUncached reports whether a range is known to need reading from the disk.
func mostlyUncached(fd int, offset, length int64) bool {
	var stat unix.Cachestat_t
	err := unix.Cachestat(uint(fd), &unix.CachestatRange{Off: uint64(offset), Len: uint64(length)}, &stat, 0)
	return err == nil && int64(stat.Cache)*int64(unix.Getpagesize()) < length/2
}

func adviseSequential(fd int) { _ = unix.Fadvise(fd, 0, 0, unix.FADV_SEQUENTIAL) }

// adviseNeeded starts reading the head of a file, and does not wait.
func adviseNeeded(fd int, length int64) { _ = unix.Fadvise(fd, 0, length, unix.FADV_WILLNEED) }

// preallocate lets direct writes run side by side. Without it they are only slower.
func preallocate(fd int, size int64) { _ = unix.Fallocate(fd, 0, 0, size) }

// syncsInBulk reports whether syncFileSystem is as good as syncing each file of
// fd's file system. FUSE and network file systems do not all pass it on.
func syncsInBulk(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && disk.IsLocal(&fs)
}

func syncFileSystem(fd int) error { return unix.Syncfs(fd) }

// renameExclusive fails with EEXIST if the new name is taken.
func renameExclusive(dir int, from, to string) error {
	err := unix.Renameat2(dir, from, dir, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		return renameByLink(dir, from, to)
	}
	return err
}
