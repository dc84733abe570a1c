package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/store"
)

const folderFlags = unix.O_RDONLY | unix.O_DIRECTORY

// cursor is a chain of open folders from the root down. Each is named by its
// path within the store.
type cursor struct {
	chain  []*os.File
	linked *sync.Map
}

// start checks an object's name and opens the root.
func (s *Store) start(ctx context.Context, name string) (*cursor, error) {
	if !fs.ValidPath(name) {
		return nil, fmt.Errorf("%q: %w: not an object name", name, store.ErrRefused)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var fd int
	err := uninterrupted(func() (err error) {
		fd, err = unix.Open(s.root, folderFlags|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, s.rootError(err)
	}
	return &cursor{chain: []*os.File{os.NewFile(uintptr(fd), ".")}, linked: &s.linked}, nil
}

func (c *cursor) root() *os.File   { return c.chain[0] }
func (c *cursor) folder() *os.File { return c.chain[len(c.chain)-1] }
func (c *cursor) fd() int          { return int(c.folder().Fd()) }

func (c *cursor) close() {
	for _, folder := range c.chain {
		release(folder)
	}
}

// descend opens the folders of name, and returns its last element.
func (c *cursor) descend(name string, create bool) (string, error) {
	for {
		element, rest, isFolder := strings.Cut(name, "/")
		if !isFolder {
			return name, nil
		}
		next, err := c.openFolder(c.folder(), element, create)
		if err != nil {
			return "", err
		}
		c.chain, name = append(c.chain, next), rest
	}
}

func (c *cursor) openFolder(parent *os.File, name string, create bool) (*os.File, error) {
	folder, err := openAt(parent, name, folderFlags)
	if !create || !errors.Is(err, fs.ErrNotExist) {
		return folder, err
	}
	c.linked.Delete(path.Join(parent.Name(), name))
	err = uninterrupted(func() error { return unix.Mkdirat(int(parent.Fd()), name, folderMode) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return openAt(parent, name, folderFlags)
}

// sync makes the current folder's entries durable, and the way to it.
func (c *cursor) sync() error {
	if err := syncFolder(c.folder()); err != nil {
		return err
	}
	for parent, folder := range c.chain[1:] {
		if _, known := c.linked.Load(folder.Name()); known {
			continue
		}
		if err := syncFolder(c.chain[parent]); err != nil {
			return err
		}
		c.linked.Store(folder.Name(), nil)
	}
	return nil
}

func syncFolder(folder *os.File) error {
	err := folder.Sync()
	// Some network file systems have no such call, and commit names at once.
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func openAt(parent *os.File, name string, flags int) (*os.File, error) {
	var fd int
	err := uninterrupted(func() (err error) {
		fd, err = unix.Openat(int(parent.Fd()), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, fileMode)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path.Join(parent.Name(), name)), nil
}

func statAt(parent *os.File, name string) (info unix.Stat_t, err error) {
	err = uninterrupted(func() error { return unix.Fstatat(int(parent.Fd()), name, &info, unix.AT_SYMLINK_NOFOLLOW) })
	return info, err
}

func isFile(info *unix.Stat_t) bool   { return info.Mode&unix.S_IFMT == unix.S_IFREG }
func isFolder(info *unix.Stat_t) bool { return info.Mode&unix.S_IFMT == unix.S_IFDIR }

// uninterrupted repeats a call that a signal cut short, as FUSE and CIFS allow.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// release closes a descriptor that has no unsaved writes.
func release(file *os.File) { _ = file.Close() }
