package replicator

import (
	"maps"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	// page is how many of a group's blobs are read at a time.
	page = 16
	// lookAhead bounds the items that are passed over because their targets are busy.
	lookAhead = 32
	// A rationed link is shared by few copies, so that each finishes soon.
	cappedHandlers = 2
	// firstHandlers run until the throughput says otherwise.
	firstHandlers = archive.Parallel / 2
	// maxCarried bounds the copies that nodes make at once. They hold no memory here.
	maxCarried = 128
	// yieldToUsersFor is how old a chore must be to run beside a user's put or get.
	yieldToUsersFor = 24 * time.Hour
	// firstCopyYieldsFor is the same for the copies that follow a first one on a node.
	firstCopyYieldsFor = 5 * time.Minute
)

// Job is one thing to do for one blob.
type Job struct {
	archive.CopyJob
	Score  policies.Score
	remedy remedy
	since  time.Time
	// carried says that a node will write it.
	carried bool
}

// Situation is what the scheduler is told besides the catalog.
type Situation struct {
	// Rerank says that the queue may have changed in ways that no ended job
	// explains: by findings, commands or age. A change in the stores' states is
	// noticed without it.
	Rerank bool
	// UsersBusy says that a put or a get is running.
	UsersBusy bool
	// Sent is how many bytes of a running job have moved.
	Sent func(metadb.BlobID) int64
	// ReadAhead says that a copy spends some of its time being read, hashed and
	// recorded, so that it takes more copies to keep a store writing.
	ReadAhead bool
	// Carried has the stores that nodes write to.
	Carried policies.Set
	// First, if set, chooses which of a blob's targets is served next.
	First func(metadb.Blob, []policies.StoreID) policies.StoreID
}

func (s Situation) withReadAhead(writes int) int {
	if s.ReadAhead {
		return writes + writes/2
	}
	return writes
}

// Decision is what to do now.
type Decision struct {
	Start []Job
	// Cancel lists running jobs to give up, and Hold those that stand still,
	// keeping what they have sent, until a later decision leaves them out.
	Cancel, Hold []metadb.BlobID
	// Bandwidth is the cap in bytes a second, or zero.
	Bandwidth int64
}

// Scheduler chooses what to repair. It has no goroutines and no clock: it is
// shown the catalog and told what has ended, and answers with decisions.
type Scheduler struct {
	request    client.RepairRequest
	background bool
	handlers   *policies.Handlers
	// capped says that the bandwidth cap has applied, so the speed shows nothing of the stores.
	capped   bool
	failures map[metadb.BlobID]metadb.Failure

	queue queue
	// rankedFor is the states of the stores that the queue was made for.
	rankedFor standing
	// progress has each queued group's place. Blobs in revisit may have joined a
	// group that is not queued, or behind its cursor.
	progress map[groupKey]*progress
	revisit  []metadb.BlobID

	running   map[metadb.BlobID]Job
	cancelled map[metadb.BlobID]bool
	// avoid has the targets that failed for each blob in this pass, and spent the
	// blobs for which nothing more is tried.
	avoid map[metadb.BlobID]policies.Set
	spent map[metadb.BlobID]bool
	// started counts the data bytes of the copies that were begun. At the last
	// ranking they and the waiting ones came to total, and queued blobs were waiting.
	started, total, queued int64
}

// groupKey tells a group from an earlier one with the same id.
type groupKey struct {
	id    metadb.GroupID
	since time.Time
}

type progress struct {
	queued bool
	cursor metadb.BlobID
	// home is where its last copy went. A group's blobs stay together: scattered,
	// every triple failure would lose some.
	home policies.Set
}

type standing struct {
	known, reachable, writable, inGrace, habitual, draining policies.Set
	config                                                  *config.Config
}

// NewScheduler starts a pass. A background one honours back-off.
func NewScheduler(req client.RepairRequest, background bool) *Scheduler {
	return &Scheduler{
		request: req, background: background, running: map[metadb.BlobID]Job{}, cancelled: map[metadb.BlobID]bool{},
		avoid: map[metadb.BlobID]policies.Set{}, spent: map[metadb.BlobID]bool{},
	}
}

// Next decides what to do now, and counts the jobs that it starts as running.
func (sc *Scheduler) Next(r *metadb.Reader, v *fleet.View, now Situation) Decision {
	var d Decision
	var open bool
	if d.Bandwidth, open = v.Config.Repair.BandwidthAt(v.Now); r.Facts().RepairPaused || !open && !sc.request.Now {
		for _, id := range slices.Sorted(maps.Keys(sc.running)) {
			sc.cancel(id, &d)
		}
		return d
	}
	if sc.request.Now {
		v.InGrace = policies.Set{}
	}
	sc.capped = sc.capped || d.Bandwidth > 0
	if sc.handlers == nil {
		sc.handlers = policies.NewHandlers(now.withReadAhead(firstHandlers), archive.Parallel, v.Now)
		if d.Bandwidth > 0 {
			sc.handlers = policies.NewHandlers(cappedHandlers, archive.Parallel, v.Now)
		}
	}
	sc.refresh(r, v, now.Rerank)
	turn := turn{Scheduler: sc, Situation: now, Decision: &d, reader: r, view: v}
	turn.fill()
	turn.hold()
	return d
}

// refresh brings the queue up to date: wholly if need be, else for the jobs that have ended.
func (sc *Scheduler) refresh(r *metadb.Reader, v *fleet.View, rerank bool) {
	if now := (standing{v.Known, v.Reachable, v.Writable(), v.InGrace, v.Habitual, v.Draining, v.Config}); rerank || now != sc.rankedFor {
		sc.failures, sc.rankedFor, sc.revisit = r.Failures(), now, nil
		sc.queue = rank(v, r.Groups(), sc.failures)
		sc.queue.items = slices.DeleteFunc(sc.queue.items, func(it *item) bool { return !sc.startable(it) })
		before := sc.progress
		sc.progress, sc.total, sc.queued = map[groupKey]*progress{}, sc.started, 0
		for _, it := range sc.queue.items {
			key := groupKey{it.ID, it.Since}
			sc.progress[key] = &progress{queued: true}
			if before[key] != nil {
				sc.progress[key].home = before[key].home
			}
			sc.total, sc.queued = sc.total+it.Bytes*int64(len(it.targets)), sc.queued+it.Blobs
		}
	}
	// A newcomer is scored as at the last ranking, or its age would count for more than the others'.
	now := v.Now
	v.Now = sc.queue.at
	for _, id := range sc.revisit {
		g, exists := r.GroupOf(id)
		if !exists {
			continue
		}
		key := groupKey{g.ID, g.Since}
		if sc.progress[key] == nil {
			sc.progress[key] = &progress{}
		}
		p := sc.progress[key]
		if p.cursor = min(p.cursor, id-1); !p.queued {
			if it := assess(v, g, sc.failures[id].Since); it != nil && sc.startable(it) {
				sc.queue.insert(it)
				p.queued = true
			}
		}
	}
	sc.revisit, v.Now = nil, now
}

func (sc *Scheduler) startable(it *item) bool {
	return it.remedy != waiting && (!it.Waits || sc.request.Now)
}

func (sc *Scheduler) cancel(id metadb.BlobID, d *Decision) {
	if !sc.cancelled[id] {
		sc.cancelled[id], d.Cancel = true, append(d.Cancel, id)
	}
}

// outcome is how a job ended.
type outcome int

const (
	succeeded outcome = iota
	// cancelled jobs go back into the queue.
	cancelled
	// failed jobs are tried on other targets.
	failed
	// hopeless jobs failed for a fault of the blob's own, and rest until the next pass.
	hopeless
)

func (sc *Scheduler) ended(j Job, outcome outcome, now time.Time) {
	id := j.Blob.ID
	delete(sc.running, id)
	delete(sc.cancelled, id)
	sc.revisit = append(sc.revisit, id)
	if outcome == hopeless || outcome != cancelled && j.remedy != copying {
		sc.spent[id] = true
	}
	if outcome == failed {
		sc.avoid[id] = sc.avoid[id].With(j.Target)
	}
	if outcome == succeeded {
		sc.handlers.Finished(j.Blob.Size, now)
	} else {
		sc.started -= j.dataBytes()
	}
}

func (j Job) dataBytes() int64 {
	if j.remedy != copying || j.Blob.Journal {
		return 0
	}
	return j.Blob.Size
}
