package api

import (
	"sync"

	"github.com/gems-archive/gems/client"
)

// maxQueuedPhases bounds what a client that has stopped reading can pile up.
const maxQueuedPhases = 64

// progressQueue keeps the latest unsent report of each phase, so that the work
// never waits for the client.
type progressQueue struct {
	mu     sync.Mutex
	unsent []client.Progress
}

func (q *progressQueue) add(p client.Progress) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.unsent); n > 0 && (q.unsent[n-1].Phase == p.Phase || n == maxQueuedPhases) {
		q.unsent = q.unsent[:n-1]
	}
	q.unsent = append(q.unsent, p)
}

func (q *progressQueue) take() []client.Progress {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.unsent
	q.unsent = nil
	return taken
}
