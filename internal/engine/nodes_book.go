package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/opener"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/metadb"
)

// nodeBook keeps the roster in step with the catalog. With no catalog, no node has joined.
type nodeBook struct {
	presence presence

	stateDir string
	db       *metadb.DB

	mu sync.Mutex
	// trust is nil until it is needed, so that an archive without nodes has no key.
	trust *mesh.Trust
	// site and address are the control host's, in gemsd.
	site, address string
}

// openStore is the fleet.Opener of real stores.
func (b *nodeBook) openStore(c config.Store) (store.Store, error) { return opener.Open(c, b.dial) }

// refresh makes the roster what the catalog says.
func (b *nodeBook) refresh(ctx context.Context) (*mesh.Trust, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.trust == nil {
		identity, err := mesh.EnsureIdentity(b.stateDir)
		if err != nil {
			return nil, err
		}
		b.trust = &mesh.Trust{Self: mesh.Controller, Identity: identity, Roster: mesh.NewRoster()}
	}
	// A caller that gives up must not leave a revoked node on the roster.
	nodes, err := metadb.Get(context.WithoutCancel(ctx), b.db, (*metadb.Reader).Nodes)
	if err != nil {
		return nil, err
	}
	peers := []mesh.Peer{{Name: mesh.Controller, Site: b.site, Address: b.address, Key: b.trust.Identity.Public()}}
	for _, n := range nodes {
		if n.Key != nil {
			peers = append(peers, peerOf(n))
		}
	}
	b.trust.Roster.Replace(peers)
	return b.trust, nil
}

func peerOf(n metadb.Node) mesh.Peer {
	return mesh.Peer{Name: mesh.Name(n.Name), Site: n.Site, Address: n.Address, Key: n.Key}
}

func nodeNamed(nodes []metadb.Node, name string) (metadb.Node, bool) {
	if i := slices.IndexFunc(nodes, func(n metadb.Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i], true
	}
	return metadb.Node{}, false
}

// dial is the Dialer of gems:// stores.
func (b *nodeBook) dial(ctx context.Context, name string) (_ net.Conn, err error) {
	var nodes []metadb.Node
	if b.db != nil {
		if nodes, err = metadb.Get(ctx, b.db, (*metadb.Reader).Nodes); err != nil {
			return nil, err
		}
	}
	n, known := nodeNamed(nodes, name)
	if n.Key == nil {
		standing := "has not joined"
		if known && n.TokenHash == nil {
			standing = "was revoked"
		}
		return nil, fmt.Errorf("node %s %s; with gemsd running, run `gemsctl node add %s --site SITE` here and `gemsnode join` there", name, standing, name)
	}
	b.mu.Lock()
	trust := b.trust
	b.mu.Unlock()
	if trust == nil || !isListed(trust.Roster, n) {
		if trust, err = b.refresh(ctx); err != nil {
			return nil, err
		}
	}
	conn, err := b.presence.dial(ctx, mesh.Name(name), func(ctx context.Context) (net.Conn, error) { return trust.Dial(ctx, mesh.Name(name)) })
	if err != nil {
		return nil, fmt.Errorf("node %s: %w; check that gemsnode runs there, and that this host can reach %s", name, err, n.Address)
	}
	return conn, nil
}

func isListed(roster *mesh.Roster, n metadb.Node) bool {
	peer, _ := roster.Peer(mesh.Name(n.Name))
	return peer.Address == n.Address && bytes.Equal(peer.Key, n.Key)
}

// change edits the nodes in one transaction, and has the roster follow. edit must not write before it fails.
func (b *nodeBook) change(ctx context.Context, edit func(*metadb.Tx) error) (*mesh.Trust, error) {
	var refusal error
	if err := b.db.Update(ctx, func(tx *metadb.Tx) { refusal = edit(tx) }); err != nil || refusal != nil {
		return nil, errors.Join(err, refusal)
	}
	return b.refresh(ctx)
}

// registry implements mesh.Registry.
type registry struct{ *Engine }

func (r registry) Admit(ctx context.Context, secret, key []byte, address string) (peer mesh.Peer, err error) {
	hash, now := mesh.HashSecret(secret), r.archive.Now()
	invited := func(n metadb.Node) bool { return bytes.Equal(n.TokenHash, hash) && now.Before(n.Expires) }
	// A stranger's guesses must not queue up for the catalog's one writer.
	if nodes, err := metadb.Get(ctx, r.archive.DB, (*metadb.Reader).Nodes); err != nil {
		return peer, err
	} else if !slices.ContainsFunc(nodes, invited) {
		return peer, mesh.ErrBadToken
	}
	_, err = r.nodes.change(ctx, func(tx *metadb.Tx) error {
		nodes := tx.Nodes()
		i := slices.IndexFunc(nodes, invited)
		if i < 0 {
			return mesh.ErrBadToken
		}
		n := metadb.Node{Name: nodes[i].Name, Site: nodes[i].Site, Address: address, Key: key, Changed: now}
		tx.SaveNode(n)
		tx.Log(metadb.Event{Event: client.Event{Actor: "node " + n.Name, Action: "joined", Reason: "at " + address}})
		peer = peerOf(n)
		return nil
	})
	return peer, err
}

func (r registry) Locate(ctx context.Context, node mesh.Name, address string) error {
	_, err := r.nodes.change(ctx, func(tx *metadb.Tx) error {
		n, _ := nodeNamed(tx.Nodes(), string(node))
		if n.Key == nil {
			return mesh.ErrStranger
		}
		n.Address = address
		tx.SaveNode(n)
		return nil
	})
	return err
}

func (r registry) Stores(ctx context.Context) (stores []mesh.Reached, err error) {
	v, err := r.archive.Fleet.View(ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range v.Members {
		if m.Link != nil && v.Reachable.Has(m.ID) {
			stores = append(stores, mesh.Reached{Reach: mesh.Reach{Store: mesh.StoreID(m.Marker), Mounted: m.Config.Kind == config.KindDir}, Link: m.Link})
		}
	}
	return stores, nil
}
