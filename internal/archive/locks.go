package archive

import (
	"sync"

	"github.com/gems-archive/gems/internal/blob"
)

// Locks keeps deletion apart from every other use of a blob. Whoever deletes
// never waits, so no two holders can wait for each other.
type Locks struct {
	mu   sync.Mutex
	held map[blob.Hash]*lock
}

type lock struct {
	sharers int
	// freed is set while the lock is exclusive, and closed at its end.
	freed chan struct{}
}

// Share locks a blob for reading, copying or deduplicating.
func (l *Locks) Share(hash blob.Hash) (unlock func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.entry(hash).freed != nil {
		freed := l.held[hash].freed
		l.mu.Unlock()
		<-freed
		l.mu.Lock()
	}
	held := l.held[hash]
	held.sharers++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if held.sharers--; held.sharers == 0 {
			delete(l.held, hash)
		}
	}
}

// TryExclusive locks a blob for deleting, unless it is in use.
func (l *Locks) TryExclusive(hash blob.Hash) (unlock func(), ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[hash] != nil {
		return nil, false
	}
	held := l.entry(hash)
	held.freed = make(chan struct{})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, hash)
		close(held.freed)
	}, true
}

func (l *Locks) entry(hash blob.Hash) *lock {
	if l.held == nil {
		l.held = map[blob.Hash]*lock{}
	}
	if l.held[hash] == nil {
		l.held[hash] = &lock{}
	}
	return l.held[hash]
}
