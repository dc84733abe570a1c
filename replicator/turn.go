package replicator

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// turn is one call of Next.
type turn struct {
	*Scheduler
	Situation
	*Decision
	reader *metadb.Reader
	view   *fleet.View
}

// fill goes down the queue and starts what it can. Groups that are used up leave it.
func (t turn) fill() {
	// When the bytes are rationed, nothing overtakes what is more urgent.
	strict := t.request.Limit > 0 || t.Bandwidth > 0
	var passed []*item
	rest := t.queue.items
	for len(rest) > 0 && len(passed) < lookAhead {
		it := rest[0]
		finished, full := t.take(it)
		if !finished && (full || strict) {
			break
		}
		if rest = rest[1:]; finished {
			t.progress[groupKey{it.ID, it.Since}].queued = false
		} else {
			passed = append(passed, it)
		}
	}
	t.queue.items = t.queue.items[len(t.queue.items)-len(rest)-len(passed):]
	copy(t.queue.items, passed)
}

// take starts what it can of one item. It reports whether it got to the item's
// end, and if not, whether that is because nothing more can start at all.
func (t turn) take(it *item) (finished, full bool) {
	if !t.hasHandler(it.Score) {
		return false, true
	}
	if t.UsersBusy && it.Chore && t.view.Now.Sub(it.since) < yieldToUsersFor {
		return false, false
	}
	p, fit := t.progress[groupKey{it.ID, it.Since}], it.largestFit(t.view)
	for {
		blobs := t.reader.BlobsIn(it.ID, p.cursor, fit, page)
		for _, b := range blobs {
			if j, ok := t.jobFor(it, p, b); ok {
				if !t.hasHandler(it.Score) {
					return false, true
				}
				if !t.makeRoom(j) {
					return false, false
				}
				t.running[b.ID], t.Start, p.home = j, append(t.Start, j), policies.Only(j.Target)
				t.started += j.dataBytes()
			}
			p.cursor = b.ID
		}
		if len(blobs) < page {
			return true, false
		}
	}
}

// jobFor checks a queued blob against the catalog as it is now. A stale one is dropped.
func (t turn) jobFor(it *item, p *progress, b metadb.Blob) (Job, bool) {
	_, running := t.running[b.ID]
	resting := t.background && t.avoid[b.ID] == 0 && t.view.Now.Before(t.failures[b.ID].NextTry)
	// The id of a group that has emptied may have gone to another.
	if running || resting || t.spent[b.ID] || !reflect.DeepEqual(b.Holding, it.Holding) {
		return Job{}, false
	}
	j := Job{CopyJob: archive.CopyJob{Blob: b, Avoid: t.avoid[b.ID], Urgent: t.request.Now}, Score: it.Score, remedy: it.remedy, since: it.since}
	if it.remedy != copying {
		return j, true
	}
	placement := policies.Placement{Holding: b.Holding, Size: b.Size, Avoid: j.Avoid}
	// Blobs that are moved to even out the stores go to the emptiest instead.
	if b.Leaving == 0 {
		placement.Prefer = p.home
	}
	targets := t.view.Targets(placement)
	if len(targets) > 0 {
		j.Target = targets[0]
	}
	return j, len(targets) > 0
}

// outranks reports whether work with this score goes ahead of a running job.
func (t turn) outranks(score policies.Score, j Job) bool {
	left := 1 - float64(t.Sent(j.Blob.ID))/float64(j.Blob.Size)
	return t.request.Limit == 0 && j.remedy == copying && t.view.Config.Repair.Ranking.Preempts(score, j.Score, left)
}

// hasHandler reports whether work with this score may start. The jobs that it
// outranks do not count, since they make way.
func (t turn) hasHandler(score policies.Score) bool {
	busy := 0
	for _, j := range t.running {
		if !t.outranks(score, j) {
			busy++
		}
	}
	lastCopies := score.Copies <= 1 && !score.Chore
	handlers := t.handlers.Count(t.queued, lastCopies, t.Bandwidth > 0)
	if t.UsersBusy && !lastCopies {
		handlers = 1
	}
	return busy < handlers && (t.request.Limit == 0 || t.started < t.request.Limit)
}

// makeRoom reports whether a job can start. If only outranked jobs stand in its
// way, it cancels the one that has sent least, and starts when that has ended.
func (t turn) makeRoom(j Job) bool {
	inTheWay := slices.Collect(maps.Values(t.running))
	if len(inTheWay) < archive.Parallel+spareHandlers {
		inTheWay = slices.DeleteFunc(inTheWay, func(other Job) bool { return other.remedy != copying || other.Target != j.Target })
		slots := t.view.Member(j.Target).Config.Transfers
		if j.remedy != copying || len(inTheWay) < slots-t.reserve(j, slots) {
			return true
		}
	}
	inTheWay = slices.DeleteFunc(inTheWay, func(other Job) bool { return !t.outranks(j.Score, other) })
	if len(inTheWay) > 0 && len(t.cancelled) == 0 {
		t.cancel(slices.MinFunc(inTheWay, func(a, b Job) int {
			return cmp.Or(cmp.Compare(t.Sent(a.Blob.ID), t.Sent(b.Blob.ID)), cmp.Compare(a.Blob.ID, b.Blob.ID))
		}).Blob.ID, t.Decision)
	}
	return false
}

// spareHandlers is how many jobs may run beyond the usual number while others are held.
const spareHandlers = 1

// reserve is how many of a store's slots a job leaves free for urgent work, so
// that this need not cancel it. That matters only where a copy takes long.
func (t turn) reserve(j Job, slots int) int {
	if slots > 1 && (j.Score.Chore || t.Bandwidth > 0 && j.Score.Copies > 1) {
		return 1
	}
	return 0
}

// hold stops the jobs that compete with one that outranks them.
func (t turn) hold() {
	for id, j := range t.running {
		for _, other := range t.running {
			if (t.Bandwidth > 0 || other.Target == j.Target) && t.outranks(other.Score, j) {
				t.Hold = append(t.Hold, id)
				break
			}
		}
	}
}
