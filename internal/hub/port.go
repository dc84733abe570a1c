package hub

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/relay"
)

// maxHello bounds what a stranger can make gemsd read.
const maxHello = 4 << 10

// tls lets a key that is not on the roster past the handshake only to join.
func (s *station) tls() *tls.Config {
	members, newcomers := s.trust.ServerTLS(), s.trust.Identity.TLS(func(key []byte) error {
		if len(key) == 0 {
			return mesh.ErrStranger
		}
		return nil
	})
	return &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName == bus.JoinServerName {
			return newcomers, nil
		}
		return members, nil
	}}
}

func (s *station) handler() http.Handler {
	members := http.NewServeMux()
	members.HandleFunc("POST "+bus.HelloPath, answer(s.hello))
	members.HandleFunc("GET "+bus.TunnelPath, s.tunnel)
	members.Handle(relay.Prefix, s.self.carrier)
	members.Handle("/", &s.hub.mounted)
	guarded, join := s.trust.Guard(members), answer(s.join)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS.ServerName != bus.JoinServerName {
			guarded.ServeHTTP(w, r)
			return
		}
		// One request for each connection, and not for long.
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bus.Setup))
		if r.Method != http.MethodPost || r.URL.Path != bus.JoinPath {
			http.Error(w, mesh.ErrStranger.Error(), http.StatusForbidden)
			return
		}
		join(w, r)
	})
}

// answer reads a Hello and completes its address.
func answer[Reply any](do func(*http.Request, bus.Hello) (Reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var hello bus.Hello
		var reply Reply
		err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, maxHello), &hello)
		if err == nil && hello.Protocol != bus.Protocol {
			err = fmt.Errorf("gemsnode speaks protocol %d and gemsd %d; install the same release on both", hello.Protocol, bus.Protocol)
		}
		if err == nil {
			hello.Address, err = complete(hello.Address, r.RemoteAddr)
		}
		if err == nil {
			reply, err = do(r, hello)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.MarshalWrite(w, reply) // the node tries again
	}
}

func complete(address, caller string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		host, _, err = net.SplitHostPort(caller)
	}
	address, invalid := config.ParseAdvertised(net.JoinHostPort(host, port))
	if err = cmp.Or(err, invalid); err != nil {
		return "", fmt.Errorf("the node's address: %w", err)
	}
	return address, nil
}

func (s *station) join(r *http.Request, hello bus.Hello) (mesh.Peer, error) {
	peer, err := s.hub.registry.Admit(r.Context(), hello.Secret, mesh.KeyOf(r.TLS), hello.Address)
	switch {
	case err == nil:
		s.hub.log.Info().Str("node", string(peer.Name)).Str("address", peer.Address).Msg("a node has joined")
	case !errors.Is(err, mesh.ErrBadToken):
		s.hub.log.Error().Err(err).Msg("a node could not be admitted")
		err = errors.New("gemsd could not record the node; see its log")
	}
	return peer, err
}

func (s *station) hello(r *http.Request, hello bus.Hello) (bus.Welcome, error) {
	node := mesh.Caller(r)
	if peer, _ := s.trust.Roster.Peer(node); peer.Address != hello.Address {
		if err := s.hub.registry.Locate(r.Context(), node, hello.Address); err != nil {
			return bus.Welcome{}, err
		}
	}
	if !s.nats.IsConnected() {
		return bus.Welcome{}, errors.New("gemsd cannot reach its NATS servers; check them, and nodes.nats in its configuration")
	}
	return s.open(node)
}
