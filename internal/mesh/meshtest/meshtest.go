// Package meshtest makes hosts on loopback that trust each other.
package meshtest

import (
	"crypto/tls"
	"net"
	"net/http"
	"testing"

	"github.com/gems-archive/gems/internal/mesh"
)

// Host has a port, and a roster of its own.
type Host struct {
	*mesh.Trust
	Listener net.Listener
}

// Hosts returns the named hosts and mesh.Controller. Each is in a site of its own name.
func Hosts(t testing.TB, names ...mesh.Name) map[mesh.Name]*Host {
	t.Helper()
	hosts := map[mesh.Name]*Host{}
	var peers []mesh.Peer
	for _, name := range append([]mesh.Name{mesh.Controller}, names...) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		identity := mesh.NewIdentity()
		hosts[name] = &Host{Trust: &mesh.Trust{Self: name, Identity: identity}, Listener: listener}
		peers = append(peers, mesh.Peer{Name: name, Site: string(name), Address: listener.Addr().String(), Key: identity.Public()})
	}
	for _, host := range hosts {
		host.Roster = mesh.NewRoster(peers...)
	}
	return hosts
}

// Serve guards handler and serves it until the test ends, or the server is closed.
func (h *Host) Serve(t testing.TB, handler http.Handler) *http.Server {
	server := mesh.Server(h.Guard(handler))
	go func() { _ = server.Serve(tls.NewListener(h.Listener, h.ServerTLS())) }()
	t.Cleanup(func() { _ = server.Close() })
	return server
}
