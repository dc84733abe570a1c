// Package sftp keeps a store in a folder of an SSH server.
//
// It speaks SFTP itself, because a long link is only fast if each call sends all
// that it can before it waits, and because every wait has to end with its
// context. It relies on the protocol's promise that requests about one file are
// served in order.
package sftp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os/user"
	"path"
	"strings"
	"sync"
	"unicode"

	"github.com/gems-archive/gems/internal/store"
)

const (
	fileMode   = 0o640
	folderMode = 0o750
)

// Options say where a store is, and how to log in.
type Options struct {
	// User is by default this process's, or under SSHCommand ssh's choice.
	User string
	// Address is host or host:port.
	Address string
	// Root is absolute, or starts with /~/ for the account's home.
	Root string
	// IdentityFile and KnownHosts are by default ssh's own files.
	IdentityFile, KnownHosts string
	// SSHCommand, if set, is run in place of the built-in client.
	SSHCommand string
	// RemoteHash allows hashing through the account's shell.
	RemoteHash bool

	host, port string
}

// Store implements store.Store, store.Hasher and store.Advisor.
type Store struct {
	options Options
	root    string
	pool    pool
	// linked holds the folders whose entry in their parent is known to be on disk.
	linked sync.Map
}

// New returns the store, without touching it.
func New(o Options) (*Store, error) {
	address := url.URL{Host: o.Address}
	o.host, o.port = address.Hostname(), address.Port()
	// ssh may hand these two to a shell, in a ProxyCommand.
	unsafe := func(word string) bool {
		return strings.HasPrefix(word, "-") || strings.ContainsAny(word, " '\"`$;&|<>(){}") || strings.ContainsFunc(word, unicode.IsControl)
	}
	if o.host == "" || unsafe(o.host) || unsafe(o.User) || !path.IsAbs(o.Root) || strings.ContainsFunc(o.Root, unicode.IsControl) {
		return nil, errors.New("the url has an unusable user, host or folder; write it as sftp://user@host/folder")
	}
	s := &Store{root: path.Clean(o.Root)}
	if inHome, ok := strings.CutPrefix(s.root+"/", "/~/"); ok {
		s.root = path.Clean(inHome)
	}
	if o.SSHCommand != "" {
		program, err := newProgram(o)
		if err != nil {
			return nil, err
		}
		s.pool.dial, s.pool.most = program.dial, 1
	} else {
		if o.User == "" {
			me, err := user.Current()
			if err != nil {
				return nil, fmt.Errorf("%w; name the user in the url, as in sftp://user@host/folder", err)
			}
			o.User = me.Username
		}
		s.pool.dial, s.pool.most = o.dial, maxConnections
	}
	s.options, s.pool.credentials = o, o.credentials
	return s, nil
}

// Close ends the connections, each once its calls have. A later call dials again.
func (s *Store) Close() { s.pool.close() }

// RetryLogin lets the next call log in, however lately that was refused.
func (s *Store) RetryLogin() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.pool.denied = nil
}

// path is where a name is on the server.
func (s *Store) path(name string) string { return path.Join(s.root, name) }

// about is pool.with for work on one object.
func (s *Store) about(ctx context.Context, name string, bytes int, work func(lease) error) error {
	if !fs.ValidPath(name) || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%q: %w: not an object name", name, store.ErrRefused)
	}
	return s.pool.with(ctx, bytes, work)
}

// descent lists the folders on the way to one, from the top down to itself.
func descent(folder string) []string {
	if parent := path.Dir(folder); parent != folder {
		return append(descent(parent), folder)
	}
	return nil
}

// Prepare implements store.Store.
func (s *Store) Prepare(ctx context.Context) error {
	return s.pool.with(ctx, 0, func(l lease) error {
		err := l.session.stat(s.root).exists(ctx)
		if !errors.Is(err, statusNoSuchFile) {
			return s.rootError(err)
		}
		var parents []string
		for _, folder := range descent(s.root) {
			if err = l.session.mkdir(folder).ok(ctx); err == nil {
				parents = append(parents, path.Dir(folder))
			}
		}
		if err != nil && l.session.stat(s.root).exists(ctx) != nil {
			return fmt.Errorf("create the folder %s: %w; check the path, and that the account may write there", s.place(""), err)
		}
		folders := l.session.openFolders(parents...)
		defer folders.release()
		return s.rootError(folders.syncFolders(ctx))
	})
}

// Delete implements store.Store. Emptied folders stay, as a Put may be using them.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.about(ctx, name, 0, func(l lease) error {
		root, removal := l.session.stat(s.root), l.session.remove(s.path(name))
		folder := l.session.openFolders(path.Dir(s.path(name)))
		defer folder.release()
		if err := root.exists(ctx); err != nil {
			return s.rootError(err)
		}
		err := removal.ok(ctx)
		// An earlier attempt may have removed the file and failed to sync.
		if err == nil || errors.Is(err, statusNoSuchFile) {
			err = folder.syncFolders(ctx)
		}
		if name == store.ProbeName && errors.Is(l.session.stat(s.path(store.MarkerName)).exists(ctx), statusNoSuchFile) {
			// A folder that was only tried out is left as it was found, if it can be.
			_ = l.session.send(request(packetRmdir).text(s.path(store.TempFolder))).ok(ctx)
		}
		return s.deleteError(ctx, l.session, name, err)
	})
}

// volume is a file system's state.
type volume struct {
	store.Space
	readOnly bool
}

// volume is zero if the server does not tell.
func (s *Store) volume(ctx context.Context, on *session) (volume, error) {
	if !on.extensions[extensionSpace] {
		return volume{}, nil
	}
	return await(ctx, on.send(extended(extensionSpace).text(s.root)), packetAnswer, func(f *fields) (v volume) {
		// Some file systems claim more than an int64 holds.
		times := func(count, unit uint64) int64 { return int64(min(float64(count)*float64(unit), 1<<60)) }
		blockSize, unit := f.uint64(), f.uint64()
		unit = cmp.Or(unit, blockSize)
		blocks, _, available := f.uint64(), f.uint64(), f.uint64()
		inodes, _, availableInodes := f.uint64(), f.uint64(), f.uint64()
		_, flags := f.uint64(), f.uint64()
		v.Total, v.Free = times(blocks, unit), times(min(available, blocks), unit)
		v.Files, v.FreeFiles = times(inodes, 1), times(min(availableInodes, inodes), 1)
		v.readOnly = flags&1 != 0
		return v
	})
}

// Space implements store.Store. What is reserved for root does not count as free.
func (s *Store) Space(ctx context.Context) (space store.Space, err error) {
	err = s.pool.with(ctx, 0, func(l lease) error {
		v, err := s.volume(ctx, l.session)
		space = v.Space
		return s.rootError(err)
	})
	return space, err
}
