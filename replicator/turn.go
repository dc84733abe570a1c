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
	// awaited has the stores where a job waits for room. Nothing less urgent takes it.
	awaited policies.Set
}

// fill goes down the queue and starts what it can. Groups that are used up leave it.
func (t *turn) fill() {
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
func (t *turn) take(it *item) (finished, full bool) {
	if !t.hasHandler(it.Score, false) && (t.Carried.Empty() || !t.hasHandler(it.Score, true)) {
		return false, true
	}
	if t.UsersBusy && t.yieldsToUsers(it) {
		return false, false
	}
	p, fit := t.progress[groupKey{it.ID, it.Since}], it.largestFit(t.view)
	for {
		blobs := t.reader.BlobsIn(it.ID, p.cursor, fit, page)
		for _, b := range blobs {
			if j, ok := t.jobFor(it, p, b); ok {
				if !t.hasHandler(it.Score, j.carried) {
					return false, t.Carried.Empty()
				}
				if j.remedy == copying && t.awaited.Has(j.Target) {
					return false, false
				}
				if !t.makeRoom(j) {
					if j.remedy == copying {
						t.awaited.Add(j.Target)
					}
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

func (t *turn) yieldsToUsers(it *item) bool {
	age := t.view.Now.Sub(it.since)
	return it.Chore && age < yieldToUsersFor || t.background && age < firstCopyYieldsFor && archive.OnlyOnNodes(t.view, it.Holding)
}

// jobFor checks a queued blob against the catalog as it is now. A stale one is dropped.
func (t *turn) jobFor(it *item, p *progress, b metadb.Blob) (Job, bool) {
	_, running := t.running[b.ID]
	resting := t.background && t.avoid[b.ID].Empty() && t.view.Now.Before(t.failures[b.ID].NextTry)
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
	if b.Leaving.Empty() {
		placement.Prefer = p.home
	}
	targets := t.view.Targets(placement)
	if len(targets) > 0 && b.Leaving.Empty() && p.home.Empty() && t.isBusy(targets[0]) {
		placement.Prefer = t.idleLike(targets[0], b.Good)
		targets = t.view.Targets(placement)
	}
	if len(targets) == 0 {
		return j, false
	}
	if j.Target = targets[0]; len(targets) > 1 && t.First != nil {
		j.Target = t.First(b, targets)
	}
	j.carried = t.Carried.Has(j.Target)
	return j, true
}

// isBusy reports whether a store is being sent as many copies as it takes at once.
func (t *turn) isBusy(id policies.StoreID) bool {
	return len(t.runningTo(id)) >= t.view.Member(id).Config.Transfers
}

func (t *turn) runningTo(id policies.StoreID) []Job {
	return slices.DeleteFunc(slices.Collect(maps.Values(t.running)), func(j Job) bool { return j.remedy != copying || j.Target != id })
}

// idleLike is the stores that could start on a group now, and that are as good a
// home for it as the best one but for being fuller. Without them, all the repairs
// after a failure would queue for the emptiest store.
func (t *turn) idleLike(best policies.StoreID, holders policies.Set) (idle policies.Set) {
	// Hazards differ a little by the stores' ages alone.
	const alike = 1.25
	v := t.view
	for id := range v.Writable().All() {
		s := v.Stores[id]
		if !s.Priced && s.Hazard <= alike*v.Stores[best].Hazard && s.Fullness(0) < policies.FillTo && !v.SiteOf(id).Overlaps(holders) && !t.isBusy(id) {
			idle.Add(id)
		}
	}
	return idle
}

// outranks reports whether work with this score goes ahead of a running job.
func (t *turn) outranks(score policies.Score, j Job) bool {
	left := 1 - float64(t.Sent(j.Blob.ID))/float64(j.Blob.Size)
	return t.request.Limit == 0 && j.remedy == copying && t.view.Config.Repair.Ranking.Preempts(score, j.Score, left)
}

// hasHandler reports whether work with this score may start, on this host or
// carried by nodes. The jobs that it outranks do not count, since they make way.
func (t *turn) hasHandler(score policies.Score, carried bool) bool {
	lastCopies, capped := score.Copies <= 1 && !score.Chore, t.Bandwidth > 0
	handlers := t.handlers.Count(t.queued, lastCopies, capped)
	switch {
	case t.UsersBusy && !lastCopies:
		handlers = 1
	case carried && !capped:
		handlers = maxCarried
	}
	busy := 0
	for _, j := range t.running {
		if (capped || carried == j.carried) && !t.outranks(score, j) {
			busy++
		}
	}
	return busy < handlers && (t.request.Limit == 0 || t.started < t.request.Limit)
}

// makeRoom reports whether a job can start. If only outranked jobs stand in its
// way, it cancels the one that has sent least, and starts when that has ended.
func (t *turn) makeRoom(j Job) bool {
	inTheWay := slices.DeleteFunc(slices.Collect(maps.Values(t.running)), func(other Job) bool { return other.carried })
	if j.carried || len(inTheWay) < archive.Parallel+spareHandlers {
		inTheWay = t.runningTo(j.Target)
		if j.remedy != copying || len(inTheWay) < t.slots(j, inTheWay) {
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

// slots is how many copies may be under way to a job's target, beside which it would run.
func (t *turn) slots(j Job, beside []Job) int {
	writes := t.view.Member(j.Target).Config.Transfers
	switch {
	case writes > 1 && (j.Score.Chore || t.Bandwidth > 0 && j.Score.Copies > 1):
		// Where a copy takes long, one is left free, so that urgent work need not cancel it.
		return writes - 1
	case t.Bandwidth > 0 || j.carried || slices.ContainsFunc(beside, func(other Job) bool { return t.outranks(j.Score, other) || t.outranks(other.Score, j) }):
		// A copy that is held keeps its turn to write, so none may have to wait for one.
		return writes
	}
	return t.withReadAhead(writes)
}

// hold stops the jobs that compete with one that outranks them.
func (t *turn) hold() {
	for id, j := range t.running {
		for _, other := range t.running {
			if (t.Bandwidth > 0 || other.Target == j.Target) && t.outranks(other.Score, j) {
				t.Hold = append(t.Hold, id)
				break
			}
		}
	}
}
