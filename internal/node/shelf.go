package node

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/marker"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/opener"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/internal/transfer"
)

const (
	// identifyEvery is how soon an unmounted or swapped disk is noticed, as on the control host.
	identifyEvery = 5 * time.Second
	// blankEvery is how soon a store that `gemsctl init` has marked is noticed.
	blankEvery = time.Second
	// ownTransfers leaves room for the pieces of several routes at once.
	ownTransfers = 16
	// releaseEvery is how long idle buffers are kept from the machine's other users.
	releaseEvery = 30 * time.Second
)

// shelf is the stores that the node reaches, known by their markers.
type shelf struct {
	log zerolog.Logger
	// folder and own are the served folder. Both are nil without one.
	folder *folder
	own    *transfer.Link

	mu sync.Mutex
	// slots have no Store while their marker cannot be read.
	slots []mesh.Reached
}

func openShelf(cfg *config.Node, limit bandwidth, log zerolog.Logger) (*shelf, error) {
	s := &shelf{log: log}
	if cfg.Folder != "" {
		s.folder = newFolder(cfg.Folder, cfg.Capacity)
		s.own = transfer.NewLink(0, cfg.Name, s.folder, transfer.Limits{Transfers: ownTransfers, Stall: time.Minute})
		s.slots = append(s.slots, mesh.Reached{Reach: mesh.Reach{Own: true}, Link: s.own})
		// The next heartbeat, and any job, must find a store that has just been adopted.
		s.folder.marked = func(ctx context.Context) { _ = s.identify(ctx, 0) }
	}
	for _, c := range cfg.Stores {
		if c.Unconfirmed {
			continue
		}
		opened, err := opener.Open(c, nil)
		if err != nil {
			return nil, err
		}
		if c.Kind != config.KindDir {
			opened = limit.store(opened)
		}
		link := transfer.NewLink(0, c.Name, opened, transfer.Limits{Transfers: c.Transfers, Stall: c.StallTimeout, Priced: c.Price.Egress > 0})
		s.slots = append(s.slots, mesh.Reached{Reach: mesh.Reach{Mounted: c.Kind == config.KindDir}, Link: link})
	}
	return s, nil
}

// Link finds a store by the id in its marker.
func (s *shelf) Link(id mesh.StoreID) (*transfer.Link, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.slots, func(slot mesh.Reached) bool { return slot.Store == id }); i >= 0 && id != "" {
		return s.slots[i].Link, true
	}
	return nil, false
}

func (s *shelf) reach() (stores []mesh.Reach) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slot := range s.slots {
		if slot.Store != "" {
			stores = append(stores, slot.Reach)
		}
	}
	return stores
}

// watch follows each store by itself, so that one which hangs holds up no other.
func (s *shelf) watch(ctx context.Context) error {
	var watching sync.WaitGroup
	for i := range s.slots {
		watching.Go(func() { s.follow(ctx, i) })
	}
	if s.folder != nil {
		watching.Go(func() { s.folder.keepCount(ctx) })
	}
	for sleep.For(ctx, releaseEvery) == nil {
		blob.ReleaseIdle()
	}
	watching.Wait()
	return nil
}

func (s *shelf) follow(ctx context.Context, slot int) {
	for failing := false; ; {
		err, wait := s.identify(ctx, slot), identifyEvery
		if errors.Is(err, store.ErrNotFound) {
			wait = blankEvery
		}
		// A folder that the control host encrypts is meant for it alone.
		sealed := s.slots[slot].Link == s.own && errors.Is(err, crypt.ErrMismatch)
		if err != nil && !sealed && !failing && ctx.Err() == nil {
			s.log.Warn().Err(err).Str("store", s.slots[slot].Link.Name).Msg("no job can use this store until its marker can be read; a new one needs `gemsctl init`")
		}
		if failing = err != nil; sleep.For(ctx, wait) != nil {
			return
		}
	}
}

func (s *shelf) identify(ctx context.Context, slot int) error {
	found, err := marker.Read(ctx, s.slots[slot].Link)
	if err != nil {
		found.Store = ""
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots[slot].Store = mesh.StoreID(found.Store)
	return err
}

func (s *shelf) close() {
	for i := range s.slots {
		s.slots[i].Link.Close()
	}
}
