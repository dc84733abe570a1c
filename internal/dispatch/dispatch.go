// Package dispatch is the control host's side of routed copies. For each copy
// that the queue admits it plans from the latest measurements, has a node carry
// the job, and tells the archive what the outcome proves. What nodes cannot or
// need not carry goes through the control host.
package dispatch

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// maxSpreading bounds the blobs whose latest receivers are remembered.
const maxSpreading = 1 << 16

// Dispatcher is an archive.Mover and a replicator.Network.
type Dispatcher struct {
	archive *archive.Archive
	// own is the archive's Mover, which needs no nodes.
	own     archive.Mover
	hub     mesh.Hub
	monitor *monitor
	// probing is held while links are probed, and asking counts the users who want it.
	probing chan struct{}
	asking  atomic.Int32
	// surveyAt is when links are next looked at unasked.
	surveyAt time.Time
	streamed atomic.Int64

	mu     sync.Mutex
	charts [2]chart
	orders []*Order
	// receivers has, for each blob that needs more copies, the stores that have just got one.
	receivers map[metadb.BlobID]policies.Set
	// fixed has the plans that are kept when replanning is switched off.
	fixed map[journey]route.Plan
}

// journey is what blobs that go the same way have in common.
type journey struct {
	from, permitted policies.Set
	to              policies.StoreID
}

// New takes the archive's Mover as its last resort. hub may be nil.
func New(a *archive.Archive, hub mesh.Hub) *Dispatcher {
	return &Dispatcher{
		archive: a, own: a.Mover, hub: hub, monitor: newMonitor(a.Now), probing: make(chan struct{}, 1),
		receivers: map[metadb.BlobID]policies.Set{}, fixed: map[journey]route.Plan{},
	}
}

func (d *Dispatcher) hasNodes() bool { return d.hub != nil && len(d.hub.Peers()) > 1 }

// ID is how hosts know a store.
func (*Dispatcher) ID(v *fleet.View, id policies.StoreID) mesh.StoreID {
	return mesh.StoreID(v.Member(id).Marker)
}

func (d *Dispatcher) ids(v *fleet.View, stores policies.Set) (ids []mesh.StoreID) {
	for id := range stores.All() {
		ids = append(ids, d.ID(v, id))
	}
	return ids
}

func member(v *fleet.View, id mesh.StoreID) fleet.Member {
	return v.Members[slices.IndexFunc(v.Members, func(m fleet.Member) bool { return m.Marker == string(id) })]
}

func sourcesOf(v *fleet.View, b metadb.Blob) policies.Set {
	return b.Good.Intersect(v.Reachable).Without(v.Paused)
}

// Request is what is planned for a blob's repair, but for the target.
func (d *Dispatcher) Request(v *fleet.View, b metadb.Blob) route.Request {
	settings := v.Config.Routing
	return route.Request{
		Size: b.Size, Sources: d.ids(v, sourcesOf(v, b)), Sites: carrierSites(v, b.Holding), Tradeoff: v.Config.Repair.Tradeoff,
		Limits: route.Limits{Routes: settings.Paths, NodesPerSite: settings.Nodes, NoCompress: settings.NoCompress, Way: route.Way(settings.Sharing)},
	}
}

// carrierSites lists the sites that may see a blob's bytes, or is nil if all may.
// Data that a rule keeps to some stores stays at the sites that could hold it in the clear.
func carrierSites(v *fleet.View, h policies.Holding) []string {
	rules := slices.Clone(h.Fence)
	for _, demand := range h.Demands {
		rules = append(rules, demand.Rule)
	}
	restricts := func(name string) bool {
		i := slices.IndexFunc(v.Rules, func(r policies.Rule) bool { return r.Name == name })
		return i < 0 && name != policies.DefaultRule || i >= 0 && len(v.Rules[i].Stores) > 0
	}
	if len(rules) > 0 && !slices.ContainsFunc(rules, restricts) {
		return nil
	}
	sites := []string{}
	for id := range v.Permitted(h).Without(v.Volunteered).All() {
		if c := v.Member(id).Config; c.Name != "" && c.KeyFile == "" {
			sites = append(sites, c.Site)
		}
	}
	return sites
}

// Carried is the stores that a node writes to.
func (d *Dispatcher) Carried(v *fleet.View) policies.Set {
	if !d.hasNodes() {
		return policies.Set{}
	}
	return d.chart(v, false).carried
}

// First chooses a blob's next target. A repair takes the most useful one. An
// order takes them as it was estimated: the cheapest and nearest first.
func (d *Dispatcher) First(v *fleet.View, b metadb.Blob, targets []policies.StoreID) policies.StoreID {
	var all policies.Set
	for _, id := range targets {
		all.Add(id)
	}
	o := d.orderFor(b, targets[0])
	if o == nil {
		return targets[0]
	}
	return o.first(b.Good, all, func() policies.StoreID {
		steps, _ := d.Planner(v).Spread(d.request(v, archive.CopyJob{Blob: b, Target: targets[0]}, o), d.ids(v, all.Intersect(o.terms.Stores)))
		if len(steps) == 0 {
			return targets[0]
		}
		return member(v, steps[0].Target).ID
	})
}

// request is Request for one job, under its order's terms if it has one.
func (d *Dispatcher) request(v *fleet.View, job archive.CopyJob, o *Order) route.Request {
	r := d.Request(v, job.Blob)
	r.Target, r.Readers = d.ID(v, job.Target), job.Readers
	if o != nil {
		r.Tradeoff, r.Squeeze = o.terms.Tradeoff, o.terms.Squeeze
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r.Fresh = d.ids(v, d.receivers[job.Blob.ID].Intersect(sourcesOf(v, job.Blob)))
	return r
}

// arrived remembers a receiver for as long as its blob has further to go.
func (d *Dispatcher) arrived(v *fleet.View, job archive.CopyJob) {
	b := job.Blob
	b.Good.Add(job.Target)
	done := len(v.Targets(policies.Placement{Holding: b.Holding, Size: b.Size})) == 0
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.receivers) >= maxSpreading {
		clear(d.receivers)
	}
	if d.receivers[b.ID] = d.receivers[b.ID].With(job.Target); done {
		delete(d.receivers, b.ID)
	}
}

// Sample compresses parts of a blob where it lies, if that costs nothing. Where
// no host can, it returns a Squeeze of no bytes.
func (d *Dispatcher) Sample(ctx context.Context, v *fleet.View, b metadb.Blob) (mesh.Squeeze, error) {
	if !d.hasNodes() {
		return mesh.Squeeze{}, nil
	}
	c, sites := d.chart(v, false), carrierSites(v, b.Holding)
	for id := range sourcesOf(v, b).All() {
		s := c.stores[id]
		for _, a := range s.Access {
			site := c.sites[a.Host]
			if s.Egress == 0 && (site == s.Site || v.Config.SiteNamed(s.Site).Egress == 0) && (sites == nil || slices.Contains(sites, site)) {
				return d.hub.Sample(ctx, mesh.Sample{Host: a.Host, Source: s.ID, Object: b.Object(), Size: b.Size})
			}
		}
	}
	return mesh.Squeeze{}, nil
}
