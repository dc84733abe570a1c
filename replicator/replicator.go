// Package replicator drains the queue of Problems, the most dangerous first. It
// only ever adds copies, so nothing brakes it but the bandwidth cap.
package replicator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

const (
	firstRetry = 30 * time.Second
	lastRetry  = 6 * time.Hour
	// A blob that has failed this often is parked: it is tried seldom, and shown to a person.
	parkedAfter = 6
	maxHistory  = 10
	// lookAgain is how soon a running pass notices what others have changed.
	lookAgain = 100 * time.Millisecond
)

// Options say what one pass does.
type Options struct {
	client.RepairRequest
	// Background passes honour back-off, and make way for those that users ask for.
	Background bool
	Progress   client.ProgressFunc
}

// Replicator runs passes, one at a time.
type Replicator struct {
	archive  *archive.Archive
	throttle *transfer.Throttle
	turn     *semaphore.Weighted
	// asking counts the users who wait for their turn.
	asking atomic.Int32
}

// New returns a Replicator.
func New(a *archive.Archive) *Replicator {
	return &Replicator{archive: a, throttle: transfer.NewThrottle(), turn: semaphore.NewWeighted(1)}
}

// HasWork reports whether a background pass would start anything.
func (rep *Replicator) HasWork(ctx context.Context) (bool, error) {
	return metadb.Get(ctx, rep.archive.DB, func(r *metadb.Reader) bool {
		return len(newScheduler(Options{Background: true}).next(r, rep.archive.SurveyIn(r), r.Failures())) > 0
	})
}

// result is how a job ended.
type result struct {
	job
	written int64
	err     error
}

// Run repairs until nothing more can be done now.
func (rep *Replicator) Run(ctx context.Context, opts Options) (report client.RepairReport, err error) {
	if !opts.Background {
		rep.asking.Add(1)
	}
	err = rep.turn.Acquire(ctx, 1)
	if !opts.Background {
		rep.asking.Add(-1)
	}
	if err != nil {
		return report, err
	}
	defer rep.turn.Release(1)
	failures, err := metadb.Get(ctx, rep.archive.DB, (*metadb.Reader).Failures)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sc, results := newScheduler(opts), make(chan result)
	for tick := time.Tick(lookAgain); ; {
		if err == nil && (!opts.Background || rep.asking.Load() == 0) {
			err = rep.startJobs(ctx, sc, failures, results)
			opts.Progress(client.Progress{Phase: "repairing", Done: report.CopiedBytes, Total: report.CopiedBytes + sc.left})
		}
		if err != nil {
			cancel()
		}
		if len(sc.running) == 0 {
			break
		}
		select {
		case done := <-results:
			err = cmp.Or(err, rep.conclude(ctx, sc, done, failures, &report))
		case <-tick:
		}
	}
	if err != nil {
		return report, err
	}
	return report, rep.tidy(ctx)
}

func (rep *Replicator) startJobs(ctx context.Context, sc *scheduler, failures map[metadb.BlobID]metadb.Failure, results chan<- result) error {
	rep.throttle.Set(rep.archive.Fleet.Config().Repair.Bandwidth)
	var jobs []job
	err := rep.archive.DB.View(ctx, func(r *metadb.Reader) { jobs = sc.next(r, rep.archive.SurveyIn(r), failures) })
	for _, j := range jobs {
		j.Pace = rep.throttle
		go func() {
			written, err := rep.do(ctx, j)
			results <- result{j, written, err}
		}()
	}
	return err
}

// do returns the data bytes that it wrote.
func (rep *Replicator) do(ctx context.Context, j job) (int64, error) {
	switch j.remedy {
	case rewriting:
		entries, err := metadb.Get(ctx, rep.archive.DB, func(r *metadb.Reader) []metadb.Entry { return r.Entries(metadb.Current, metadb.Stale) })
		entries = slices.DeleteFunc(entries, func(e metadb.Entry) bool { return e.ID != j.Blob.ID })
		return 0, cmp.Or(err, rep.archive.Rewrite(ctx, entries))
	case repacking:
		return rep.repack(ctx, j.Blob, "its files may no longer share a pack")
	}
	err := rep.archive.Copy(ctx, j.CopyJob)
	if errors.Is(err, transfer.ErrNoSource) && len(j.Blob.Rules) > 0 {
		written, cause := rep.repack(ctx, j.Blob, "every copy of its pack was damaged")
		if cause != nil && !archive.Fatal(ctx, cause) {
			cause = err
		}
		return written, cause
	}
	if err != nil || j.Blob.Journal {
		return 0, err
	}
	return j.Blob.Size, nil
}

func (rep *Replicator) repack(ctx context.Context, pack metadb.Blob, why string) (int64, error) {
	done, err := rep.archive.Repack(ctx, []metadb.Blob{pack}, why)
	if err == nil && len(done.Stuck) > 0 {
		err = errors.New(strings.Join(done.Stuck, "; "))
	}
	return done.WrittenBytes, err
}

func (rep *Replicator) conclude(ctx context.Context, sc *scheduler, done result, failures map[metadb.BlobID]metadb.Failure, report *client.RepairReport) error {
	id, noSource := done.Blob.ID, errors.Is(done.err, transfer.ErrNoSource)
	sc.ended(done.job, done.err != nil, noSource)
	report.CopiedBytes += done.written
	switch {
	case done.err == nil:
		report.Copies++
		delete(failures, id)
		return nil
	case errors.Is(done.err, archive.ErrNotNeeded):
		return nil
	case archive.Fatal(ctx, done.err):
		return done.err
	}
	report.Failures++
	rep.archive.Log.Warn().Str("object", done.Blob.Object()).Err(done.err).Msg("repair failed")
	return rep.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		// A store that has gone or filled up is no fault of this blob's, which is
		// tried again as soon as the stores allow.
		v := rep.archive.Fleet.ViewIn(tx.Reader)
		b, _ := tx.Blob(id)
		if done.remedy == copying && (!v.Writable().Has(done.Target) || b.Present()&v.Reachable == 0) {
			return
		}
		f := failures[id]
		f.Blob, f.Group, f.Since, f.Attempts = id, b.Group, earliest(f.Since, done.since), f.Attempts+1
		f.NextTry = v.Now.Add(min(firstRetry<<min(f.Attempts-1, 20), lastRetry))
		f.History = append(f.History[max(len(f.History)-maxHistory+1, 0):], client.Attempt{Time: v.Now, Error: done.err.Error()})
		failures[id] = f
		tx.SetFailure(f)
		tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "failed", Blob: b.Hash, Reason: done.err.Error()}})
	})
}

// tidy forgets the missing copies and the failures of blobs that are in order again.
func (rep *Replicator) tidy(ctx context.Context) error {
	return rep.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		s, queued := rep.archive.SurveyIn(tx.Reader), map[metadb.GroupID]bool{}
		for _, it := range rank(s, nil) {
			queued[it.ID] = true
		}
		for id, f := range tx.Failures() {
			if !queued[f.Group] {
				tx.ClearFailure(id)
			}
		}
		for _, g := range s.Groups {
			if g.Missing != 0 && !queued[g.ID] {
				tx.DropMissing(g.ID)
			}
		}
	})
}
