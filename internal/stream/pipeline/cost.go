package pipeline

import (
	"context"
	"sync"

	"github.com/gems-archive/gems/client"
)

// meter counts what a quality has cost.
type meter struct {
	mu  sync.Mutex
	sum client.PipelineCost
}

func (m *meter) total() client.PipelineCost {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sum
}

func (m *meter) set(sum client.PipelineCost) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sum = sum
}

func (m *meter) add(more client.PipelineCost) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sum = client.PipelineCost{Dropped: m.sum.Dropped + more.Dropped, Reduced: m.sum.Reduced + more.Reduced, Late: m.sum.Late + more.Late}
}

// stamp keeps the counts in a source's marks, so that they are stored with the results.
func (m *meter) stamp(source flow) flow {
	return func(ctx context.Context, from mark, emit emitFunc) error {
		m.set(from.Cost)
		return source(ctx, from, func(entries []entry) error {
			sum := m.total()
			for i := range entries {
				if entries[i].reduced {
					sum.Reduced++
				}
				entries[i].after.Cost = sum
			}
			m.set(sum)
			return emit(entries)
		})
	}
}
