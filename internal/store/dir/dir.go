// Package dir keeps a store in a folder of a mounted file system.
//
// Every call opens the root anew and works relative to that descriptor, so the
// marker that it checks is on the disk that it writes to. No symbolic link
// below the root is followed.
package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/store"
)

const (
	fileMode   = 0o640
	folderMode = 0o750
)

// Store implements store.Store.
type Store struct {
	root string
	// linked holds the folders whose entry in their parent is known to be on
	// disk. One that merely exists may have been made by a call that has not
	// synced it yet, or that crashed.
	linked sync.Map
}

// New returns the store at root, without touching it.
func New(root string) *Store { return &Store{root: filepath.Clean(root)} }

// Prepare implements store.Store.
func (s *Store) Prepare(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := makeDurably(s.root); err != nil {
		return fmt.Errorf("create the folder %q: %w; check the path, and that this user may write there", s.root, err)
	}
	return nil
}

func makeDurably(folder string) error {
	parent := filepath.Dir(folder)
	if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) || parent == folder {
		return os.MkdirAll(folder, folderMode)
	}
	if err := makeDurably(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, folderMode); err != nil {
		return err
	}
	opened, err := os.Open(parent)
	if err != nil {
		return err
	}
	defer release(opened)
	return syncFolder(opened)
}

// Delete implements store.Store. Emptied folders stay, as a Put may be using them.
func (s *Store) Delete(ctx context.Context, name string) error {
	at, err := s.start(ctx, name)
	if err != nil {
		return err
	}
	defer at.close()
	base, err := at.descend(name, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = uninterrupted(func() error { return unix.Unlinkat(at.fd(), base, 0) })
	}
	// An earlier attempt may have unlinked the file and failed to sync.
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = syncFolder(at.folder())
	}
	return s.writeError("delete", name, err)
}

// Space implements store.Store. Blocks reserved for root do not count as free.
func (s *Store) Space(ctx context.Context) (store.Space, error) {
	if err := ctx.Err(); err != nil {
		return store.Space{}, err
	}
	var medium unix.Statfs_t
	if err := uninterrupted(func() error { return unix.Statfs(s.root, &medium) }); err != nil {
		return store.Space{}, s.rootError(err)
	}
	unit := blockSize(&medium)
	var root unix.Stat_t
	_ = unix.Stat(s.root, &root) // an unknown device is zero
	return store.Space{
		Total: int64(medium.Blocks) * unit, Free: int64(medium.Bavail) * unit, Files: int64(medium.Files), FreeFiles: int64(medium.Ffree),
		Device: uint64(root.Dev), //nolint:unconvert // narrower on some systems
	}, nil
}
