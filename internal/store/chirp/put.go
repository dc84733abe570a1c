package chirp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"path"
	"slices"

	"github.com/gems-archive/gems/internal/store"
)

const (
	claimsFolder = "claims"
	// From this size a write spends a round trip on putfile, with which the server
	// writes as it receives. With pwrite it would first buffer everything.
	streamFrom = 2 << 20
)

var errNoMarker = errors.New("the marker " + store.MarkerName + " is gone, so the disk is not mounted or was wiped (adopt a blank one with `gemsctl store init`)")

// Put implements store.Store. One round trip writes and syncs a temporary file,
// and another renames it and syncs its folder.
func (s *Store) Put(ctx context.Context, name string, body store.Body) error {
	return s.writeError("write", name, s.call(ctx, name, func(c *conn) error {
		if len(body.Data) == 0 {
			if err := s.askMarker(c, name)(); err != nil {
				return err
			}
			return s.publish(c, name, func() step { return deniedToAll(c.askSync(s.path(name), "wct")) })
		}
		return s.viaTemp(ctx, c, name, func(temp string) error { return s.write(ctx, c, name, temp, body) })
	}))
}

// askMarker keeps data off the empty mount point of a server's disk.
func (s *Store) askMarker(c *conn, name string) step {
	if name == store.MarkerName || name == store.ProbeName {
		return s.askRoot(c)
	}
	stat := c.askStat(s.path(store.MarkerName))
	return func() error {
		err := stat()
		if errors.Is(err, missing) {
			return errNoMarker
		}
		return s.unsorted(err)
	}
}

func (s *Store) askRoot(c *conn) step {
	stat := c.askStat(s.path(""))
	return func() error { return s.unsorted(stat()) }
}

// unsorted keeps a refusal that concerns the whole store from being taken for one of an object.
func (s *Store) unsorted(err error) error {
	if isRefusal(err) {
		return final{s.failure("open", "", err)}
	}
	return err
}

func deniedToAll(read step) step {
	return func() error {
		err := read()
		if errors.Is(err, denied) {
			return errNoWrites
		}
		return err
	}
}

// viaTemp renames what fill has written and synced, or removes it.
func (s *Store) viaTemp(ctx context.Context, c *conn, name string, fill func(temp string) error) error {
	temp := store.TempFolder + rand.Text() + store.TempSuffix
	err := s.inFolders(path.Dir(temp), func(unknown []string) error {
		if len(unknown) > 0 {
			if err := s.askMarker(c, name)(); err != nil {
				return err
			}
			if err := deniedToAll(s.askFolders(c, unknown))(); err != nil {
				return err
			}
		}
		return fill(temp)
	})
	// A caller that gave up during a slow sync must not see the object appear.
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = s.publish(c, name, func() step { return c.ask("rename", s.path(temp), s.path(name)) })
	}
	if err != nil {
		s.discard(ctx, c, temp, err)
	}
	return err
}

// discard is best effort: gc clears what a server that has gone could not.
func (s *Store) discard(ctx context.Context, c *conn, temp string, cause error) {
	unlink := func(c *conn) error { return c.ask("unlink", s.path(temp))() }
	if inStep(cause) && except(unlink(c), missing, denied) == nil {
		return
	}
	c.drain()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
	defer cancel()
	_ = s.pool.use(ctx, unlink)
}

// write fills and syncs a temporary file.
func (s *Store) write(ctx context.Context, c *conn, name, temp string, body store.Body) error {
	size := len(body.Data)
	sendBody := func() error {
		return inChunks(ctx, body.Data, min(cmp.Or(body.Chunk, maxChunk), maxChunk), body.Tick, c.out.Write)
	}
	written := func() error {
		n, err := c.reply().count(size)
		if err == nil && n < size {
			// A write to a file ends early only at a limit.
			return noSpace
		}
		return err
	}
	marked := s.askMarker(c, name)
	if size < streamFrom {
		created := deniedToAll(c.askOpen(s.path(temp), "wcx"))
		c.send("pwrite", c.fd, size, 0)
		if err := sendBody(); err != nil {
			return err
		}
		return all(marked, created, written, c.ask("fsync", c.fd), c.ask("close", c.fd))()
	}
	// Bytes that the server has not agreed to take would be read as requests.
	agreed := deniedToAll(c.ask("putfile", s.path(temp), fileMode, size))
	if err := marked(); err != nil {
		// The server may be waiting for them, so the connection is given up.
		return s.abandon(name, err)
	}
	if err := agreed(); err != nil {
		return err
	}
	if err := sendBody(); err != nil {
		return err
	}
	return all(c.expect(written), c.askSync(s.path(temp), "r"))()
}

// abandon makes an error one after which the connection is not used again.
func (s *Store) abandon(name string, err error) error {
	if inStep(err) {
		return final{s.writeError("write", name, err)}
	}
	return err
}

// publish makes a name's folders, queues the request that creates it, and syncs.
func (s *Store) publish(c *conn, name string, create func() step) error {
	folder := path.Dir(name)
	return s.inFolders(folder, func(unknown []string) error {
		if name == store.MarkerName {
			// A folder takes a block, which a full disk could not give to its first claim.
			unknown = append(unknown, claimsFolder)
		}
		return all(s.askFolders(c, unknown), create(), c.askSync(s.path(folder), "r"))()
	})
}

// inFolders gives work those of a folder and its parents that may not be on disk,
// outermost first and never the root. If a known one has gone, work runs again.
func (s *Store) inFolders(folder string, work func(unknown []string) error) error {
	var chain, unknown []string
	for ; folder != "."; folder = path.Dir(folder) {
		chain = slices.Insert(chain, 0, folder)
		if _, ok := s.linked.Load(folder); !ok {
			unknown = slices.Insert(unknown, 0, folder)
		}
	}
	err := work(unknown)
	// The server denies mkdir in a folder that is missing.
	if len(unknown) < len(chain) && store.IsAny(err, missing, denied) {
		s.linked.Clear()
		err = work(chain)
	}
	if err == nil {
		for _, folder := range chain {
			s.linked.Store(folder, true)
		}
	}
	return err
}

// askFolders syncs even a folder that exists, as its maker may not have yet.
func (s *Store) askFolders(c *conn, folders []string) step {
	var steps []step
	for _, folder := range folders {
		steps = append(steps, c.ask("mkdir", s.path(folder), folderMode).except(exists), c.askSync(s.path(path.Dir(folder)), "r"))
	}
	return all(steps...)
}
