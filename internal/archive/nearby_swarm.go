package archive

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	// swarmWindow is how far ahead a reader looks for a blob that few others have.
	swarmWindow = 64
	// swarmFrom is the size under which waiting for a turn costs more than it saves.
	swarmFrom = 1 << 20
	// swarmPatience is how long a reader waits while no copy ends, in case the others are stuck.
	swarmPatience = 10 * time.Second
)

// swarms orders the copies that the readers of one site want. Each reader takes
// the blob that is rarest there, and a blob is copied to no more stores at once
// than the site has holders. So it enters the site once, and its holders double.
type swarms struct {
	mu sync.Mutex
	by map[swarmKey]*swarm
	// changed is closed, and replaced, when a turn ends.
	changed chan struct{}
}

type swarmKey struct {
	blob metadb.BlobID
	site string
}

// swarm is the stores of a site that have a blob, are getting it, and want it.
type swarm struct {
	holders, getting policies.Set
	wanting          map[policies.StoreID]int
}

// seat is one reader's part in the swarms.
type seat struct {
	*swarms
	store    policies.StoreID
	site     string
	swarming bool
	// todo is what is left of all.
	all, todo []*wantedBlob
}

// swarmTurn is a reader's leave to copy one blob.
type swarmTurn struct {
	*wantedBlob
	// readers counts the site's stores that want the blob and lack it.
	readers int
	end     func(held bool)
}

func (s *swarms) join(v *fleet.View, store policies.StoreID, wanted []*wantedBlob, swarming bool) *seat {
	at := &seat{swarms: s, store: store, site: v.Stores[store].Site, swarming: swarming, all: wanted, todo: slices.Clone(wanted)}
	near := v.SiteOf(store).Intersect(v.Reachable)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.by == nil {
		s.by, s.changed = map[swarmKey]*swarm{}, make(chan struct{})
	}
	for _, w := range wanted {
		if at.swarm(w) == nil {
			s.by[swarmKey{w.ID, at.site}] = &swarm{wanting: map[policies.StoreID]int{}}
		}
		at.swarm(w).holders = at.swarm(w).holders.Union(w.Good.Intersect(near))
		at.swarm(w).wanting[store]++
	}
	return at
}

func (s *seat) swarm(w *wantedBlob) *swarm { return s.by[swarmKey{w.ID, s.site}] }

func (s *seat) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.all {
		wanting := s.swarm(w).wanting
		if wanting[s.store]--; wanting[s.store] == 0 {
			delete(wanting, s.store)
		}
		if len(wanting) == 0 {
			delete(s.by, swarmKey{w.ID, s.site})
		}
	}
}

// take waits for the reader's next turn. It returns nil once there are no more, or ctx has ended.
func (s *seat) take(ctx context.Context) *swarmTurn {
	for patient := true; ctx.Err() == nil; {
		t, changed := s.choose(patient)
		if changed == nil {
			return t
		}
		select {
		case <-changed:
		case <-time.After(swarmPatience):
			patient = false
		case <-ctx.Done():
		}
	}
	return nil
}

// choose returns a turn, or what to wait for, or neither at the end.
func (s *seat) choose(patient bool) (*swarmTurn, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.todo) == 0 {
		return nil, nil
	}
	best, fewest := -1, policies.MaxStores+1
	for i, w := range s.todo[:min(len(s.todo), swarmWindow)] {
		sw := s.swarm(w)
		copies := sw.holders.Union(sw.getting).Len()
		crowded := s.swarming && patient && w.Size >= swarmFrom && sw.getting.Len() >= max(sw.holders.Len(), 1)
		if sw.holders.Has(s.store) || !s.swarming {
			copies, crowded = 0, false
		}
		if copies < fewest && !crowded && !sw.getting.Has(s.store) {
			best, fewest = i, copies
		}
	}
	if best < 0 {
		return nil, s.changed
	}
	w := s.todo[best]
	copy(s.todo[1:], s.todo[:best])
	s.todo = s.todo[1:]
	return s.begin(w), nil
}

func (s *seat) begin(w *wantedBlob) *swarmTurn {
	sw, only := s.swarm(w), policies.Only(s.store)
	t := &swarmTurn{wantedBlob: w, readers: 1}
	for store := range sw.wanting {
		if store != s.store && !sw.holders.Has(store) {
			t.readers++
		}
	}
	sw.getting = sw.getting.Union(only)
	t.end = func(held bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		sw.getting, sw.holders = sw.getting.Without(only), sw.holders.Without(only)
		if held {
			sw.holders = sw.holders.Union(only)
		}
		close(s.changed)
		s.changed = make(chan struct{})
	}
	return t
}
