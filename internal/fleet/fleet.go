// Package fleet joins the configured stores to the catalog's: it knows which
// store is which, whether each can be reached, and what an error from one proves.
package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Opener makes a store from its configuration, without any I/O.
type Opener func(config.Store) (store.Store, error)

// Fleet is the stores of one archive.
type Fleet struct {
	db   *metadb.DB
	Open Opener
	now  func() time.Time
	log  zerolog.Logger
	// Returned is signalled when an unreachable store answers again.
	Returned chan struct{}

	// Probes outlive the call that began them, until Close.
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	config   *config.Config
	backends map[string]*backend
	// retired backends left the configuration, and calls may still be using them.
	retired []*backend
}

// backend is a configured store, and what this process has seen of it.
type backend struct {
	config config.Store
	store  store.Store
	link   *transfer.Link
	// unopened is why there is no store.
	unopened error
	// medium is what gems holds there plus what is free, or zero if that is not known.
	medium int64
	device uint64
	// shunned keeps a store that stalled from being revived by a mere probe.
	shunned time.Time
	probe   *probe
}

// New returns a Fleet. Configure has to be called before anything else.
func New(db *metadb.DB, open Opener, now func() time.Time, log zerolog.Logger) *Fleet {
	f := &Fleet{db: db, Open: open, now: now, log: log, Returned: make(chan struct{}, 1)}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// Configure opens a configuration's stores. On an error the old one stays.
func (f *Fleet) Configure(cfg *config.Config) error { return f.configure(cfg, true) }

// ConfigureForReading is Configure, but a store that cannot be opened is only
// unreachable, so that files can still be got from the others.
func (f *Fleet) ConfigureForReading(cfg *config.Config) error { return f.configure(cfg, false) }

// Unopened returns the errors that ConfigureForReading passed over.
func (f *Fleet) Unopened() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.config.Stores {
		if b := f.backends[s.Name]; b != nil {
			err = cmp.Or(err, b.unopened)
		}
	}
	return err
}

func (f *Fleet) configure(cfg *config.Config, strict bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	backends := map[string]*backend{}
	for _, s := range cfg.Stores {
		if old := f.backends[s.Name]; old != nil && old.config == s {
			backends[s.Name] = old
		} else if !s.Unconfirmed {
			opened, err := f.Open(s)
			if err != nil && strict {
				return err
			}
			backends[s.Name] = &backend{config: s, store: opened, unopened: err}
		}
	}
	for name, old := range f.backends {
		if old.config.Pool != "" && old.unopened == nil {
			backends[name] = old // the next view checks it against its pool
		} else if backends[name] != old {
			f.retired = append(f.retired, old)
		}
	}
	f.config, f.backends = cfg, backends
	return nil
}

// Config is the configuration in force.
func (f *Fleet) Config() *config.Config {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.config
}

// Close ends the probes and lets go of the stores.
func (f *Fleet) Close() {
	f.end()
	f.running.Wait()
	for _, b := range slices.AppendSeq(f.retired, maps.Values(f.backends)) {
		b.close()
	}
}

// Stranger links to a configured store, or a pool's server, whose identity has not been checked. It
// is nil for one that may not be contacted.
func (f *Fleet) Stranger(name string) *transfer.Link {
	f.mu.Lock()
	defer f.mu.Unlock()
	if metadb.PoolOf(name) != "" {
		f.seat(metadb.Store{Name: name})
	}
	if b := f.backends[name]; b != nil && b.unopened == nil {
		return Connect(0, b.config, b.store)
	}
	return nil
}

// Connect puts a store under its configured limits.
func Connect(id policies.StoreID, c config.Store, s store.Store) *transfer.Link {
	return transfer.NewLink(id, c.Name, s, transfer.Limits{Transfers: c.Transfers, Stall: c.StallTimeout, Priced: c.Price.Egress > 0})
}
