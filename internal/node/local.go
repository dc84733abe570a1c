package node

import (
	"cmp"
	"context"
	"net"
	"os"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/desk"
)

// local is the node's socket for the users of its machine.
type local struct {
	desk     *desk.Server
	path     string
	listener *net.UnixListener
}

// openLocal leaves the node without a socket if it has no folder, or if none was
// asked for and the usual place cannot be used.
func (n *Node) openLocal() (err error) {
	n.local = local{desk: desk.NewServer(n.config.Name, n.stores.own), path: cmp.Or(n.config.Socket, client.DefaultNodeSocket)}
	if n.stores.own == nil {
		return nil
	}
	if n.local.listener, err = desk.Listen(n.local.path); err != nil && n.config.Socket == "" {
		n.log.Warn().Err(err).Msg("put and get on this machine go through the control host; to change that, set socket")
		return nil
	}
	return err
}

func (n *Node) serveLocal(ctx context.Context) error {
	if n.local.listener == nil {
		return nil
	}
	n.local.desk.Serve(ctx, n.local.listener)
	_ = os.Remove(n.local.path) // the next start replaces a stale one
	return nil
}
