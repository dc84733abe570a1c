// Package node is gemsnode: it serves a folder to the control host, runs the jobs
// that the control host has signed, and relays for the other nodes.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/desk"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/relay"
	nodestore "github.com/gems-archive/gems/internal/store/node"
	"github.com/gems-archive/gems/internal/stream/mirror"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// Node is a gemsnode whose port is open.
type Node struct {
	config   *config.Node
	log      zerolog.Logger
	lock     *flock.Flock
	trust    *mesh.Trust
	stores   *shelf
	carrier  *relay.Carrier
	listener net.Listener
	local    local
	streams  *mirror.Holder
}

// Open locks the state folder and opens the port. Run must follow.
func Open(cfg *config.Node, log zerolog.Logger) (_ *Node, err error) {
	n := &Node{config: cfg, log: log}
	if n.lock, err = lockState(cfg.StateDir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.lock.Unlock())
		}
	}()
	identity, err := mesh.LoadIdentity(cfg.StateDir)
	if err != nil {
		return nil, client.Errorf(client.CodeUsage, "the node's key: %v; run `gemsnode join` with a new token", err)
	}
	limit := newBandwidth(cfg.Bandwidth)
	// Until the control host has said who else may be trusted, nobody is.
	n.trust = &mesh.Trust{Self: mesh.Name(cfg.Name), Identity: identity, Roster: mesh.NewRoster(n.controller()), Wrap: limit.conn}
	if n.stores, err = openShelf(cfg, limit, log); err != nil {
		return nil, err
	}
	n.openStreams()
	listener, err := listen(cfg)
	if err != nil {
		return nil, err
	}
	if err := n.openLocal(); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	n.listener, n.carrier = limit.listener(listener), relay.New(n.trust, n.stores.Link)
	return n, nil
}

func lockState(stateDir string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(stateDir, "lock"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the state folder: %w; run gemsnode as its owner", err)
	} else if !locked {
		return nil, fmt.Errorf("another gemsnode is using %s; stop it first, or choose another --state", stateDir)
	}
	return lock, nil
}

func listen(cfg *config.Node) (net.Listener, error) {
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("open the node's port: %w; choose another address for listen, or stop what uses it", err)
	}
	return listener, nil
}

// advertised is the address that the others are told, which may lack its host.
func advertised(cfg *config.Node, listener net.Listener) string {
	if cfg.Advertise != "" {
		return cfg.Advertise
	}
	return listener.Addr().String()
}

func (n *Node) controller() mesh.Peer {
	return mesh.Peer{Name: mesh.Controller, Address: n.config.Control, Key: n.config.ControlKey}
}

// Address is where the node listens.
func (n *Node) Address() string { return n.listener.Addr().String() }

// Run serves until ctx ends, which is not an error, and closes the node.
func (n *Node) Run(ctx context.Context) error {
	parts, ctx := errgroup.WithContext(ctx)
	for _, part := range []func(context.Context) error{n.serve, n.serveLocal, n.stores.watch, n.keepInTouch, n.streams.Run} {
		parts.Go(func() error { return part(ctx) })
	}
	err := parts.Wait()
	n.carrier.Close()
	n.stores.close()
	return errors.Join(err, n.lock.Unlock())
}

func (n *Node) serve(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.Handle(relay.Prefix, n.carrier)
	mux.Handle(nodestore.Prefix, onlyController(n.storeHandler()))
	mux.Handle(desk.Prefix, onlyController(n.local.desk))
	mux.Handle(stage.Path, onlyController(n.stageHandler()))
	server := mesh.Server(n.trust.Guard(mux))
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(tls.NewListener(n.listener, n.streams.Admit(server))); ctx.Err() == nil {
		return fmt.Errorf("the node's port: %w", err)
	}
	return nil
}

func (n *Node) storeHandler() http.Handler {
	if n.stores.folder != nil {
		return nodestore.Handler(n.stores.folder)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "it serves no folder; set folder in its "+config.NodeFile+" and restart it", http.StatusNotImplemented)
	})
}

// onlyController keeps other nodes out: they get bytes only under a signed job.
func onlyController(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mesh.Caller(r) != mesh.Controller {
			http.Error(w, "only the control host may do this", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
