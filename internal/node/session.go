package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/sleep"
)

var sessionBackoff = sleep.Backoff{First: 100 * time.Millisecond, Longest: 2 * time.Second}

// keepInTouch opens one session after another until ctx ends.
func (n *Node) keepInTouch(ctx context.Context) error {
	var logged time.Time
	var wasRefused bool
	for failures := 1; ; failures++ {
		began, err := n.attend(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if began {
			n.log.Warn().Err(err).Msg("lost gemsd; gave up all jobs, and serving no other node until it is back")
			failures, logged = 1, time.Time{}
		} else if refused := errors.Is(err, errUnknown) || errors.Is(err, errOtherHost); time.Since(logged) > time.Minute || refused && !wasRefused {
			n.log.Warn().Err(err).Msg("not connected; still trying")
			logged, wasRefused = time.Now(), refused
		}
		if sleep.For(ctx, sessionBackoff.Jittered(failures)) != nil {
			return nil
		}
	}
}

// attend runs one session, and returns why it ended.
func (n *Node) attend(ctx context.Context) (began bool, _ error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	var welcome bus.Welcome
	gemsd := control{config: n.config, identity: n.trust.Identity}
	if err := gemsd.greet(ctx, bus.HelloPath, bus.Hello{Address: advertised(n.config, n.listener)}, &welcome); err != nil {
		return false, err
	}
	n.trust.SetClock(welcome.Time)
	options := bus.Outside(n.config.NATSCredentials, n.config.NATSCA)
	if welcome.NATS == "" {
		options = append(bus.Outside("", ""), nats.SetCustomDialer(tunnel{gemsd, ctx}), nats.SkipHostLookup(), nats.Token(welcome.Pass))
	}
	conn, err := nats.Connect(welcome.NATS, append(options, nats.Name("gemsnode "+n.config.Name), nats.NoReconnect(),
		nats.ClosedHandler(func(*nats.Conn) { end(nats.ErrConnectionClosed) }))...)
	if err != nil {
		return false, fmt.Errorf("connect to NATS: %w; for an outside cluster, check nats_credentials and nats_ca here", err)
	}
	defer conn.Close()

	s := &session{Line: bus.NewLine(ctx, conn, n.trust, mesh.Controller, welcome.Session), node: n, roster: welcome.Roster, calls: map[uint64]*call{}}
	if err := s.Receive(s.handle); err != nil {
		return false, fmt.Errorf("subscribe to NATS: %w", err)
	}
	pulse := bus.Pulse{Host: n.trust.Self, Fill: s.report}
	pulse.Run(s, func(beat mesh.Heartbeat) { s.Send(bus.Message{Heartbeat: &beat}) })
	return s.close(), context.Cause(s)
}

// session is one unbroken spell of contact with gemsd. Jobs, and trust in other nodes, end with it.
type session struct {
	*bus.Line
	node    *Node
	running sync.WaitGroup

	mu sync.Mutex
	// roster is the welcome's, which takes effect when gemsd is first heard over NATS.
	roster []mesh.Peer
	began  bool
	calls  map[uint64]*call
}

func (s *session) handle(m bus.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Err() != nil {
		return
	}
	if !s.began {
		s.began = true
		s.trustOnly(s.roster)
		s.node.log.Info().Msg("connected to gemsd")
	}
	switch c := s.calls[m.Call]; {
	case m.Roster != nil:
		s.trustOnly(m.Roster)
	case m.Job != nil || m.Probe != nil || m.Sample != nil:
		s.start(m)
	case c != nil && m.Cancel:
		c.cancel()
	case c != nil:
		c.grant(m.Granted)
	}
}

// trustOnly keeps the control host's pinned key and address, whatever else it is told.
func (s *session) trustOnly(peers []mesh.Peer) {
	roster := []mesh.Peer{s.node.controller()}
	for _, peer := range peers {
		if peer.Name == mesh.Controller {
			roster[0].Site = peer.Site
		} else {
			roster = append(roster, peer)
		}
	}
	s.node.trust.Roster.Replace(roster)
}

func (s *session) report(beat *mesh.Heartbeat) (busy bool) {
	beat.Stores, beat.Bandwidth = s.node.stores.reach(), s.node.config.Bandwidth
	beat.Stages = s.node.config.Stages
	s.node.carrier.Report(beat)
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls) > 0
}

// close forgets the other nodes, any of which may be revoked before the next session.
func (s *session) close() (began bool) {
	s.mu.Lock()
	s.trustOnly(nil)
	began = s.began
	s.mu.Unlock()
	s.running.Wait()
	return began
}
