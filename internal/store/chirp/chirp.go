// Package chirp keeps a store in a folder of a Chirp server, and reads the
// catalogs in which such servers announce themselves.
//
// Every request costs the server a 16 MiB clear, and every wait a round trip, so
// a call sends few requests and sends them together. Replies are not trusted.
package chirp

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/gems-archive/gems/internal/store"
)

const (
	serverPort = "9094"
	fileMode   = 0o640
	folderMode = 0o750
	// A request of 1,024 bytes drops the connection. The longest holds two paths and an address.
	maxPath = 360
	// maxRoot leaves room for the names of blobs and entries.
	maxRoot = 200
)

// Options say where a store is.
type Options struct {
	// Address is host or host:port.
	Address string
	// Root is the store's folder on the server.
	Root string
	// Auth lists the login methods to try, with commas between them: hostname,
	// address and unix. The default is the first two.
	Auth string
}

// Store implements store.Store, store.Hasher and store.Copier.
type Store struct {
	root string
	pool pool
	// linked holds the folders that are known to be on disk.
	linked sync.Map
}

// New returns a store, without contacting it.
func New(o Options) (*Store, error) {
	address, err := withPort(o.Address, serverPort)
	if err != nil {
		return nil, err
	}
	methods, err := parseMethods(o.Auth)
	if err != nil {
		return nil, err
	}
	root := path.Clean("/" + o.Root)
	if !isUsable(root) || len(escape(root)) > maxRoot {
		return nil, fmt.Errorf("a Chirp server cannot keep the folder %q; choose a path of under %d plain characters, with no line break and no name that starts with .__", root, maxRoot)
	}
	return &Store{root: root, pool: pool{address: address, methods: methods}}, nil
}

// isUsable excludes paths that listings garble, or that the server keeps for itself.
func isUsable(absolute string) bool {
	return !strings.ContainsAny(absolute, "\r\n\x00") && !strings.Contains(absolute, "/.__") && len(escape(absolute)) <= maxPath
}

// path is how requests spell a name.
func (s *Store) path(name string) string { return escape(path.Join(s.root, name)) }

// place is how messages spell it.
func (s *Store) place(name string) string {
	return "chirp://" + s.pool.address + path.Join(s.root, name)
}

// call checks an object's name and borrows a connection.
func (s *Store) call(ctx context.Context, name string, call func(*conn) error) error {
	if err := s.checkName(name); err != nil {
		return final{err}
	}
	return s.pool.use(ctx, call)
}

func (s *Store) checkName(name string) error {
	if !fs.ValidPath(name) || name == "." || !isUsable(path.Join(s.root, name)) {
		return fmt.Errorf("%q: %w: not an object name", name, store.ErrRefused)
	}
	return nil
}

// Close drops the idle connections.
func (s *Store) Close() { s.pool.close() }

// Prepare implements store.Store.
func (s *Store) Prepare(ctx context.Context) error {
	return s.failure("create the folder", "", s.pool.use(ctx, func(c *conn) error { return prepare(c, s.root) }))
}

func prepare(c *conn, folder string) error {
	err := c.askStat(escape(folder))()
	if !errors.Is(err, missing) || folder == "/" {
		return err
	}
	parent := path.Dir(folder)
	// The right to reserve a folder comes with no other right on its parent.
	if err := except(prepare(c, parent), denied); err != nil {
		return err
	}
	return all(c.ask("mkdir", escape(folder), folderMode).except(exists), c.askSync(escape(parent), "r").except(denied))()
}

// Delete implements store.Store. Emptied folders stay, as a Put may be using them.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.writeError("delete", name, s.call(ctx, name, func(c *conn) error {
		// An earlier attempt may have unlinked the file and failed to sync.
		return all(c.ask("unlink", s.path(name)).except(missing), c.askSync(s.path(path.Dir(name)), "r").except(missing))()
	}))
}

// Space implements store.Store. A disk with no inode left has no room.
func (s *Store) Space(ctx context.Context) (store.Space, error) {
	var disk medium
	err := s.pool.use(ctx, func(c *conn) (err error) {
		c.send("statfs", s.path(""))
		disk, err = c.reply().statfs()
		return err
	})
	if disk.files > 0 && disk.freeFiles == 0 {
		disk.free = 0
	}
	return store.Space{Total: disk.total, Free: disk.free}, s.failure("measure", "", err)
}
