package client

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	folderFlags = unix.O_RDONLY | unix.O_DIRECTORY
	// readFlags never block, even if a FIFO has taken a file's place.
	readFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY
)

// restarting repeats a system call that a signal cut short, as happens on
// network file systems.
func restarting(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func openAt(dir int, name string, flags int, mode uint32) (fd int, err error) {
	err = restarting(func() error {
		fd, err = unix.Openat(dir, name, flags|unix.O_CLOEXEC, mode)
		return err
	})
	return fd, err
}

func lstatAt(dir int, name string, st *unix.Stat_t) error {
	return restarting(func() error { return unix.Fstatat(dir, name, st, unix.AT_SYMLINK_NOFOLLOW) })
}

func statOpen(fd int, st *unix.Stat_t) error {
	return restarting(func() error { return unix.Fstat(fd, st) })
}

func readLinkAt(dir int, name string) (Path, error) {
	var target [MaxPathLength]byte
	n, err := unix.Readlinkat(dir, name, target[:])
	if err != nil {
		return "", err
	}
	return Path(target[:n]), nil
}

// closeQuietly is for descriptors whose closing has nothing to report.
func closeQuietly(fd int) { _ = unix.Close(fd) }

// kindOf returns the empty Kind for FIFOs, sockets and devices.
func kindOf(st *unix.Stat_t) Kind {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return KindFile
	case unix.S_IFLNK:
		return KindLink
	case unix.S_IFDIR:
		return KindFolder
	}
	return ""
}

func permissionsOf(st *unix.Stat_t) uint32 { return uint32(st.Mode & 0o7777) }

// folderCursor opens folders below a root one name at a time and never through a
// link, so nothing outside the root can be reached. It keeps the last one open.
type folderCursor struct {
	root int
	at   Path
	fd   int // open only while at is not the root
	// create, if set, is called for a folder that cannot be opened.
	create func(parent int, name string) error
}

// enter returns the folder at a clean relative path, open until the next call.
func (c *folderCursor) enter(folder Path) (int, error) {
	rest, below := folder.Below(c.at)
	if !below {
		c.close()
		rest = folder
	}
	if rest == "" {
		return c.current(), nil
	}
	for name := range strings.SplitSeq(string(rest), "/") {
		fd, err := openAt(c.current(), name, folderFlags|unix.O_NOFOLLOW, 0)
		if err != nil && c.create != nil {
			if err = c.create(c.current(), name); err == nil {
				fd, err = openAt(c.current(), name, folderFlags|unix.O_NOFOLLOW, 0)
			}
		}
		if err != nil {
			return -1, err
		}
		at := c.at.Join(Path(name))
		c.close()
		c.at, c.fd = at, fd
	}
	return c.fd, nil
}

func (c *folderCursor) current() int {
	if c.at == "" {
		return c.root
	}
	return c.fd
}

func (c *folderCursor) close() {
	if c.at != "" {
		closeQuietly(c.fd)
		c.at = ""
	}
}

// eachBelow calls do for every item, on up to that many goroutines. Each has its
// own cursor and takes runs of neighbours, which tend to share a folder.
func eachBelow[T any](root int, items []T, workers int, do func(*folderCursor, T)) {
	run := min(max(len(items)/(4*workers), 1), 64)
	var taken atomic.Int64
	work := func() {
		cursor := folderCursor{root: root}
		defer cursor.close()
		for {
			start := int(taken.Add(int64(run))) - run
			if start >= len(items) {
				return
			}
			for _, item := range items[start:min(start+run, len(items))] {
				do(&cursor, item)
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(workers, len(items)) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}
