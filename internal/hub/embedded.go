package hub

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
)

// embed starts a NATS server with no port of its own. Nodes reach it through tunnel.
func (s *station) embed() (err error) {
	s.pass = rand.Text()
	s.embedded, err = server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true, NoSystemAccount: true,
		CustomClientAuthentication: doorkeeper{s}, AuthTimeout: bus.Setup.Seconds(), MaxPending: 8 << 20,
	})
	if err != nil {
		return fmt.Errorf("start the embedded NATS server: %w", err)
	}
	s.embedded.Start()
	if !s.embedded.ReadyForConnections(bus.Setup) {
		err = errors.New("it did not become ready")
	} else {
		s.nats, err = nats.Connect("", nats.InProcessServer(s.embedded), nats.Token(s.pass), nats.MaxReconnects(-1), nats.Timeout(bus.Setup), bus.Quiet)
	}
	if err != nil {
		s.stopEmbedded()
		return fmt.Errorf("start the embedded NATS server: %w", err)
	}
	return nil
}

func (s *station) stopEmbedded() {
	if s.embedded != nil {
		s.embedded.Shutdown()
		s.embedded.WaitForShutdown()
	}
}

// doorkeeper confines each node to the two subjects of its session.
type doorkeeper struct{ *station }

// Check implements server.Authentication.
func (d doorkeeper) Check(c server.ClientAuthentication) bool {
	shown := func(pass string) bool {
		return subtle.ConstantTimeCompare([]byte(c.GetOpts().Token), []byte(pass)) == 1
	}
	if shown(d.pass) {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.sessions {
		if shown(s.pass) {
			c.RegisterUser(&server.User{Username: string(s.node), Permissions: &server.Permissions{
				Publish:   &server.SubjectPermission{Allow: []string{bus.Subject(s.id, s.node)}},
				Subscribe: &server.SubjectPermission{Allow: []string{bus.Subject(s.id, mesh.Controller)}},
			}})
			return true
		}
	}
	return false
}

// tunnel joins a node's connection to the embedded server, for as long as its session lasts.
func (s *station) tunnel(w http.ResponseWriter, r *http.Request) {
	session := s.session(mesh.Caller(r))
	if s.embedded == nil || session == nil {
		http.Error(w, "there is no session to carry", http.StatusConflict)
		return
	}
	inner, err := s.embedded.InProcessConn()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	defer inner.Close() //nolint:errcheck // a pipe
	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", "nats")
	w.WriteHeader(http.StatusSwitchingProtocols)
	// The server speaks first, so nothing of the node's is buffered yet.
	outer, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer outer.Close() //nolint:errcheck // the session is over
	pump := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // either way, the connection has ended
		if _, member := s.trust.Roster.Peer(session.node); !member {
			session.End(errRevoked)
		}
		session.End(errors.New("its connection closed"))
	}
	go pump(inner, outer)
	go pump(outer, inner)
	<-session.Done()
}
