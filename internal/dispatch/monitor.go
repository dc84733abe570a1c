package dispatch

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/metadb"
)

const (
	// limitHolds is how long a shared limit is believed without being seen again.
	limitHolds = 24 * time.Hour
	// doubtFor is how long a host is not used for a store that it proved not to reach.
	doubtFor = time.Hour
	// diskSample is enough bytes for a disk's speed to outweigh its latency.
	diskSample = 8 << 20
)

// linkBackoff is how long a link that fails rests.
var linkBackoff = sleep.Backoff{First: 5 * time.Second, Longest: 10 * time.Minute}

// kind is what a gauge measures. The catalog keeps these words.
type kind string

const (
	link     kind = "link"
	uplink   kind = "uplink"
	downlink kind = "downlink"
	trunk    kind = "trunk"
	disk     kind = "disk"
	load     kind = "load"
	memory   kind = "memory"
)

// key names a gauge. from and to are sites for a trunk, and otherwise hosts.
type key struct {
	kind     kind
	from, to string
}

func of(k kind, host mesh.Name) key { return key{kind: k, from: string(host)} }

// pair is one direction between two hosts.
type pair struct{ from, to mesh.Name }

func (p pair) key() key { return key{link, string(p.from), string(p.to)} }

type gauge struct {
	route.Estimate
	measured time.Time
}

type hostState struct {
	beat  mesh.Heartbeat
	heard time.Time
	// silent says that it has gone down, and has not been heard since.
	silent bool
	// jobs counts those that it is part of now.
	jobs     int
	received int64
	// disk has what is not yet enough for a sample.
	disk mesh.Flow
	// proven has the stores where the control host has seen what this host wrote,
	// and doubted those where it has not, until when.
	proven  map[mesh.StoreID]bool
	doubted map[mesh.StoreID]time.Time
}

type linkState struct {
	failures  int
	downUntil time.Time
	// broken outlasts the rest: it holds until the link has carried bytes again.
	broken bool
	// bulk counts the running jobs that are large enough to fill it.
	bulk int
	// gathered is not yet enough for a sample. It came within elapsed seconds.
	gathered mesh.Flow
	elapsed  float64
	latest   reading
	// recheck, if not zero, is how soon a link that has slowed is probed again.
	recheck time.Duration
}

// monitor keeps what heartbeats, probes and failures show of the hosts and links.
type monitor struct {
	now func() time.Time
	// version changes when a chart must be drawn again at once.
	version atomic.Int64

	mu     sync.Mutex
	gauges map[key]gauge
	// unsaved has the gauges that the catalog lacks.
	unsaved map[key]bool
	loaded  bool
	hosts   map[mesh.Name]*hostState
	links   map[pair]*linkState
	// flowing has the links that have given a reading lately.
	flowing map[pair]bool
	sites   map[mesh.Name]string
	probing metadb.Probing
	// settled has the limits that have been met lately, and are not tried for a while.
	settled map[key]pause
	// untested has the limits whose links have been probed alone, and not yet together.
	untested map[key]bool
	// readers counts the running copies that users wait for, by host.
	readers map[mesh.Name]int
}

func newMonitor(now func() time.Time) *monitor {
	return &monitor{
		now: now, gauges: map[key]gauge{}, unsaved: map[key]bool{}, hosts: map[mesh.Name]*hostState{},
		links: map[pair]*linkState{}, flowing: map[pair]bool{}, readers: map[mesh.Name]int{}, untested: map[key]bool{}, settled: map[key]pause{},
	}
}

func (m *monitor) host(name mesh.Name) *hostState {
	if m.hosts[name] == nil {
		m.hosts[name] = &hostState{proven: map[mesh.StoreID]bool{}, doubted: map[mesh.StoreID]time.Time{}}
	}
	return m.hosts[name]
}

func (m *monitor) link(p pair) *linkState {
	if m.links[p] == nil {
		m.links[p] = &linkState{}
	}
	return m.links[p]
}

func (m *monitor) observe(k key, sample float64) {
	g, now := m.gauges[k], m.now()
	m.set(k, g.Observe(sample, now.Sub(g.measured)))
}

// set replaces an estimate. One that knows nothing removes the gauge.
func (m *monitor) set(k key, e route.Estimate) {
	if m.gauges[k], m.unsaved[k] = (gauge{e, m.now()}), true; !e.Known() {
		delete(m.gauges, k)
	}
}

// heard takes a heartbeat in.
func (m *monitor) heard(beat mesh.Heartbeat, peers func() []mesh.Peer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h, now := m.host(beat.Host), m.now()
	if h.beat.Boot != beat.Boot || beat.Host == mesh.Controller || m.sites == nil {
		m.sites = map[mesh.Name]string{}
		for _, p := range peers() {
			m.sites[p.Name] = p.Site
		}
	}
	if h.beat.Boot != beat.Boot {
		// It may have started with another configuration.
		clear(h.proven)
		clear(h.doubted)
	}
	if h.beat.Boot != beat.Boot || len(h.beat.Stores) != len(beat.Stores) {
		m.version.Add(1)
	}
	elapsed := now.Sub(h.heard).Seconds()
	if h.silent {
		// Its clocks ran on while it did nothing.
		beat.Flows, beat.DiskBytes, beat.DiskSeconds = nil, 0, 0
	}
	h.beat, h.heard, h.silent = beat, now, false
	m.observe(of(load, beat.Host), beat.Load)
	m.observe(of(memory, beat.Host), float64(beat.FreeMemory))
	if h.disk.Bytes, h.disk.Seconds = h.disk.Bytes+beat.DiskBytes, h.disk.Seconds+beat.DiskSeconds; h.disk.Bytes >= diskSample {
		// Many small writes together say nothing of its speed.
		if beat.DiskBytes >= diskSample/2 {
			m.observe(of(disk, beat.Host), float64(h.disk.Bytes)/h.disk.Seconds)
		}
		h.disk = mesh.Flow{}
	}
	for _, flow := range beat.Flows {
		if _, known := m.sites[flow.From]; known && !m.host(flow.From).silent && flow.Bytes >= 0 && flow.Seconds > 0 {
			h.received += flow.Bytes
			m.flowed(pair{flow.From, beat.Host}, flow, elapsed)
		}
	}
}

// speed is a link's estimate, or zero.
func (m *monitor) speed(from, to mesh.Name) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.gauges[pair{from, to}.key()].Mean
}

// hopsOf lists the links of a route.
func hopsOf(r mesh.Route, host mesh.Name) []pair {
	pairs := make([]pair, len(r.Hops))
	for i := len(r.Hops) - 1; i >= 0; i-- {
		pairs[i], host = pair{r.Hops[i], host}, r.Hops[i]
	}
	return pairs
}

// use counts a job on its hosts and links, until done is called.
func (m *monitor) use(plan route.Plan, size int64, forReader bool) (done func()) {
	count := func(by int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, name := range plan.Hosts() {
			if m.host(name).jobs += by; forReader {
				m.readers[name] += by
			}
		}
		for _, r := range plan.Routes {
			for _, p := range hopsOf(r, plan.Host) {
				if size >= mesh.PieceSize {
					m.link(p).bulk += by
				}
			}
		}
	}
	count(1)
	return func() { count(-1) }
}

// isBusy reports whether either end of a link is part of a job.
func (m *monitor) isBusy(p pair) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.host(p.from).jobs+m.host(p.to).jobs > 0
}

// readersUse reports whether a user waits for a copy that any of these hosts is part of.
func (m *monitor) readersUse(hosts []mesh.Name) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range hosts {
		if m.readers[name] > 0 {
			return true
		}
	}
	return false
}

// expect is the bytes a second that a plan's routes would give as their links are now.
func (m *monitor) expect(plan route.Plan) (rate float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range plan.Routes {
		factor := 1.0
		if r.Compress {
			factor = plan.Factor
		}
		for _, p := range hopsOf(r, plan.Host) {
			if g := m.gauges[p.key()]; g.Known() {
				r.Rate = min(r.Rate, factor*g.Mean)
			}
		}
		rate += r.Rate
	}
	return rate
}

// failed keeps routes off a link until it has rested, and passed a check.
func (m *monitor) failed(p pair) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// The jobs that shared it all report one failure.
	if l, now := m.link(p), m.now(); !now.Before(l.downUntil) {
		l.downUntil = now.Add(linkBackoff.After(l.failures + 1))
		l.failures, l.broken = l.failures+1, true
		m.version.Add(1)
	}
}

// worked notes that a link has carried good bytes.
func (m *monitor) worked(p pair) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.link(p); !m.now().Before(l.downUntil) {
		l.failures, l.broken = 0, false
	}
}

// vouch records whether what a host wrote to a store was found there.
func (m *monitor) vouch(name mesh.Name, store mesh.StoreID, found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.host(name)
	if h.proven[store] = found; !found {
		h.doubted[store] = m.now().Add(doubtFor)
		m.version.Add(1)
	}
}

func (m *monitor) isProven(name mesh.Name, store mesh.StoreID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.host(name).proven[store]
}
