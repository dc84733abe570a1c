package archive

import (
	"errors"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/metadb"
)

func TestChangesShareACommitAndItsFateUnlessTheyConcernOneBlob(t *testing.T) {
	var commits, failed atomic.Int32
	refused := errors.New("the disk is full")
	db, err := metadb.Open(t.Context(), filepath.Join(t.TempDir(), "catalog.db"), metadb.Options{Now: time.Now, Commit: func(commit func() error) error {
		if commits.Add(1) == 2 {
			return refused
		}
		return commit()
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	var shared sharedCommits
	var others sync.WaitGroup
	blobs := []metadb.BlobID{1, 2, 3, 3}
	err = shared.update(t.Context(), db, 9, func(*metadb.Tx) {
		for _, id := range blobs {
			others.Go(func() {
				if errors.Is(shared.update(t.Context(), db, id, func(*metadb.Tx) {}), refused) {
					failed.Add(1)
				}
			})
		}
		for waiting := 0; waiting < len(blobs); runtime.Gosched() {
			shared.mu.Lock()
			waiting = len(shared.waiting)
			shared.mu.Unlock()
		}
	})
	if others.Wait(); err != nil || commits.Load() != 3 || failed.Load() != 3 {
		t.Errorf("%v after %d commits, and %d changes failed with the second", err, commits.Load(), failed.Load())
	}
}
