// Package hub is gemsd's side of the mesh. It opens the nodes' port, admits them,
// and has them, or the control host itself, carry jobs.
package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/transfer"
)

// A job that names no time of its own may be held back by a cap for long. A probe is brief.
const jobLife, probeLife = time.Hour, time.Minute

var errNoNodes = fmt.Errorf("%w: no port is open for nodes", mesh.ErrNotStarted)

// Hub implements mesh.Hub. It does nothing until it is configured with a port.
type Hub struct {
	registry mesh.Registry
	log      zerolog.Logger
	// station is nil while no port is open.
	station     atomic.Pointer[station]
	configuring sync.Mutex
	// mounted has the handlers of other packages.
	mounted http.ServeMux

	mu        sync.Mutex
	listeners map[*func(mesh.Heartbeat)]struct{}
}

// New returns a hub with no port.
func New(registry mesh.Registry, log zerolog.Logger) *Hub {
	return &Hub{registry: registry, log: log, listeners: map[*func(mesh.Heartbeat)]struct{}{}}
}

// Configure opens, moves or closes the port, and returns the address that nodes dial.
// A change to the port or to NATS ends the sessions, and the nodes open new ones.
func (h *Hub) Configure(settings config.Nodes, trust *mesh.Trust) (address string, err error) {
	h.configuring.Lock()
	defer h.configuring.Unlock()
	wiring := settings
	wiring.Advertise, wiring.ProbeBudget = "", 0
	s := h.station.Load()
	if s != nil && s.settings != wiring {
		h.station.Store(nil)
		s.close()
		s = nil
	}
	if settings.Listen == "" {
		return "", nil
	}
	if s == nil {
		if s, err = openStation(h, wiring, trust); err != nil {
			return "", err
		}
		h.station.Store(s)
	}
	return settings.Address(s.bound)
}

// Handle lets another package answer the nodes on their port. mesh.Caller names who asks.
func (h *Hub) Handle(pattern string, handler http.Handler) { h.mounted.Handle(pattern, handler) }

// Close closes the port.
func (h *Hub) Close() { _, _ = h.Configure(config.Nodes{}, nil) } // only opening can fail

// Peers implements mesh.Hub.
func (h *Hub) Peers() []mesh.Peer {
	if s := h.station.Load(); s != nil {
		return s.trust.Roster.Peers()
	}
	return nil
}

// Listen implements mesh.Hub.
func (h *Hub) Listen(ctx context.Context, heard func(mesh.Heartbeat)) {
	h.mu.Lock()
	h.listeners[&heard] = struct{}{}
	h.mu.Unlock()
	<-ctx.Done()
	h.mu.Lock()
	delete(h.listeners, &heard)
	h.mu.Unlock()
}

func (h *Hub) announce(beat mesh.Heartbeat) {
	h.mu.Lock()
	listeners := slices.Collect(maps.Keys(h.listeners))
	h.mu.Unlock()
	for _, heard := range listeners {
		(*heard)(beat)
	}
}

// Heard returns the last heartbeat of a node that is alive.
func (h *Hub) Heard(node mesh.Name) (mesh.Heartbeat, bool) {
	if s := h.station.Load(); s != nil {
		if session, err := s.alive(node); err == nil {
			return *session.last.Load(), true
		}
	}
	return mesh.Heartbeat{}, false
}

// Alive implements mesh.Hub.
func (h *Hub) Alive(host mesh.Name) bool {
	_, heard := h.Heard(host)
	return heard || host == mesh.Controller && h.station.Load() != nil
}

// Carry implements mesh.Hub.
func (h *Hub) Carry(ctx context.Context, job mesh.Job, pace transfer.Pace) (mesh.Outcome, error) {
	job.Paced = job.Paced && pace != nil
	if !job.Paced {
		pace = nil
	}
	fillIn(&job.ID, &job.Expires, jobLife)
	s, signed, err := h.sign(job)
	if err != nil {
		return mesh.Outcome{}, err
	}
	if job.Host == mesh.Controller {
		return s.self.carry(ctx, signed, pace), nil
	}
	result, err := s.call(ctx, job.Host, bus.Message{Job: signed}, pace, min(job.Size, bus.Ahead))
	outcome := result.Outcome
	// Callers index the routes, whatever a node says.
	outcome.ID, outcome.Routes = job.ID, make([]mesh.RouteOutcome, len(job.Routes))
	copy(outcome.Routes, result.Outcome.Routes)
	return outcome, err
}

// Probe implements mesh.Hub.
func (h *Hub) Probe(ctx context.Context, probe mesh.Probe) (mesh.Flow, error) {
	fillIn(&probe.ID, &probe.Expires, probeLife)
	s, signed, err := h.sign(probe)
	if err != nil {
		return mesh.Flow{}, err
	}
	if probe.Host == mesh.Controller {
		return s.self.carrier.Probe(ctx, signed)
	}
	result, err := s.call(ctx, probe.Host, bus.Message{Probe: signed}, nil, 0)
	return result.Flow, err
}

// Sample implements mesh.Hub.
func (h *Hub) Sample(ctx context.Context, sample mesh.Sample) (mesh.Squeeze, error) {
	s := h.station.Load()
	if s == nil {
		return mesh.Squeeze{}, errNoNodes
	}
	if sample.Host == mesh.Controller {
		return s.self.carrier.Sample(ctx, sample)
	}
	result, err := s.call(ctx, sample.Host, bus.Message{Sample: &sample}, nil, 0)
	return result.Squeeze, err
}

func fillIn(id *string, expires *time.Time, life time.Duration) {
	if *id == "" {
		*id = rand.Text()
	}
	if expires.IsZero() {
		*expires = time.Now().Add(life)
	}
}

func (h *Hub) sign(message mesh.Signable) (*station, mesh.Signed, error) {
	s := h.station.Load()
	if s == nil {
		return nil, nil, errNoNodes
	}
	signed, err := s.trust.Identity.Sign(message)
	if err != nil {
		return nil, nil, errors.Join(mesh.ErrNotStarted, err)
	}
	return s, signed, nil
}
