package replicator

import (
	"time"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// page is how many of a group's blobs are read at a time.
const page = 16

// job is one thing to do for one blob.
type job struct {
	archive.CopyJob
	remedy remedy
	since  time.Time
}

// scheduler chooses what to start. It has no goroutines and does no I/O of its
// own: it is told what has ended, and shown the catalog.
type scheduler struct {
	Options
	running map[metadb.BlobID]job
	// writing counts the running copies by target.
	writing [policies.MaxStores]int
	// avoid has the targets that failed for each blob in this pass, and spent the
	// blobs for which nothing more is tried.
	avoid map[metadb.BlobID]policies.Set
	spent map[metadb.BlobID]bool
	// cursors say how far each group has been gone through. Blobs in revisit may
	// have joined a group behind its cursor.
	cursors map[cursorKey]metadb.BlobID
	revisit []metadb.BlobID
	// homes has the store that each group's last copy went to.
	homes map[cursorKey]policies.Set
	// started counts the data bytes of the copies that were begun, and left those still queued.
	started, left int64
}

// cursorKey tells a group from an earlier one with the same id.
type cursorKey struct {
	id    metadb.GroupID
	since time.Time
}

func newScheduler(opts Options) *scheduler {
	return &scheduler{
		Options: opts, running: map[metadb.BlobID]job{}, avoid: map[metadb.BlobID]policies.Set{},
		spent: map[metadb.BlobID]bool{}, cursors: map[cursorKey]metadb.BlobID{}, homes: map[cursorKey]policies.Set{},
	}
}

// next returns the jobs to start now, and counts them as running.
func (sc *scheduler) next(r *metadb.Reader, s *archive.Survey, failures map[metadb.BlobID]metadb.Failure) []job {
	if sc.Now {
		s.InGrace = 0
	}
	for _, id := range sc.revisit {
		if b, ok := r.Blob(id); ok {
			key := cursorKey{b.Group, s.Group(b.Group).Since}
			sc.cursors[key] = min(sc.cursors[key], id-1)
		}
	}
	sc.revisit, sc.left = nil, 0
	queue := rank(s, failures)
	for _, it := range queue {
		if it.remedy == copying {
			sc.left += it.Bytes * int64(len(it.targets))
		}
	}
	var jobs []job
	// When the bytes are rationed, nothing overtakes what is more urgent.
	strict := sc.Limit > 0 || s.Config.Repair.Bandwidth > 0
	for _, it := range queue {
		if it.remedy != waiting && !sc.take(r, s, it, failures, &jobs) && strict {
			break
		}
	}
	return jobs
}

// take starts what it can of one item, and reports whether it got to its end.
func (sc *scheduler) take(r *metadb.Reader, s *archive.Survey, it item, failures map[metadb.BlobID]metadb.Failure, jobs *[]job) bool {
	key := cursorKey{it.ID, it.Since}
	for len(sc.running) < archive.Parallel && (sc.Limit == 0 || sc.started < sc.Limit) {
		blobs := r.BlobsIn(it.ID, sc.cursors[key], it.maxSize, page)
		for _, b := range blobs {
			if j, ok := sc.jobFor(s, it, b, failures[b.ID]); ok {
				if !sc.hasRoom(s, j) {
					return false
				}
				sc.start(j)
				sc.homes[key] = policies.Only(j.Target)
				*jobs = append(*jobs, j)
			}
			sc.cursors[key] = b.ID
		}
		if len(blobs) < page {
			return true
		}
	}
	return false
}

func (sc *scheduler) jobFor(s *archive.Survey, it item, b metadb.Blob, failure metadb.Failure) (job, bool) {
	_, running := sc.running[b.ID]
	if running || sc.spent[b.ID] || sc.Background && sc.avoid[b.ID] == 0 && s.Now.Before(failure.NextTry) {
		return job{}, false
	}
	j := job{CopyJob: archive.CopyJob{Blob: b, Avoid: sc.avoid[b.ID], Urgent: sc.Now}, remedy: it.remedy, since: it.since}
	if it.remedy == copying {
		p := policies.Placement{Holding: b.Holding, Size: b.Size, Avoid: j.Avoid}
		// A group's blobs stay together: scattered, every triple failure would lose
		// some. Those that are moved to even out the stores go to the emptiest.
		if b.Leaving == 0 {
			p.Prefer = sc.homes[cursorKey{it.ID, it.Since}]
		}
		targets := s.Targets(p)
		if len(targets) == 0 {
			return j, false
		}
		j.Target = targets[0]
	}
	return j, true
}

func (sc *scheduler) hasRoom(s *archive.Survey, j job) bool {
	return len(sc.running) < archive.Parallel && (sc.Limit == 0 || sc.started < sc.Limit) &&
		(j.remedy != copying || sc.writing[j.Target] < s.Member(j.Target).Link.Transfers)
}

func (sc *scheduler) start(j job) {
	sc.running[j.Blob.ID] = j
	if j.remedy == copying {
		if sc.writing[j.Target]++; !j.Blob.Journal {
			sc.started += j.Blob.Size
		}
	}
}

// ended takes note of a job's end. After a failure the blob is tried on other
// targets, unless the fault lay with the blob itself.
func (sc *scheduler) ended(j job, failed, hopeless bool) {
	delete(sc.running, j.Blob.ID)
	sc.revisit = append(sc.revisit, j.Blob.ID)
	if hopeless || j.remedy != copying {
		sc.spent[j.Blob.ID] = true
	}
	if j.remedy != copying {
		return
	}
	if sc.writing[j.Target]--; failed {
		sc.avoid[j.Blob.ID] |= policies.Only(j.Target)
		if !j.Blob.Journal {
			sc.started -= j.Blob.Size
		}
	}
}
