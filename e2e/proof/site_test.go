package proof

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/mem"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/policies"
)

const day = 24

// site is a lab whose configuration a test can tune, whose files are dated by
// its clock, and which has a Chirp catalog with servers in memory.
type site struct {
	*lab
	tune    func(*config.Config)
	catalog *httptest.Server
	queries atomic.Int64
	// servers has the disk at each port, and written the time of each disk's objects.
	servers, written sync.Map
}

type object struct {
	*disk
	name string
}

func newSite(t *testing.T, stores int, tune func(*site, *config.Config), rules ...policies.Rule) *site {
	s := &site{lab: newLab(t, stores)}
	s.rules, s.tune = rules, func(cfg *config.Config) { tune(s, cfg) }
	s.catalog = httptest.NewServer(http.HandlerFunc(s.list))
	t.Cleanup(s.catalog.Close)
	s.reopen()
	return s
}

func (s *site) list(w http.ResponseWriter, _ *http.Request) {
	s.queries.Add(1)
	listed := []map[string]any{}
	s.servers.Range(func(port, d any) bool {
		listed = append(listed, map[string]any{"type": "chirp", "name": d.(*disk).name, "address": "127.0.0.1", "port": port, "owner": d.(*disk).site, "avail": 1e9, "total": 1e9})
		return true
	})
	_ = json.MarshalWrite(w, listed) // the engine reports a bad answer
}

func (s *site) reopen() {
	s.stop()
	cfg := s.config()
	s.tune(cfg)
	s.Engine = must(engine.Open(ctx, cfg, engine.Options{Mode: engine.Create, Now: s.now, OpenStore: s.open}))(s.lab)
}

func (s *site) open(c config.Store) (store.Store, error) {
	find := func() *disk { return s.disk(c.Name) }
	if c.Pool != "" {
		find = func() (found *disk) {
			s.servers.Range(func(port, d any) bool {
				if c.Name == member(port.(int)) {
					found = d.(*disk)
				}
				return true
			})
			return found
		}
	}
	return storetest.Wrap(dated{s, find}, func(_ context.Context, op storetest.Op, name string) storetest.Fault {
		if find() == nil {
			return storetest.Fault{Before: errOutage}
		}
		return s.fault(find(), op, name)
	}), nil
}

// dated is whichever disk is at an address, with the site's clock.
type dated struct {
	site *site
	disk func() *disk
}

func (d dated) Prepare(context.Context) error { return nil }

func (d dated) Put(ctx context.Context, name string, body store.Body) error {
	d.site.written.Store(object{d.disk(), name}, d.site.now())
	return d.disk().Put(ctx, name, body)
}

func (d dated) Stat(ctx context.Context, name string) (store.Object, error) {
	o, err := d.disk().Stat(ctx, name)
	if at, known := d.site.written.Load(object{d.disk(), name}); known {
		o.Modified = at.(time.Time)
	}
	return o, err
}

func (d dated) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (int, error) {
	return d.disk().Read(ctx, name, offset, p, tick)
}

func (d dated) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	return d.disk().List(ctx, folder, visit)
}

func (d dated) Delete(ctx context.Context, name string) error { return d.disk().Delete(ctx, name) }

func (d dated) Space(ctx context.Context) (store.Space, error) { return d.disk().Space(ctx) }

func (s *site) addDisk(name string) *disk {
	d := &disk{Store: mem.New(), name: name, site: name}
	s.disks = append(s.disks, d)
	s.reopen()
	must(s.Init(ctx))(s.lab)
	return d
}

func (s *site) expect(ok bool, what string, evidence ...any) {
	s.t.Helper()
	if !ok {
		s.fatalf("expected %s; got %+v", what, evidence)
	}
}

func (s *site) status() client.Status { return must(s.Status(ctx))(s.lab) }

func (s *site) stateOf(name string) client.StoreStatus {
	stores := s.status().Stores
	if i := slices.IndexFunc(stores, func(row client.StoreStatus) bool { return row.Name == name }); i >= 0 {
		return stores[i]
	}
	return client.StoreStatus{}
}

// tend does what the daemon would.
func (s *site) tend() {
	s.t.Helper()
	for _, c := range []command{s.audit(true), s.repair(true), s.gc(true)} {
		s.check(s.do(c))
	}
}

func (s *site) expectHealthy() {
	s.t.Helper()
	status := s.status()
	s.expect(status.DegradedFiles+status.UnavailableFiles == 0 && status.Problems == 0, "all to be well", status)
	s.checkReadable()
}

func (d *disk) blobs() int { return len(d.under("blobs/")) }

func says(texts []string, phrase string) bool {
	return strings.Contains(strings.Join(texts, "\n"), phrase)
}
