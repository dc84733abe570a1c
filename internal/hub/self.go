package hub

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/hub/bus"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/relay"
	"github.com/gems-archive/gems/internal/transfer"
)

// storesFresh is how long a look at the catalog serves, since every piece asks for its store.
const storesFresh = 200 * time.Millisecond

// self is the control host as a carrier of bytes.
type self struct {
	life     context.Context
	registry mesh.Registry
	carrier  *relay.Carrier
	jobs     atomic.Int64
	last     atomic.Pointer[look]
}

type look struct {
	stores []mesh.Reached
	at     time.Time
}

func newSelf(life context.Context, registry mesh.Registry, trust *mesh.Trust) *self {
	s := &self{life: life, registry: registry}
	s.carrier = relay.New(trust, s.link)
	return s
}

func (s *self) stores() []mesh.Reached {
	if last := s.last.Load(); last != nil && time.Since(last.at) < storesFresh {
		return last.stores
	}
	stores, _ := s.registry.Stores(s.life) // the daemon's own loops report a catalog that fails
	s.last.Store(&look{stores, time.Now()})
	return stores
}

func (s *self) link(id mesh.StoreID) (*transfer.Link, bool) {
	stores := s.stores()
	if i := slices.IndexFunc(stores, func(r mesh.Reached) bool { return r.Store == id }); i >= 0 {
		return stores[i].Link, true
	}
	return nil, false
}

func (s *self) carry(ctx context.Context, job mesh.Signed, pace transfer.Pace) mesh.Outcome {
	s.jobs.Add(1)
	defer s.jobs.Add(-1)
	return s.carrier.Carry(ctx, job, pace)
}

func (s *self) beat(send func(mesh.Heartbeat)) {
	pulse := bus.Pulse{Host: mesh.Controller, Fill: func(beat *mesh.Heartbeat) bool {
		for _, reached := range s.stores() {
			beat.Stores = append(beat.Stores, reached.Reach)
		}
		s.carrier.Report(beat)
		return s.jobs.Load() > 0
	}}
	pulse.Run(s.life, send)
}
