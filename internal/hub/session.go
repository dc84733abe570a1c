package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/transfer"
)

// windUp is how long a cancelled call waits to hear how it ended.
const windUp = 5 * time.Second

var errRevoked = errors.New("it was revoked")

// session is one unbroken spell of contact with a node. Its calls end with it.
type session struct {
	*bus.Line
	node     mesh.Name
	id, pass string
	// last is nil until the node has shown, by a heartbeat, that it is listening.
	last atomic.Pointer[mesh.Heartbeat]
	// listening is closed then.
	listening chan struct{}
	numbered  atomic.Uint64
	// calls has the *call of each number.
	calls sync.Map
}

type call struct {
	result chan bus.Result
	// wanted is how many bytes the node has asked for in all, and asked signals a change.
	wanted atomic.Int64
	asked  chan struct{}
}

// open starts a node's session, in place of any that it had.
func (s *station) open(node mesh.Name) (bus.Welcome, error) {
	tenure, member := s.trust.Roster.Tenure(node)
	if !member || node == mesh.Controller {
		return bus.Welcome{}, mesh.ErrStranger
	}
	n := &session{node: node, id: rand.Text(), pass: rand.Text(), listening: make(chan struct{})}
	n.Line = bus.NewLine(s.life, s.nats, s.trust, node, n.id)
	release := context.AfterFunc(tenure, func() { n.End(errRevoked) })
	context.AfterFunc(n, func() { release() })
	if err := n.Receive(func(m bus.Message) { s.handle(n, m) }); err != nil {
		return bus.Welcome{}, fmt.Errorf("subscribe to NATS: %w", err)
	}
	s.mu.Lock()
	old := s.sessions[node]
	s.sessions[node] = n
	s.mu.Unlock()
	if old != nil {
		old.End(errors.New("it has connected anew"))
	}
	go s.attend(n, s.trust.Roster.Changed())
	welcome := bus.Welcome{Session: n.id, Time: time.Now(), Roster: s.trust.Roster.Peers(), NATS: s.settings.NATS}
	if s.embedded != nil {
		welcome.Pass = n.pass
	}
	return welcome, nil
}

// attend passes on every change of the roster until the session ends.
func (s *station) attend(n *session, changed <-chan struct{}) {
	log := s.hub.log.With().Str("node", string(n.node)).Logger()
	select {
	case <-n.listening:
		log.Info().Msg("a node is up")
	case <-n.Done():
	}
	for n.Err() == nil {
		select {
		case <-changed:
			changed = s.trust.Roster.Changed()
			n.Send(bus.Message{Roster: s.trust.Roster.Peers()})
		case <-n.Done():
		}
	}
	if n.last.Load() != nil && s.life.Err() == nil {
		log.Warn().Err(context.Cause(n)).Msg("a node is down")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[n.node] == n {
		delete(s.sessions, n.node)
	}
}

func (s *station) handle(n *session, m bus.Message) {
	if beat := m.Heartbeat; beat != nil {
		beat.Host = n.node
		if n.last.Swap(beat) == nil {
			close(n.listening)
		}
		n.Send(bus.Message{})
		s.hub.announce(*beat)
	}
	found, _ := n.calls.Load(m.Call)
	switch c, waiting := found.(*call); {
	case !waiting:
	case m.Result != nil:
		offer(c.result, *m.Result)
	default:
		c.wanted.Store(m.Wanted)
		offer(c.asked, struct{}{})
	}
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

func (s *station) session(node mesh.Name) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sessions[node]
}

func (s *station) alive(node mesh.Name) (*session, error) {
	if n := s.session(node); n != nil && n.last.Load() != nil && n.Err() == nil {
		return n, nil
	}
	return nil, fmt.Errorf("%w: node %s is down", mesh.ErrNotStarted, node)
}

// call sends a request and waits for its result. With a pace, wanted bytes are granted unasked.
func (s *station) call(ctx context.Context, node mesh.Name, request bus.Message, pace transfer.Pace, wanted int64) (none bus.Result, err error) {
	n, err := s.alive(node)
	if err != nil {
		return none, err
	}
	c := &call{result: make(chan bus.Result, 1), asked: make(chan struct{}, 1)}
	c.wanted.Store(wanted)
	request.Call = n.numbered.Add(1)
	n.calls.Store(request.Call, c)
	defer n.calls.Delete(request.Call)
	if ctx.Err() != nil || !n.Send(request) {
		return none, errors.Join(mesh.ErrNotStarted, context.Cause(ctx), context.Cause(n))
	}
	var pacing sync.WaitGroup
	defer pacing.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if pace != nil {
		pacing.Go(func() { cancel(n.grant(ctx, request.Call, c, pace)) })
	}
	var overdue <-chan time.Time
	for cancelled := ctx.Done(); ; {
		select {
		case result := <-c.result:
			if result.Error != "" {
				return none, fmt.Errorf("node %s: %.2000s", node, result.Error)
			}
			return result, nil
		case <-cancelled:
			n.Send(bus.Message{Call: request.Call, Cancel: true})
			cancelled, overdue = nil, time.After(windUp)
		case <-overdue:
			return none, context.Cause(ctx)
		case <-n.Done():
			return none, fmt.Errorf("node %s is down: %w", node, context.Cause(n))
		}
	}
}

// grant lets a job move what it asks for, a piece at a time, as fast as pace allows.
func (n *session) grant(ctx context.Context, number uint64, c *call, pace transfer.Pace) error {
	for granted := int64(0); ctx.Err() == nil; {
		if more := min(c.wanted.Load()-granted, mesh.PieceSize); more > 0 {
			if err := pace.Wait(ctx, int(more)); err != nil {
				return err
			}
			granted += more
			n.Send(bus.Message{Call: number, Granted: granted})
			continue
		}
		select {
		case <-c.asked:
		case <-ctx.Done():
		}
	}
	return nil
}
