package hub

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
)

var errClosing = errors.New("gemsd is closing the nodes' port")

// station is an open port, and everything that lasts as long as it does.
type station struct {
	hub      *Hub
	settings config.Nodes
	trust    *mesh.Trust
	// bound is the port's host:port.
	bound string
	life  context.Context
	end   context.CancelCauseFunc
	loops sync.WaitGroup

	port *http.Server
	// embedded is nil with an outside cluster.
	embedded *server.Server
	// pass is gemsd's own for the embedded server.
	pass string
	nats *nats.Conn
	self *self

	mu       sync.Mutex
	sessions map[mesh.Name]*session
}

func openStation(h *Hub, settings config.Nodes, trust *mesh.Trust) (*station, error) {
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return nil, fmt.Errorf("open the port for nodes: %w; change nodes.listen, or stop what uses it", err)
	}
	s := &station{hub: h, settings: settings, trust: trust, bound: listener.Addr().String(), sessions: map[mesh.Name]*session{}}
	if err := s.connect(); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.self = newSelf(s.life, h.registry, trust)
	s.port = mesh.Server(s.handler())
	s.loops.Go(func() {
		if err := s.port.Serve(tls.NewListener(listener, s.tls())); s.life.Err() == nil {
			h.log.Error().Err(err).Msg("the port for nodes has failed; restart gemsd")
		}
	})
	s.loops.Go(func() { s.self.beat(h.announce) })
	h.log.Info().Str("address", s.bound).Msg("listening for nodes")
	return s, nil
}

func (s *station) close() {
	s.end(errClosing)
	_ = s.port.Close() // a listener that fails to close is closed
	s.nats.Close()
	s.stopEmbedded()
	s.loops.Wait()
	s.self.carrier.Close()
}

// connect does not wait for an outside cluster: the archive works without its nodes' help.
func (s *station) connect() (err error) {
	if s.settings.NATS == "" {
		return s.embed()
	}
	log := s.hub.log
	connected := func(*nats.Conn) { log.Info().Msg("connected to NATS") }
	s.nats, err = nats.Connect(s.settings.NATS, append(bus.Outside(s.settings.NATSCredentials, s.settings.NATSCA),
		nats.Name("gemsd"), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(bus.Silence/6), nats.PingInterval(bus.Silence),
		// What was said during an outage belongs to sessions that have ended.
		nats.ReconnectBufSize(-1),
		nats.ConnectHandler(connected), nats.ReconnectHandler(connected),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn().Err(err).Msg("lost NATS; nodes take no jobs until it is back")
			}
		}))...)
	if err != nil {
		return fmt.Errorf("connect to NATS: %w; check nodes.nats, nats_credentials and nats_ca", err)
	}
	if !s.nats.IsConnected() {
		log.Warn().Err(s.nats.LastError()).Msg("NATS does not answer yet; check nodes.nats, nats_credentials and nats_ca")
	}
	return nil
}
