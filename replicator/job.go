package replicator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

const (
	// A blob that has failed this often is parked: it is tried seldom, and shown to a person.
	parkedAfter = 6
	maxHistory  = 10
)

var repairBackoff = sleep.Backoff{First: 30 * time.Second, Longest: 6 * time.Hour}

// ErrCancelled is the error of a job that a Decision cancelled.
var ErrCancelled = errors.New("it made way for more urgent work")

// Result is how a job ended.
type Result struct {
	Job
	// Written counts data bytes.
	Written int64
	Err     error
}

// Do carries a job out.
func Do(ctx context.Context, a *archive.Archive, j Job) Result {
	result := Result{Job: j}
	switch j.remedy {
	case rewriting:
		entries, err := metadb.Get(ctx, a.DB, func(r *metadb.Reader) []metadb.Entry { return r.Entries(metadb.Current, metadb.Stale) })
		result.Err = cmp.Or(err, a.Rewrite(ctx, slices.DeleteFunc(entries, func(e metadb.Entry) bool { return e.ID != j.Blob.ID })))
	case repacking:
		result.Written, result.Err = repack(ctx, a, j.Blob, "its files may no longer share a pack")
	default:
		if result.Err = a.Copy(ctx, j.CopyJob); result.Err == nil {
			result.Written = j.dataBytes()
		} else if errors.Is(result.Err, transfer.ErrNoSource) && len(j.Blob.Rules) > 0 {
			var err error
			if result.Written, err = repack(ctx, a, j.Blob, "every copy of its pack was damaged"); err == nil || archive.Fatal(ctx, err) {
				result.Err = err
			}
		}
	}
	if result.Err != nil && errors.Is(context.Cause(ctx), ErrCancelled) {
		result.Err = ErrCancelled
	}
	return result
}

func repack(ctx context.Context, a *archive.Archive, pack metadb.Blob, why string) (int64, error) {
	done, err := a.Repack(ctx, []metadb.Blob{pack}, why)
	if err == nil && len(done.Stuck) > 0 {
		err = errors.New(strings.Join(done.Stuck, "; "))
	}
	return done.WrittenBytes, err
}

// Conclude takes note of a job's end, and records a failure. It returns only
// such errors as end the pass.
func (sc *Scheduler) Conclude(ctx context.Context, a *archive.Archive, done Result, report *client.RepairReport) error {
	report.CopiedBytes += done.Written
	id, outcome := done.Blob.ID, failed
	switch {
	case done.Err == nil:
		report.Copies++
		if done.Blob.Journal {
			report.JournalCopies++
		}
		outcome = succeeded
		delete(sc.failures, id)
	case errors.Is(done.Err, ErrCancelled):
		outcome = cancelled
	case errors.Is(done.Err, transfer.ErrNoSource), errors.Is(done.Err, archive.ErrOverBudget):
		outcome = hopeless
	}
	sc.ended(done.Job, outcome, a.Now())
	if outcome == succeeded || outcome == cancelled || errors.Is(done.Err, archive.ErrNotNeeded) || errors.Is(done.Err, archive.ErrOverBudget) {
		return nil
	}
	if archive.Fatal(ctx, done.Err) {
		return done.Err
	}
	report.Failures++
	a.Log.Warn().Str("object", done.Blob.Object()).Err(done.Err).Msg("repair failed")
	return a.DB.Update(ctx, func(tx *metadb.Tx) {
		v, f := a.Fleet.ViewIn(tx.Reader), sc.failures[id]
		b, _ := tx.Blob(id)
		f.Blob, f.Group, f.Since = id, b.Group, earliest(f.Since, done.since)
		defer func() {
			sc.failures[id] = f
			tx.SetFailure(f)
		}()
		// A store that has gone or filled up is no fault of this blob's, which keeps
		// its age and is tried again as soon as the stores allow.
		if done.remedy == copying && (!v.Writable().Has(done.Target) || !b.Present().Overlaps(v.Reachable)) {
			return
		}
		f.Attempts++
		f.NextTry = v.Now.Add(repairBackoff.After(f.Attempts))
		f.History = append(f.History[max(len(f.History)-maxHistory+1, 0):], client.Attempt{Time: v.Now, Error: done.Err.Error()})
		tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "failed", Blob: b.Hash, Reason: done.Err.Error()}})
	})
}

// Finish ends a pass: it forgets the missing copies, failures and boosts of
// blobs that are in order again, and reports whether repairs are paused.
func (sc *Scheduler) Finish(ctx context.Context, a *archive.Archive) (paused bool, err error) {
	err = a.DB.Update(ctx, func(tx *metadb.Tx) {
		groups, queued := tx.Groups(), map[metadb.GroupID]bool{}
		for _, it := range rank(a.Fleet.ViewIn(tx.Reader), groups, nil).items {
			queued[it.ID] = true
		}
		for id, f := range tx.Failures() {
			if !queued[f.Group] {
				tx.ClearFailure(id)
			}
		}
		for _, g := range groups {
			if !g.Missing.Empty() && !queued[g.ID] {
				tx.DropMissing(g.ID)
			}
			if g.Boosted && !queued[g.ID] {
				for _, b := range tx.BlobsIn(g.ID, 0, anySize, int(g.Blobs)) {
					tx.Boost(b.ID, false)
				}
			}
		}
		if paused = tx.Facts().RepairPaused; sc.handlers != nil && sc.handlers.Rate > 0 && !sc.capped {
			tx.ChangeFacts(func(f *metadb.Facts) { f.Throughput = int64(sc.handlers.Rate) })
		}
	})
	return paused, err
}
