package chirp

import (
	"context"
	"crypto"
	"crypto/sha1"
	"fmt"
	"io"

	"github.com/gems-archive/gems/internal/store"
)

// Read implements store.Store. It avoids getfile, which hides a disk's error as a stall.
func (s *Store) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("read %q: negative offset", name)
	}
	err = s.call(ctx, name, func(c *conn) (err error) {
		n, err = c.read(ctx, s.path(name), offset, p, tick)
		return err
	})
	return n, s.readError(name, err)
}

func (c *conn) read(ctx context.Context, path string, offset int64, p []byte, tick store.Tick) (done int, err error) {
	var got int
	askMore := func() step {
		want := min(len(p)-done, maxTransfer)
		c.send("pread", c.fd, want, offset+int64(done))
		return func() (err error) {
			if got, err = c.reply().count(want); err != nil {
				return err
			}
			err = inChunks(ctx, p[done:done+got], maxChunk, tick, func(chunk []byte) (int, error) { return io.ReadFull(c.in, chunk) })
			if err == nil {
				done += got
			}
			return err
		}
	}
	opened := c.askOpen(path, "r")
	err = all(func() (err error) {
		if err = opened(); err == nil && c.file.kind != typeFile {
			err = errNotAFile
		}
		return err
	}, askMore())()
	for err == nil && got > 0 && done < len(p) && offset+int64(done) < c.file.size {
		err = askMore()()
	}
	c.closeFile()
	return done, err
}

// Stat implements store.Store.
func (s *Store) Stat(ctx context.Context, name string) (store.Object, error) {
	var file info
	err := s.call(ctx, name, func(c *conn) (err error) {
		c.send("stat", s.path(name))
		if file, err = c.reply().stat(); err == nil && file.kind != typeFile {
			err = errNotAFile
		}
		return err
	})
	return file.object(name), s.readError(name, err)
}

func (i info) object(name string) store.Object {
	return store.Object{Name: name, Size: i.size, Modified: i.modified}
}

// Algorithm implements store.Hasher. Servers offer nothing stronger.
func (s *Store) Algorithm() crypto.Hash {
	if !s.remoteHash {
		return 0
	}
	return crypto.SHA1
}

// Hash implements store.Hasher.
func (s *Store) Hash(ctx context.Context, name string, tick store.Tick) ([]byte, error) {
	digest := make([]byte, sha1.Size)
	err := s.call(ctx, name, func(c *conn) error {
		if err := announce(ctx, tick, 0); err != nil {
			return err
		}
		c.send("hash", "sha1", s.path(name))
		return c.reply().digest(digest)
	})
	if err != nil {
		return nil, s.readError(name, err)
	}
	return digest, nil
}
