package relay

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
)

// meter counts bytes against the time in which anything was waiting for them, so
// transfers that share a link or a disk add up to its real speed.
type meter struct {
	mu      sync.Mutex
	waiting int
	// since starts the busy time that is not counted yet, and heard is when bytes last came.
	since, heard time.Time
	counted      mesh.Flow
}

func (m *meter) settle() {
	now := time.Now()
	if m.waiting > 0 {
		m.counted.Seconds += now.Sub(m.since).Seconds()
	}
	m.since = now
}

func (m *meter) begin() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settle()
	m.waiting++
}

func (m *meter) end(bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settle()
	m.waiting--
	m.counted.Bytes += int64(bytes)
}

// add counts bytes that came. heldBack says that another link may have slowed them.
func (m *meter) add(bytes int, heldBack bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counted.Bytes += int64(bytes)
	m.counted.Relayed = m.counted.Relayed || heldBack
	if bytes > 0 {
		m.heard = time.Now()
	}
}

func (m *meter) silence() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.heard)
}

// drain returns what was counted, and starts again. Time with no bytes is carried
// over unless it is long, as it is then only the start of a transfer.
func (m *meter) drain() (flow mesh.Flow) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.settle(); m.counted.Bytes > 0 || m.counted.Seconds > 1 {
		flow, m.counted = m.counted, mesh.Flow{}
	}
	return flow
}

// inflows has a meter for each host that this one has pulled from.
type inflows struct{ meters sync.Map }

func (f *inflows) from(host mesh.Name) *meter {
	m, ok := f.meters.Load(host)
	if !ok {
		m, _ = f.meters.LoadOrStore(host, new(meter))
	}
	return m.(*meter)
}

func (f *inflows) drain() (flows []mesh.Flow) {
	for host, m := range f.meters.Range {
		if flow := m.(*meter).drain(); flow.Seconds > 0 {
			flow.From = host.(mesh.Name)
			flows = append(flows, flow)
		}
	}
	slices.SortFunc(flows, func(a, b mesh.Flow) int { return cmp.Compare(a.From, b.From) })
	return flows
}
