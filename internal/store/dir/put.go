package dir

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/store"
)

const createFlags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, name string, body store.Body) error {
	at, err := s.start(ctx, name)
	if err != nil {
		return err
	}
	defer at.close()
	if name != store.MarkerName && name != store.ProbeName {
		if _, err := statAt(at.root(), store.MarkerName); err != nil {
			return fmt.Errorf("find the marker %s in %q: %w; mount the disk, or adopt a blank one with `gemsctl store init`",
				store.MarkerName, s.root, err)
		}
	}
	return s.writeError("write", name, put(ctx, at, name, body))
}

func put(ctx context.Context, at *cursor, name string, body store.Body) error {
	if name == store.MarkerName {
		// A folder takes a block, which a full disk could not give to its first claim.
		claims, err := at.openFolder(at.root(), path.Clean(store.ClaimsFolder), true)
		if err != nil {
			return err
		}
		release(claims)
	}
	base, err := at.descend(name, true)
	if err != nil {
		return err
	}
	if len(body.Data) == 0 {
		err = create(ctx, at.folder(), base, body)
	}
	if len(body.Data) > 0 || errors.Is(err, fs.ErrExist) {
		err = replace(ctx, at, base, body)
	}
	if err != nil {
		return err
	}
	return at.sync()
}

// replace writes a temporary file and renames it into the current folder.
func replace(ctx context.Context, at *cursor, base string, body store.Body) error {
	temps, err := at.openFolder(at.root(), path.Clean(store.TempFolder), true)
	if err != nil {
		return err
	}
	defer release(temps)
	temp := rand.Text() + store.TempSuffix
	if err := create(ctx, temps, temp, body); err != nil {
		return err
	}
	err = uninterrupted(func() error {
		// A caller that gave up during a slow sync must not see the object appear.
		if err := ctx.Err(); err != nil {
			return stopped{err}
		}
		return unix.Renameat(int(temps.Fd()), temp, at.fd(), base)
	})
	if err != nil {
		discard(temps, temp)
	}
	return err
}

// create writes and syncs a new file, or leaves none.
func create(ctx context.Context, folder *os.File, name string, body store.Body) error {
	file, err := openAt(folder, name, createFlags)
	if err != nil {
		return err
	}
	chunk := min(cmp.Or(body.Chunk, maxChunk), maxChunk)
	_, err = transfer{file: file, move: file.WriteAt, chunk: chunk, tick: body.Tick}.run(ctx, body.Data, 0)
	if err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		discard(folder, name)
	}
	return err
}

// discard is best effort: gc clears what a failing disk would not let go.
func discard(folder *os.File, name string) { _ = unix.Unlinkat(int(folder.Fd()), name, 0) }
