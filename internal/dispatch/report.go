package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/metadb"
)

// Links describes the map. Without a hub, that is as gemsd last saved it.
func (d *Dispatcher) Links(ctx context.Context) (client.LinkMap, error) {
	nodes, err := metadb.Get(ctx, d.archive.DB, (*metadb.Reader).Nodes)
	if err = cmp.Or(err, d.load(ctx)); err != nil {
		return client.LinkMap{}, err
	}
	cfg := d.archive.Fleet.Config()
	report := client.LinkMap{ProbeBudget: cfg.Nodes.ProbeBudget, StreamedBytes: d.streamed.Load()}
	if nodes = slices.DeleteFunc(nodes, func(n metadb.Node) bool { return n.Key == nil }); len(nodes) == 0 {
		return report, nil
	}
	sites := map[mesh.Name]string{}
	for _, n := range slices.Insert(nodes, 0, metadb.Node{Name: string(mesh.Controller), Site: cfg.Site}) {
		name, state := mesh.Name(n.Name), client.NodeDown
		if d.hub == nil {
			state = client.NodeJoined
		} else if d.hub.Alive(name) {
			state = client.NodeUp
		}
		sites[name], report.Hosts = n.Site, append(report.Hosts, client.LinkHost{Name: n.Name, Site: n.Site, State: state})
	}
	chart, _ := d.monitor.draw(sites, 1)
	report.LRO = route.New(chart).LRO()
	d.monitor.describe(&report, cfg, sites)
	if d.hub == nil {
		report.Notes = append(report.Notes, "gemsd is not running, so these are its last measurements.")
	}
	return report, nil
}

func (m *monitor) describe(report *client.LinkMap, cfg *config.Config, sites map[mesh.Name]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	report.ProbedBytes = m.probedToday().Bytes
	for i := range report.Hosts {
		h := &report.Hosts[i]
		name := mesh.Name(h.Name)
		h.Disk, h.Load, h.FreeMemory = m.measure(of(disk, name)), m.measure(of(load, name)), m.measure(of(memory, name))
		h.Uplink, h.Downlink, h.ReceivedBytes = m.measure(of(uplink, name)), m.measure(of(downlink, name)), m.host(name).received
	}
	unmeasured := len(sites) * (len(sites) - 1)
	for p, l := range m.links {
		from, fromKnown := sites[p.from]
		to, toKnown := sites[p.to]
		row := client.Link{From: string(p.from), To: string(p.to), Speed: m.measure(p.key()), Egress: egress(cfg, from, to), Down: l.broken}
		if fromKnown && toKnown && (row.Speed != nil || row.Down) {
			report.Links, unmeasured = append(report.Links, row), unmeasured-1
		} else if fromKnown && toKnown && !l.latest.at.IsZero() {
			// It has carried bytes, but something else set their pace.
			report.Links = append(report.Links, row)
		}
	}
	for k := range m.gauges {
		if k.kind == trunk {
			report.Trunks = append(report.Trunks, client.Link{From: k.from, To: k.to, Speed: m.measure(k), Egress: egress(cfg, k.from, k.to)})
		}
	}
	for _, links := range [][]client.Link{report.Links, report.Trunks} {
		slices.SortFunc(links, func(a, b client.Link) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	}
	if unmeasured > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("%s not been measured, and plans guess; `gemsctl links --probe` measures priced links too.", fleet.Count(unmeasured, "link has", "links have")))
	}
}

func (m *monitor) measure(k key) *client.Measure {
	if g := m.gauges[k]; g.Known() {
		return &client.Measure{Mean: g.Mean, Deviation: g.Deviation(), Measured: g.measured}
	}
	return nil
}

// egress is the price of a GB from one site to another.
func egress(cfg *config.Config, from, to string) float64 {
	if from == to {
		return 0
	}
	return cfg.SiteNamed(from).Egress
}
