package archive

import (
	"context"
	"slices"
	"sync"

	"github.com/gems-archive/gems/metadb"
)

// sharedCommits lets copies that run at once share their transactions, and so
// their syncs. Nobody waits for company: a transaction takes whatever gathered
// during the one before.
type sharedCommits struct {
	mu      sync.Mutex
	waiting []sharedChange
	running bool
}

type sharedChange struct {
	blob  metadb.BlobID
	write func(*metadb.Tx)
	done  chan error
}

// update is db.Update for a change that concerns one blob.
func (s *sharedCommits) update(ctx context.Context, db *metadb.DB, id metadb.BlobID, write func(*metadb.Tx)) error {
	change := sharedChange{id, write, make(chan error, 1)}
	s.mu.Lock()
	if s.waiting = append(s.waiting, change); !s.running {
		s.running = true
		go s.drain(ctx, db)
	}
	s.mu.Unlock()
	return <-change.done
}

func (s *sharedCommits) drain(ctx context.Context, db *metadb.DB) {
	for batch := s.next(); len(batch) > 0; batch = s.next() {
		err := db.Update(ctx, func(tx *metadb.Tx) {
			for _, change := range batch {
				change.write(tx)
			}
		})
		for _, change := range batch {
			change.done <- err
		}
	}
}

// next takes one change for each blob, whose holding is worked out only when a transaction ends.
func (s *sharedCommits) next() (batch []sharedChange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(change sharedChange) bool {
		first := !slices.ContainsFunc(batch, func(other sharedChange) bool { return other.blob == change.blob })
		if first {
			batch = append(batch, change)
		}
		return first
	})
	s.running = len(batch) > 0
	return batch
}
