package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/store"
)

const namesPerBatch = 1024

// List implements store.Store. Links and special files are listed as objects,
// and so is someone else's folder that cannot be opened. A missing root is an
// error, not an empty store.
func (s *Store) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	// A folder is valid if a name in it would be.
	at, err := s.start(ctx, folder+"name")
	if err != nil {
		return err
	}
	defer at.close()
	if _, err := at.descend(folder, false); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return s.listError(folder, err)
	}
	return s.walk(ctx, at.folder(), folder, visit)
}

func (s *Store) walk(ctx context.Context, folder *os.File, prefix string, visit func(store.Object) error) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		names, err := folder.Readdirnames(namesPerBatch)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return s.listError(prefix, err)
		}
		for _, base := range names {
			if err := s.walkEntry(ctx, folder, prefix, base, visit); err != nil {
				return err
			}
		}
	}
}

func (s *Store) walkEntry(ctx context.Context, folder *os.File, prefix, base string, visit func(store.Object) error) error {
	name := prefix + base
	info, err := statAt(folder, base)
	if err == nil && isFolder(&info) {
		var child *os.File
		if child, err = openAt(folder, base, folderFlags); err == nil {
			defer release(child)
			return s.walk(ctx, child, name+"/", visit)
		}
		info.Size = 0
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil, errors.Is(err, fs.ErrPermission) && store.IsForeign(name):
		return visit(describe(name, &info))
	}
	return s.listError(name, err)
}

func (s *Store) listError(name string, err error) error {
	fix := "check the disk, and that this user may read the folder"
	if store.IsAny(err, unix.ENOTDIR, unix.ELOOP) {
		fix = "a link or file is in the folder's place; move that away"
	}
	return fmt.Errorf("list %q: %w; %s", filepath.Join(s.root, name), err, fix)
}
