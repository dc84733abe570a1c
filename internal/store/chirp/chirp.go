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

	"golang.org/x/sync/semaphore"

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
	// RemoteHash lets the server hash its own copies.
	RemoteHash bool
}

// Store implements store.Store, store.Hasher, store.Copier and store.Advisor.
type Store struct {
	root       string
	remoteHash bool
	pool       pool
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
	s := &Store{root: root, remoteHash: o.RemoteHash, pool: pool{address: address, methods: methods, folder: escape(root), logins: semaphore.NewWeighted(maxLogins)}}
	// Nothing has to last in this folder, so it is made only once a write misses it.
	s.linked.Store(path.Clean(store.TempFolder), true)
	return s, nil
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
		err := all(c.ask("unlink", s.path(name)).except(missing), c.askSync(s.path(path.Dir(name)), "r").except(missing))()
		if err != nil || name != store.ProbeName {
			return err
		}
		// A probe leaves no trace in a folder that is not a store yet.
		if err = c.askStat(s.path(store.MarkerName))(); errors.Is(err, missing) {
			s.linked.Clear()
			err = c.ask("rmdir", s.path(store.TempFolder))()
		}
		return except(err, missing, denied, notEmpty)
	}))
}

// Space implements store.Store. It shows the server's quota, if it has one.
func (s *Store) Space(ctx context.Context) (store.Space, error) {
	disk, err := s.measure(ctx)
	return disk.Space, err
}

// Advice implements store.Advisor.
func (s *Store) Advice(ctx context.Context) ([]string, error) {
	disk, err := s.measure(ctx)
	if err != nil || !store.InMemory(disk.fileSystem) {
		return nil, err
	}
	return []string{"The server keeps this folder in memory, so a restart erases its copies; have it serve a disk."}, nil
}

func (s *Store) measure(ctx context.Context) (disk medium, err error) {
	err = s.pool.use(ctx, func(c *conn) (err error) {
		c.send("statfs", s.path(""))
		disk, err = c.reply().statfs()
		return err
	})
	return disk, s.failure("measure", "", err)
}
