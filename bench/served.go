//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"

	"github.com/gems-archive/gems/internal/chirptest"
	"github.com/gems-archive/gems/internal/sshtest"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/chirp"
	"github.com/gems-archive/gems/internal/store/sftp"
)

const (
	rowSFTP  = "sftp"
	rowChirp = "chirp"
	// accessList is in every folder of a Chirp server.
	accessList = ".__acl"
)

// servedScenarios are sized so that a row takes minutes, even for the peers that
// spend several round trips on every file.
var servedScenarios = []scenario{
	{name: "small-sftp", protocol: rowSFTP, shape: small(5_000)},
	{name: "large-sftp", protocol: rowSFTP, shape: shape{files: 4, size: 128 * mib}},
	{name: "small-sftp-50ms", protocol: rowSFTP, shape: small(2_000), roundTrip: slowRoundTrip},
	{name: "large-sftp-50ms", protocol: rowSFTP, shape: shape{files: 4, size: 64 * mib}, roundTrip: slowRoundTrip},
	{name: "small-chirp", protocol: rowChirp, shape: small(2_000)},
	{name: "large-chirp", protocol: rowChirp, shape: shape{files: 4, size: 128 * mib}},
	{name: "small-chirp-50ms", protocol: rowChirp, shape: small(1_000), roundTrip: slowRoundTrip},
	{name: "large-chirp-50ms", protocol: rowChirp, shape: shape{files: 4, size: 64 * mib}, roundTrip: slowRoundTrip},
}

// fileServer is an sshd or a chirp_server on loopback, perhaps behind a slow link.
type fileServer struct {
	// One of the two is set.
	ssh   *sshtest.Server
	chirp *chirptest.Server
	link  *slowLink
	// address is what every tool connects to, and root the folder on disk.
	address, root string
	backends      []backend
}

type backend interface {
	store.Store
	Close()
}

func startFileServer(s scenario, dir string) (_ *fileServer, err error) {
	// Under root, a Chirp server runs as another user.
	if err := cmp.Or(os.MkdirAll(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)); err != nil {
		return nil, err
	}
	f := &fileServer{root: dir}
	if s.protocol == rowChirp {
		if f.chirp, err = chirptest.Start(dir, chirptest.Options{}); err != nil {
			return nil, err
		}
		f.address, f.root = f.chirp.Address, f.chirp.Root
	} else {
		// rclone logs in once for every transfer, all at once.
		if f.ssh, err = sshtest.Start(dir, sshtest.Options{Config: []string{"MaxStartups 200"}}); err != nil {
			return nil, err
		}
		f.address = f.ssh.Address
	}
	if s.roundTrip > 0 {
		if f.link, err = newSlowLink(f.address, s.roundTrip); err == nil {
			f.address = f.link.Addr().String()
		}
	}
	if err == nil && f.ssh != nil {
		err = f.ssh.Trust(f.address)
	}
	if err != nil {
		f.stop()
	}
	return f, err
}

func (f *fileServer) stop() {
	for _, b := range f.backends {
		b.Close()
	}
	if f.link != nil {
		_ = f.link.Close() // Nothing is in flight.
	}
	if f.ssh != nil {
		f.ssh.Kill()
	} else {
		f.chirp.Kill()
	}
}

// served is a place on a file server. The harness looks at the server's disk.
// The floor reads and writes through gems's backend, whose connections stay open.
type served struct {
	directory
	server *fileServer
	// folder is its path in the protocol.
	folder   string
	backend  backend
	unopened error
}

func (f *fileServer) place(name string) served {
	s := served{directory: directory(filepath.Join(f.root, name)), server: f, folder: "/" + name}
	if f.ssh != nil {
		s.folder = string(s.directory)
		s.backend, s.unopened = sftp.New(sftp.Options{
			User: f.ssh.User, Address: f.address, Root: s.folder, IdentityFile: f.ssh.IdentityFile, KnownHosts: f.ssh.KnownHosts,
		})
	} else {
		s.backend, s.unopened = chirp.New(chirp.Options{Address: f.address, Root: s.folder, Auth: "address"})
	}
	if s.unopened == nil {
		f.backends = append(f.backends, s.backend)
	}
	return s
}

// settings are the place's part of gems's configuration.
func (s served) settings() object {
	if ssh := s.server.ssh; ssh != nil {
		return object{
			"url": "sftp://" + ssh.User + "@" + s.server.address + s.folder, "remote_hash": true,
			"identity_file": ssh.IdentityFile, "known_hosts": ssh.KnownHosts,
		}
	}
	return object{"url": "chirp://" + s.server.address + s.folder, "auth": "address", "remote_hash": true}
}

func (s served) empty(ctx context.Context) error {
	if err := cmp.Or(s.unopened, os.RemoveAll(string(s.directory))); err != nil {
		return err
	}
	return s.backend.Prepare(ctx)
}

func isBookkeeping(name string) bool {
	return path.Base(name) == accessList || name == store.MarkerName
}

func (s served) list(ctx context.Context, folder string) (map[string]int64, error) {
	sizes, err := s.directory.list(ctx, folder)
	maps.DeleteFunc(sizes, func(name string, _ int64) bool { return isBookkeeping(name) })
	return sizes, err
}

func (s served) remove(_ context.Context, folder string) error {
	entries, err := os.ReadDir(s.path(folder))
	for _, entry := range entries {
		if name := folder + entry.Name(); !isBookkeeping(name) {
			err = errors.Join(err, os.RemoveAll(s.path(name)))
		}
	}
	return err
}

func (s served) read(ctx context.Context, name string, p []byte) error {
	n, err := s.backend.Read(ctx, name, 0, p, store.NoTick)
	return cmp.Or(err, expect("the number of bytes read", n, len(p)))
}

func (s served) write(ctx context.Context, name string, p []byte) error {
	return s.backend.Put(ctx, name, store.Body{Data: p, Tick: store.NoTick})
}
