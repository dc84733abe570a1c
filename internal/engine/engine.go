// Package engine implements client.Service. It owns the state folder, wires the
// roles together, and in the daemon runs them on their schedules.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/gc"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/dispatch"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/recipe"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/pipeline"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/planner"
	"github.com/gems-archive/gems/replicator"
)

// Mode is what a process opens the engine for.
type Mode int

// The modes. All but Read take the state lock.
const (
	Read Mode = iota
	Write
	// Create may make the catalog, for init and recover.
	Create
	Daemon
)

// Options are the engine's surroundings. All but Mode have defaults.
type Options struct {
	Mode      Mode
	Log       zerolog.Logger
	Now       func() time.Time
	OpenStore fleet.Opener
	// Commit wraps each commit of the catalog.
	Commit func(commit func() error) error
	// NewHub is given by gemsd alone, so that gemsctl need not link NATS.
	NewHub func(mesh.Registry) Hub
	// NewLogs is too. Without it, streams can only be listed.
	NewLogs func(config.Streams) stream.Logs
}

// Engine is an open archive.
type Engine struct {
	mode       Mode
	lock       *flock.Flock
	archive    *archive.Archive
	replicator *replicator.Replicator
	collector  *gc.Collector
	workshop   *recipe.Workshop
	planner    *planner.Planner
	dispatcher *dispatch.Dispatcher
	nodes      *nodeBook
	// hub is nil except in gemsd.
	hub       Hub
	streams   streamParts
	pipelines *pipeline.Manager

	file watchedFile
	// work wakes the daemon's repairs.
	work chan struct{}
	// triggersChanged wakes what runs the triggers.
	triggersChanged chan struct{}
	// beat is when the daemon's loop last came round, in nanoseconds.
	beat atomic.Int64
	// recruiting is held while servers join their pools.
	recruiting sync.Mutex
	// aged has the time at which each scratch store's ages were last looked at, by store id.
	aged sync.Map
}

var _ client.Service = (*Engine)(nil)

// Open opens the archive of a configuration.
func Open(ctx context.Context, cfg *config.Config, opts Options) (_ *Engine, err error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	e := &Engine{mode: opts.Mode, work: make(chan struct{}, 1), triggersChanged: make(chan struct{}, 1)}
	if e.lock, err = enterState(cfg, opts.Mode); err != nil {
		return nil, err
	}
	db, err := metadb.Open(ctx, filepath.Join(cfg.StateDir, catalogName), metadb.Options{Now: opts.Now, Commit: opts.Commit})
	if err != nil {
		return nil, errors.Join(err, e.lock.Unlock())
	}
	e.nodes = &nodeBook{stateDir: cfg.StateDir, db: db}
	if opts.OpenStore == nil {
		opts.OpenStore = e.nodes.openStore
	}
	e.archive = archive.New(db, fleet.New(db, opts.OpenStore, opts.Now, opts.Log), opts.Now, opts.Log, controllerName(cfg.StateDir))
	e.replicator, e.collector = replicator.New(e.archive), gc.New(e.archive)
	e.workshop = recipe.New(e.archive)
	e.planner = planner.New(e.archive, e.workshop)
	if opts.NewHub != nil {
		e.hub = opts.NewHub(registry{e})
	}
	e.openDispatch()
	e.pipelines = e.newPipelines(cfg.StateDir)
	e.beat.Store(time.Now().UnixNano())
	e.file.text, _ = os.ReadFile(cfg.File)
	e.file.inForce = e.file.text
	facts, err := e.archive.Facts(ctx)
	if err == nil && facts.Archive == "" && opts.Mode != Create && !awaitsNodes(facts) {
		err = noCatalog(cfg)
	}
	if err == nil {
		err = e.configure(ctx, cfg, opts.Mode == Daemon)
	}
	if err == nil {
		err = e.openStreams(ctx, opts.NewLogs)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// Close closes the archive and lets go of the lock.
func (e *Engine) Close() error {
	e.closeStreams()
	e.workshop.Close()
	if e.hub != nil {
		e.hub.Close()
	}
	e.archive.Fleet.Close()
	return errors.Join(e.archive.DB.Close(), e.lock.Unlock())
}

// configure puts a configuration into force. On an error the old one stays.
func (e *Engine) configure(ctx context.Context, cfg *config.Config, check bool) error {
	inherited, err := metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) *journal.Setup {
		if r.Facts().InheritRules && !cfg.HasRules {
			return r.Setup()
		}
		return nil
	})
	if err != nil {
		return err
	}
	if inherited != nil {
		public, err := archive.PublicConfig(inherited)
		if err != nil {
			return err
		}
		inheriting := *cfg
		if inheriting.Rules, err = public.PolicyRules(); err != nil {
			return fmt.Errorf("the rules in the journal: %w", err)
		}
		cfg = &inheriting
	}
	if check {
		if err := e.checkRules(ctx, cfg); err != nil {
			return err
		}
	}
	if e.mode == Read {
		return e.archive.Fleet.ConfigureForReading(cfg)
	}
	old := e.archive.Fleet.Config()
	if err := e.archive.Fleet.Configure(cfg); err != nil {
		return err
	}
	if err = e.configureHub(ctx, cfg); err != nil && old != nil {
		return errors.Join(err, e.archive.Fleet.Configure(old), e.configureHub(ctx, old))
	}
	return err
}

// checkConfig refuses a configuration that only get, ls and where can do with.
func (e *Engine) checkConfig(ctx context.Context) error {
	_ = e.followFile(ctx) // the old configuration stays, and status says so
	return cmp.Or(e.archive.Fleet.Unopened(), e.checkRules(ctx, e.archive.Fleet.Config()))
}

// checkRules refuses rules that the stores can never meet. Commands that only
// get data out, or that put the stores right, do without it.
func (e *Engine) checkRules(ctx context.Context, cfg *config.Config) error {
	known, err := metadb.Get(ctx, e.archive.DB, (*metadb.Reader).Stores)
	var dropped []config.Store
	for _, s := range known {
		if _, configured := cfg.Store(s.Name); !configured && s.Pool() == "" {
			dropped = append(dropped, config.Store{Name: s.Name, Site: s.Site})
		}
	}
	return cmp.Or(err, cfg.CheckRules(dropped))
}

// begin comes before every command that changes anything.
func (e *Engine) begin(ctx context.Context, patience fleet.Patience) error {
	if e.mode == Read {
		return errors.New("the archive was opened only for reading")
	}
	if err := e.checkConfig(ctx); err != nil {
		return err
	}
	return e.beginWithPools(ctx, patience)
}

// followRules gives files their rules again if the patterns have changed, so
// that a command which only looks sees the truth. It never waits for the lock:
// whoever holds it does the same.
func (e *Engine) followRules(ctx context.Context) error {
	if changed, err := e.archive.RulesChanged(ctx); err != nil || !changed {
		return err
	}
	if err := e.checkConfig(ctx); err != nil {
		return err
	}
	if e.mode == Read {
		if locked, err := e.lock.TryLock(); err != nil || !locked {
			return err
		}
		defer e.lock.Unlock() //nolint:errcheck // Close unlocks again, and reports it
	}
	if err := e.archive.Begin(ctx, fleet.Brisk); archive.Fatal(ctx, err) {
		return err
	}
	return nil
}

// wake tells the daemon that there may be something to repair.
func (e *Engine) wake() {
	e.replicator.Rerank()
	select {
	case e.work <- struct{}{}:
	default:
	}
}
