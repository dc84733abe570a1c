package chirp

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/gems-archive/gems/internal/store"
)

const growthEvery = 500 * time.Millisecond

// CanCopyFrom implements store.Copier. To a server elsewhere, a loopback address
// would mean itself. Servers do not unescape the path that they push to.
func (s *Store) CanCopyFrom(source store.Store) bool {
	from, ok := source.(*Store)
	return ok && escape(s.root) == s.root && (from.isLoopback() || !s.isLoopback())
}

func (s *Store) isLoopback() bool {
	host, _, _ := net.SplitHostPort(s.pool.address)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

// CopyFrom implements store.Copier. The source logs in here as itself. Whatever
// goes wrong on its side is store.ErrRefused, as either server may be the cause.
func (s *Store) CopyFrom(ctx context.Context, source store.Store, object store.Copy) error {
	from, ok := source.(*Store)
	if !ok || !s.CanCopyFrom(source) {
		return fmt.Errorf("copy %q: %w: there is no direct route", object.Name, store.ErrRefused)
	}
	return s.writeError("write", object.Name, s.call(ctx, object.Name, func(c *conn) error {
		return s.viaTemp(ctx, c, object.Name, func(temp string) error {
			if err := all(s.askMarker(c, object.Name), c.askStat(s.path(store.TempFolder)))(); err != nil {
				return err
			}
			if err := s.pull(ctx, c, from, object, temp); err != nil {
				return err
			}
			if err := object.Check(ctx, temp); err != nil {
				return final{err}
			}
			return c.askSync(s.path(temp), "r")()
		})
	}))
}

// pull has the source push an object to temp. It ticks for all of it first, and
// then whenever the file has grown.
func (s *Store) pull(ctx context.Context, c *conn, from *Store, object store.Copy, temp string) error {
	for left := object.Size; left > 0; left -= maxChunk {
		if err := announce(ctx, object.Tick, int(min(left, maxChunk))); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pushed := make(chan error, 1)
	go func() { pushed <- from.push(ctx, object, s.pool.address, s.path(temp)) }()
	ticker := time.NewTicker(growthEvery)
	defer ticker.Stop()
	for size := int64(0); ; {
		select {
		case err := <-pushed:
			if err != nil {
				return final{fmt.Errorf("copy %q straight to %s: %w: %v; for direct copies, give the source's host the rights rwl there",
					from.place(object.Name), s.pool.address, store.ErrRefused, err)}
			}
			return nil
		case <-ticker.C:
			c.send("stat", s.path(temp))
			file, err := c.reply().stat()
			if file.size > size && size < object.Size {
				size, err = file.size, announce(ctx, object.Tick, 0)
			}
			if err != nil && !isRefusal(err) {
				return err
			}
		}
	}
}

func (s *Store) push(ctx context.Context, object store.Copy, address, path string) error {
	return s.call(ctx, object.Name, func(c *conn) error {
		c.send("thirdput", s.path(object.Name), address, path)
		// Check finds out whether the bytes are the right ones, and whose fault it is.
		return c.reply().status()
	})
}
