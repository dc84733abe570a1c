package dir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/store"
)

var errNotAFile = errors.New("it is not a regular file")

// stopped carries an error of the caller's own, which says nothing of the disk.
type stopped struct{ error }

func (s *Store) rootError(err error) error {
	return fmt.Errorf("open the folder %q: %w; check that its disk is mounted and that this user may read it", s.root, err)
}

func (s *Store) readError(name string, err error) error {
	if stop, ok := errors.AsType[stopped](err); ok {
		return stop.error
	}
	place := filepath.Join(s.root, name)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%q: %w", place, store.ErrNotFound)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%q %w: %w; let this user read it", place, store.ErrUnreadable, err)
	case store.IsAny(err, errNotAFile, unix.ELOOP, unix.ENOTDIR, unix.ENXIO):
		return fmt.Errorf("%q %w: a link, folder or special file is in its way; move that away", place, store.ErrUnreadable)
	case store.IsAny(err, unix.EIO, unix.EBADMSG, errDamagedInode):
		return fmt.Errorf("%q %w: %w; check the disk", place, store.ErrUnreadable, err)
	}
	return fmt.Errorf("read %q: %w; check the disk and its mount", place, err)
}

func (s *Store) writeError(action, name string, err error) error {
	if stop, ok := errors.AsType[stopped](err); ok {
		return stop.error
	}
	if err == nil {
		return nil
	}
	noRoom := func(fix string) error {
		return fmt.Errorf("%s %q: %q %w: %w; %s", action, name, s.root, store.ErrNoRoom, err, fix)
	}
	place := filepath.Join(s.root, name)
	switch {
	case store.IsAny(err, unix.ENOSPC, unix.EDQUOT, unix.EFBIG):
		return noRoom("free some space, raise the quota or add a store")
	case errors.Is(err, unix.EROFS):
		return noRoom("check the disk and mount it for writing")
	case errors.Is(err, fs.ErrPermission) && s.deniesAllWrites():
		return noRoom("let this user write there")
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s %q: %w: %w; let this user write to its folder", action, place, store.ErrRefused, err)
	case store.IsAny(err, unix.EISDIR, unix.ENOTDIR, unix.ELOOP, unix.ENOTEMPTY, unix.EEXIST):
		return fmt.Errorf("%s %q: %w: a folder, link or file is in its way; move that away", action, place, store.ErrRefused)
	}
	return fmt.Errorf("%s %q: %w; check the disk and its mount", action, place, err)
}

// deniesAllWrites looks at the two folders that writes pass through.
func (s *Store) deniesAllWrites() bool {
	return slices.ContainsFunc([]string{s.root, filepath.Join(s.root, store.TempFolder)}, func(folder string) bool {
		return errors.Is(unix.Faccessat(unix.AT_FDCWD, folder, unix.W_OK|unix.X_OK, unix.AT_EACCESS), fs.ErrPermission)
	})
}
