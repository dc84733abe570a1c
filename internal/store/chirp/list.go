package chirp

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/gems-archive/gems/internal/store"
)

const (
	// foldersPerBatch requests fit in a socket's buffer, so sending them cannot
	// wait for a server that waits for us to read.
	foldersPerBatch = 128
	// A listing that never ends is given up at these counts. Ten million blobs are 160 TB.
	maxEntries, maxFolders = 10_000_000, 100_000
)

// List implements store.Store. Links and special files are listed as objects,
// and so is someone else's folder that cannot be opened. A missing root is an
// error, not an empty store.
func (s *Store) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	// A folder is valid if a name in it would be.
	return s.failure("list", folder, s.call(ctx, folder+"name", func(c *conn) error {
		w := walk{Store: s, ctx: ctx, conn: c, visit: visit, folders: []store.Object{{Name: folder}}}
		for next := 0; next < len(w.folders); {
			var steps []step
			for ; next < len(w.folders) && len(steps) < foldersPerBatch; next++ {
				steps = append(steps, w.ask(w.folders[next], next == 0))
			}
			// Its reply also shows that no odd name ended a listing early.
			if err := all(append(steps, c.askStat(s.path("")))...)(); err != nil {
				return err
			}
		}
		return nil
	}))
}

// walk lists folders breadth first, to ask for many at once.
type walk struct {
	*Store
	ctx   context.Context
	conn  *conn
	visit func(store.Object) error
	// folders have names that end in a slash.
	folders []store.Object
	entries int
}

func (w *walk) ask(folder store.Object, top bool) step {
	begin := w.conn.ask("getlongdir", w.path(folder.Name))
	return func() error {
		err := begin()
		switch {
		case err == nil:
			return w.read(folder.Name)
		case errors.Is(err, denied) && !top && store.IsForeign(folder.Name):
			return w.report(store.Object{Name: strings.TrimSuffix(folder.Name, "/"), Modified: folder.Modified})
		}
		return except(err, missing)
	}
}

func (w *walk) read(prefix string) error {
	for {
		base, found, err := w.conn.entry()
		if base == "" {
			return err
		}
		if w.entries++; w.entries > maxEntries || len(w.folders) > maxFolders {
			return final{fmt.Errorf("%q lists over %d files or %d folders; give the store a folder of its own", w.place(""), maxEntries, maxFolders)}
		}
		name := prefix + base
		switch {
		case base == "." || base == "..":
		case found.kind == typeFolder && isUsable(path.Join(w.root, name)):
			w.folders = append(w.folders, found.object(name+"/"))
		default:
			if err := w.report(found.object(name)); err != nil {
				return err
			}
		}
	}
}

func (w *walk) report(object store.Object) error {
	if err := w.visit(object); err != nil {
		return final{err}
	}
	return w.ctx.Err()
}
