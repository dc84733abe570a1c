package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/policies"
)

const (
	// chartFor is how long a chart is used, unless something fails.
	chartFor = 100 * time.Millisecond
	// headroom has a plan try one route more than a shared limit leaves room for,
	// unless the limit has just been met. That is how one that has lifted is noticed.
	headroom = 1.1
)

// chart is the map at one moment. It never changes.
type chart struct {
	*route.Planner
	stores map[policies.StoreID]route.Store
	// sites has the site of each host that is alive.
	sites   map[mesh.Name]string
	carried policies.Set

	expires time.Time
	of      chartInputs
}

type chartInputs struct {
	config  *config.Config
	known   policies.Set
	version int64
}

// Planner plans over the hosts that are alive now.
func (d *Dispatcher) Planner(v *fleet.View) *route.Planner { return d.chart(v, false).Planner }

// Streamed plans for the control host alone, as it reaches every store.
func (d *Dispatcher) Streamed(v *fleet.View) *route.Planner {
	m := route.Map{Sites: sitesOf(v.Config), Hosts: []route.Host{{Name: mesh.Controller, Site: v.Config.Site}}}
	for _, s := range v.Members {
		m.Stores = append(m.Stores, storeOf(v, s, d.controllerAccess(s)))
	}
	return route.New(m)
}

// chart returns the current chart. With explore, it leaves headroom where trying costs nothing.
func (d *Dispatcher) chart(v *fleet.View, explore bool) chart {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, margin := &d.charts[0], 1.0
	if explore && !slices.ContainsFunc(v.Config.Sites, func(s config.Site) bool { return s.Egress > 0 || s.NodePrice > 0 }) {
		c, margin = &d.charts[1], headroom
	}
	if inputs := (chartInputs{v.Config, v.Known, d.monitor.version.Load()}); c.of != inputs || time.Now().After(c.expires) {
		began := time.Now()
		*c = d.draw(v, margin)
		c.expires, c.of = restAfter(began, chartFor), inputs
	}
	return *c
}

// restAfter is when to repeat work that grows with the square of the hosts, so that it takes a small share of the time.
func restAfter(began time.Time, least time.Duration) time.Time {
	const share = 20
	return time.Now().Add(max(least, share*time.Since(began)))
}

func (d *Dispatcher) draw(v *fleet.View, margin float64) chart {
	c := chart{stores: map[policies.StoreID]route.Store{}, sites: d.living()}
	c.sites[mesh.Controller] = v.Config.Site
	m, reaches := d.monitor.draw(c.sites, margin)
	m.Sites = sitesOf(v.Config)
	nodes := d.hasNodes()
	for _, s := range v.Members {
		var access []route.Access
		for _, h := range m.Hosts {
			i := slices.IndexFunc(reaches[h.Name], func(r mesh.Reach) bool { return string(r.Store) == s.Marker })
			if i >= 0 && h.Name != mesh.Controller && s.Config.KeyFile == "" && s.Pool() == "" {
				r, own := reaches[h.Name][i], s.Config.Node == string(h.Name)
				access = append(access, route.Access{Host: h.Name, Own: own, Mounted: !own && (r.Own || r.Mounted)})
				c.carried.Add(s.ID)
			}
		}
		// The control host reaches a node's folder only through that node.
		if s.Config.Kind != config.KindNode || s.Config.KeyFile != "" || !nodes {
			access = append(access, d.controllerAccess(s))
		}
		c.stores[s.ID] = storeOf(v, s, access...)
		m.Stores = append(m.Stores, c.stores[s.ID])
	}
	c.Planner = route.New(m)
	return c
}

// living returns the site of each host that is alive.
func (d *Dispatcher) living() map[mesh.Name]string {
	sites := map[mesh.Name]string{}
	if d.hub != nil {
		for _, p := range d.hub.Peers() {
			if d.hub.Alive(p.Name) {
				sites[p.Name] = p.Site
			}
		}
	}
	return sites
}

func (d *Dispatcher) controllerAccess(s fleet.Member) route.Access {
	node := mesh.Name(s.Config.Node)
	return route.Access{
		Host: mesh.Controller, Mounted: s.Config.Kind == config.KindDir,
		Read: d.monitor.speed(node, mesh.Controller), Write: d.monitor.speed(mesh.Controller, node),
	}
}

func storeOf(v *fleet.View, s fleet.Member, access ...route.Access) route.Store {
	return route.Store{ID: mesh.StoreID(s.Marker), Site: v.Stores[s.ID].Site, Egress: s.Config.Price.Egress, Access: access}
}

func sitesOf(cfg *config.Config) (sites []route.Site) {
	for _, s := range cfg.Sites {
		sites = append(sites, route.Site{Name: s.Name, Egress: s.Egress, NodePrice: s.NodePrice})
	}
	return sites
}

// draw returns the hosts, links and limits among some hosts, and the stores that each reaches.
func (m *monitor) draw(sites map[mesh.Name]string, margin float64) (chart route.Map, reaches map[mesh.Name][]mesh.Reach) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	limit := func(k key) float64 {
		switch g := m.gauges[k]; {
		case now.Sub(g.measured) > limitHolds:
			return 0
		case now.Before(m.settled[k].until):
			return g.Mean
		default:
			return margin * g.Mean
		}
	}
	reaches = map[mesh.Name][]mesh.Reach{}
	for name, site := range sites {
		h := m.host(name)
		reaches[name] = slices.DeleteFunc(slices.Clone(h.beat.Stores), func(r mesh.Reach) bool { return now.Before(h.doubted[r.Store]) })
		chart.Hosts = append(chart.Hosts, route.Host{
			Name: name, Site: site, Bandwidth: float64(h.beat.Bandwidth), Uplink: limit(of(uplink, name)), Downlink: limit(of(downlink, name)),
			Disk: m.gauges[of(disk, name)].Mean, Load: m.gauges[of(load, name)].Mean, FreeMemory: int64(m.gauges[of(memory, name)].Mean),
		})
	}
	slices.SortFunc(chart.Hosts, func(a, b route.Host) int { return cmp.Compare(a.Name, b.Name) })
	for k := range m.gauges {
		if k.kind == trunk {
			chart.Trunks = append(chart.Trunks, route.Trunk{From: k.from, To: k.to, Rate: limit(k)})
		}
	}
	for p, l := range m.links {
		chart.Links = append(chart.Links, route.Link{From: p.from, To: p.to, Rate: m.gauges[p.key()].Estimate, Down: l.broken})
	}
	return chart, reaches
}
