package fleet

import (
	"cmp"
	"net/netip"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

// MemberConfig is the store that a pool has on the server at an address.
func MemberConfig(pool config.Pool, address netip.AddrPort) config.Store {
	c := pool.Member
	c.Name, c.URL = metadb.MemberName(pool.Name, address), "chirp://"+address.String()+pool.Path
	c.Kind, c.Pool, c.Site = config.KindChirp, pool.Name, cmp.Or(c.Site, pool.Name)
	return c
}

// seat returns the configuration of a pool's member, and brings its backend into
// line with that. The caller holds the lock.
func (f *Fleet) seat(row metadb.Store) (c config.Store) {
	pool, configured := f.config.Pool(row.Pool())
	if address := row.Address(); configured && address.IsValid() {
		c = MemberConfig(pool, address)
	}
	if b := f.backends[row.Name]; b != nil && b.config == c {
		return c
	}
	f.unseat(row.Name)
	if c.Name != "" && !c.Unconfirmed {
		opened, err := f.Open(c)
		f.backends[c.Name] = &backend{config: c, store: opened, unopened: err}
	}
	return c
}

func (f *Fleet) unseat(name string) {
	if b := f.backends[name]; b != nil {
		b.close()
		delete(f.backends, name)
	}
}

// Unseat lets go of the server at a member's address, and of what was seen of it.
func (f *Fleet) Unseat(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unseat(name)
}

// Visit links to a server that is not a member yet, until leave is called.
func (open Opener) Visit(c config.Store) (link *transfer.Link, leave func(), err error) {
	opened, err := open(c)
	if err != nil {
		return nil, nil, err
	}
	b := &backend{store: opened, link: Connect(0, c, opened)}
	return b.link, b.close, nil
}

func (b *backend) close() {
	if b.link != nil {
		b.link.Close()
	}
}
