// Package archive changes and reads the files of an archive: put, get, the
// trash, renames, and the journal commits behind them. It also holds what the
// roles share: the locks, the memory budget, and the copying of one blob. It
// never deletes a blob or an entry.
package archive

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

const (
	// Blobs in flight, for writing, for verifying and for users' reads.
	workBlobs, checkBlobs, readBlobs = 10, 6, 6
	// Parallel is how many blobs one job works on at a time.
	Parallel = 8
	// batchFiles bounds the files of one commit.
	batchFiles = 4096
)

// Archive is a catalog and its stores.
type Archive struct {
	DB    *metadb.DB
	Fleet *fleet.Fleet
	Now   func() time.Time
	Log   zerolog.Logger
	// Controller names this catalog in claims.
	Controller func(catalog string) string
	Locks      Locks
	// Mover is what the simulator replaces.
	Mover Mover

	work, checks, reads *transfer.Budget
	// naming is held from reading records until their changes are committed.
	naming *semaphore.Weighted
	// repacking lets one Repack run at a time, which bounds its memory.
	repacking sync.Mutex
	// resumed says that the commits which a crash interrupted have been settled.
	resumed bool
	// refused holds the names of objects in journal/ that proved not to be entries.
	refused sync.Map
	shared  sharedCommits
	swarms  swarms
	digests
}

// New returns an Archive.
func New(db *metadb.DB, stores *fleet.Fleet, now func() time.Time, log zerolog.Logger, controller func(catalog string) string) *Archive {
	a := &Archive{
		DB: db, Fleet: stores, Now: now, Log: log, Controller: controller,
		work: transfer.NewBudget(workBlobs), checks: transfer.NewBudget(checkBlobs), reads: transfer.NewBudget(readBlobs), naming: semaphore.NewWeighted(1),
	}
	a.Mover = byteMover{a}
	return a
}

// Facts reads the catalog's facts.
func (a *Archive) Facts(ctx context.Context) (metadb.Facts, error) {
	return metadb.Get(ctx, a.DB, (*metadb.Reader).Facts)
}

// ChangeFacts edits the catalog's facts.
func (a *Archive) ChangeFacts(ctx context.Context, change func(*metadb.Facts)) error {
	return a.DB.Update(ctx, func(tx *metadb.Tx) { tx.ChangeFacts(change) })
}

// Expiry is the times up to which the trash and earlier versions have expired now.
func (a *Archive) Expiry() metadb.Expiry {
	gc, now := a.Fleet.Config().GC, a.Now()
	return metadb.Expiry{Trash: now.Add(-gc.Trash), Versions: now.Add(-gc.Versions)}
}

// exclusively runs change while no other changes the records.
func (a *Archive) exclusively(ctx context.Context, change func() error) error {
	if err := a.naming.Acquire(ctx, 1); err != nil {
		return err
	}
	defer a.naming.Release(1)
	return change()
}
