package proof

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/mem"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/policies"
)

// The clock leaps by whole hours, so no record expires while a command runs.
const (
	trashTime   = 10*time.Hour + 30*time.Minute
	versionTime = 30*time.Hour + 30*time.Minute
)

// opCommit is what a hook is told for a commit of the catalog.
const opCommit storetest.Op = "commit"

var (
	ctx         = context.Background()
	quiet       = client.NoProgress
	errOutage   = errors.New("the store is switched off")
	errInjected = errors.New("injected fault")
)

// disk is a store that can be switched off.
type disk struct {
	*mem.Store
	name, site string
	off        atomic.Bool
	// resting says that it may be paused or draining.
	resting bool
	// egress, if set, has it read last.
	egress float64
}

// hook decides the fault of a call. The disk is nil for a commit.
type hook func(d *disk, op storetest.Op, object string) storetest.Fault

// lab is one controller, its stores, and the reference that says what they should hold.
type lab struct {
	*engine.Engine
	t     *testing.T
	state string
	disks []*disk
	clock *atomic.Int64
	hook  atomic.Pointer[hook]
	// shaken says that a fault was injected, so commands may fail until the next restart.
	shaken atomic.Bool

	mu    sync.Mutex
	rules policies.Rules
	// records is the reference, and pending what it becomes if the running command succeeds.
	records, pending reference
	contents         int
	// orphans are the objects that a lost catalog took all knowledge of with it.
	orphans         []string
	trace, breaches []string
}

func must[T any](value T, err error) func(*lab) T {
	return func(l *lab) T {
		l.t.Helper()
		l.check(err)
		return value
	}
}

func (l *lab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.fatalf("%v", err)
	}
}

func (l *lab) fatalf(format string, args ...any) {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.t.Fatalf("%s\nafter:\n  %s", fmt.Sprintf(format, args...), strings.Join(l.trace, "\n  "))
}

func (l *lab) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trace = append(l.trace, fmt.Sprintf(format, args...))
}

// blank makes a lab with a state folder and nothing else. The folder is in
// memory where that is possible, since no test here cuts the power.
func blank(t *testing.T) *lab {
	l := &lab{t: t, clock: new(atomic.Int64)}
	var err error
	if l.state, err = os.MkdirTemp("/dev/shm", "gems-proof-"); err != nil {
		l.state = t.TempDir()
	}
	t.Cleanup(func() {
		l.stop()
		l.check(os.RemoveAll(l.state))
	})
	return l
}

// newLab starts an archive on stores s0, s1 and so on. The first two share a site.
func newLab(t *testing.T, stores int, rules ...policies.Rule) *lab {
	l := blank(t)
	l.rules = rules
	l.clock.Store(time.Now().UnixNano())
	for i := range stores {
		l.disks = append(l.disks, &disk{Store: mem.New(), name: fmt.Sprint("s", i), site: fmt.Sprint("site", max(i, 1))})
	}
	l.start()
	must(l.Init(ctx))(l)
	return l
}

func rule(name string, copies int, stores ...string) policies.Rule {
	r := policies.Rule{Name: name, Copies: copies, MinCopies: copies, Sites: 1, Stores: stores}
	if name != "rest" {
		r.Match = []string{name + "/**"}
	}
	return r
}

// fork copies a lab's stores and reference to another host, which gets this
// catalog and is not started yet.
func (l *lab) fork(t *testing.T, catalog []byte) *lab {
	twin := blank(t)
	twin.rules, twin.records, twin.contents, twin.trace = l.rules, l.records, l.contents, slices.Clone(l.trace)
	twin.clock.Store(l.clock.Load())
	for _, d := range l.disks {
		clone := &disk{Store: d.Clone(), name: d.name, site: d.site, resting: d.resting}
		for _, claim := range clone.under("claims/") {
			clone.Drop(claim)
		}
		twin.disks = append(twin.disks, clone)
	}
	twin.restore(catalog)
	return twin
}

func (l *lab) now() time.Time { return time.Unix(0, l.clock.Add(1000)) }

func (l *lab) wait(hours int) {
	l.note("wait %dh", hours)
	l.clock.Add(int64(hours) * int64(time.Hour))
}

func (l *lab) config() *config.Config {
	daily := must(config.ParseSchedule("@daily"))(l)
	cfg := &config.Config{
		File: filepath.Join(l.state, "gems.yaml"), StateDir: l.state, Rules: l.rules, HasRules: true,
		Audit:  config.Audit{List: daily, Verify: daily, VerifyWithin: 1000 * time.Hour},
		Repair: config.Repair{Grace: 90 * time.Minute, Ranking: policies.Ranking{Order: policies.ByRisk}},
		GC:     config.GC{Schedule: daily, Trash: trashTime, Versions: versionTime, MaxTrim: 0.3},
		// At these prices even the smallest file is cheaper to make again.
		Plan:    config.Plan{Reuse: 0.1, Prices: config.Prices{Storage: 1e6, Compute: 0.085}},
		Recipes: config.Recipes{Executor: config.ExecutorLocal, Timeout: time.Minute},
	}
	for _, d := range l.disks {
		cfg.Stores = append(cfg.Stores, config.Store{
			Name: d.name, URL: "/" + d.name, Kind: config.KindDir, Site: d.site, Grace: cfg.Repair.Grace, Transfers: 2, StallTimeout: 10 * time.Minute,
			Price: config.Price{Egress: d.egress},
		})
	}
	return cfg
}

func (l *lab) fault(d *disk, op storetest.Op, object string) storetest.Fault {
	if d != nil && d.off.Load() {
		return storetest.Fault{Before: errOutage}
	}
	if h := l.hook.Load(); h != nil {
		return (*h)(d, op, object)
	}
	return storetest.Fault{}
}

func (l *lab) inject(h hook) { l.hook.Store(&h) }

func (l *lab) start() {
	l.Engine = must(engine.Open(ctx, l.config(), engine.Options{
		Mode: engine.Create, Now: l.now,
		OpenStore: func(c config.Store) (store.Store, error) {
			d := l.disk(c.Name)
			return storetest.Wrap(guarded{d, l}, func(_ context.Context, op storetest.Op, object string) storetest.Fault {
				return l.fault(d, op, object)
			}), nil
		},
		Commit: func(commit func() error) error {
			fault := l.fault(nil, opCommit, "")
			if fault.Before != nil {
				return fault.Before
			}
			return errors.Join(commit(), fault.After)
		},
	}))(l)
}

func (l *lab) stop() {
	if e := l.Engine; e != nil {
		l.Engine = nil
		l.check(e.Close())
	}
	l.hook.Store(nil)
	l.shaken.Store(false)
}

func (l *lab) restart() {
	l.note("restart")
	l.stop()
	l.start()
}

func (l *lab) setRules(rules ...policies.Rule) {
	l.note("rules %+v", rules)
	l.stop()
	l.rules = rules
	l.start()
}

func (l *lab) catalogPath() string { return filepath.Join(l.state, "catalog.db") }

// backup returns the catalog's bytes.
func (l *lab) backup() []byte {
	l.note("back up the catalog")
	l.stop()
	defer l.start()
	return must(os.ReadFile(l.catalogPath()))(l)
}

// restore stops the engine and replaces its catalog. With nil, the catalog is lost.
func (l *lab) restore(catalog []byte) {
	l.stop()
	l.check(os.WriteFile(l.catalogPath(), catalog, 0o600))
}

func (l *lab) disk(name string) *disk {
	return l.disks[slices.IndexFunc(l.disks, func(d *disk) bool { return d.name == name })]
}

func (l *lab) power(d *disk, on bool) {
	if d.off.Swap(!on) == on {
		l.note("%s on: %t", d.name, on)
	}
}

// calm reports whether nothing excuses a command for failing.
func (l *lab) calm() bool {
	return !l.shaken.Load() && !slices.ContainsFunc(l.disks, func(d *disk) bool { return d.off.Load() || d.resting })
}

func (d *disk) under(folders ...string) []string {
	return slices.DeleteFunc(d.Names(), func(name string) bool {
		return !slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name, folder) })
	})
}

// holdings lists the blobs and entries.
func (d *disk) holdings() []string { return d.under("blobs/", "journal/") }
