package replicator

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// remedy is what would help a blob.
type remedy int

const (
	// waiting: nothing can be done now.
	waiting remedy = iota
	// copying it to one more store.
	copying
	// repacking its files, because the pack may not go where they must.
	repacking
	// rewriting a journal entry from the catalog, because no copy is in reach.
	rewriting
)

// item is a group of blobs that is not as the rules want it.
type item struct {
	metadb.Group
	policies.Score
	since  time.Time
	remedy remedy
	// targets are where its blobs would go, room allowing.
	targets []policies.StoreID
}

// queue is the Problems, most urgent first. It is worked out from the groups,
// so an outage or the passing of time rewrites nothing.
type queue struct {
	items  []*item
	floors policies.Floors
	// at is when the items' ages were taken.
	at time.Time
}

func rank(v *fleet.View, groups []metadb.Group, failures map[metadb.BlobID]metadb.Failure) queue {
	oldest := map[metadb.GroupID]time.Time{}
	for _, f := range failures {
		oldest[f.Group] = earliest(oldest[f.Group], f.Since)
	}
	q := queue{floors: policies.Floors{}, at: v.Now}
	for _, g := range groups {
		if it := assess(v, g, oldest[g.ID]); it != nil {
			if q.items = append(q.items, it); it.remedy != waiting {
				q.floors.Note(it.Score)
			}
		}
	}
	q.settle()
	return q
}

// ahead orders the queue. Damage that is found on several stores at once gets
// its ids by chance, so those decide last.
func ahead(a, b *item) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), b.Corrupt.Compare(a.Corrupt), cmp.Compare(a.ID, b.ID))
}

// MeanPriority is the mean over all data blobs. Those that are in order or
// lost, or only have to move, count as zero.
func MeanPriority(v *fleet.View, groups []metadb.Group) float64 {
	var points, blobs float64
	for _, it := range rank(v, groups, nil).items {
		if !it.Chore && !it.Journal && it.Copies > 0 {
			points += it.Priority * float64(it.Blobs)
		}
	}
	for _, g := range groups {
		if !g.Journal {
			blobs += float64(g.Blobs)
		}
	}
	return points / max(blobs, 1)
}

// insert puts an item in its place, and behind it whatever has to yield to it.
func (q *queue) insert(it *item) {
	lowered := q.floors.Note(it.Score)
	q.floors.Apply(&it.Score)
	at, _ := slices.BinarySearchFunc(q.items, it, ahead)
	q.items = slices.Insert(q.items, at, it)
	if lowered && slices.ContainsFunc(q.items[:at], func(other *item) bool { return other.YieldsTo(it.Score) }) {
		q.settle()
	}
}

// settle applies the floors, and sorts.
func (q *queue) settle() {
	for _, it := range q.items {
		q.floors.Apply(&it.Score)
	}
	slices.SortFunc(q.items, ahead)
}

// assess returns a group's Problem, or nil if it has none. failing is when its
// repairs first failed, which no regrouping resets.
func assess(v *fleet.View, g metadb.Group, failing time.Time) *item {
	inOrder := !g.Journal && v.Satisfied(g.Holding, v.Staying(g.Holding))
	if len(g.Demands) == 0 || inOrder && g.Corrupt.Union(g.Spare).Empty() && len(g.Fence) == 0 {
		return nil
	}
	it := &item{Group: g, since: earliest(onset(v, g), failing), targets: v.Targets(policies.Placement{Holding: g.Holding})}
	good, readable := g.Good.Intersect(v.Reachable), g.Present().Overlaps(v.Reachable)
	switch {
	case g.Journal && good.Empty() && len(it.targets) > 0:
		it.remedy = rewriting
	case readable && len(it.targets) > 0:
		it.remedy = copying
	case readable && v.Mixed(g.Holding):
		it.remedy = repacking
	case !good.Empty() && (g.Journal || inOrder):
		return nil
	}
	p := policies.Problem{Holding: g.Holding, FileSize: g.FileSize, Age: v.Now.Sub(it.since)}
	if len(it.targets) > 0 {
		p.Target = policies.Only(it.targets[0])
	}
	it.Score = v.Score(v.Config.Repair.Ranking, p)
	return it
}

// onset is when a group's trouble began.
func onset(v *fleet.View, g metadb.Group) time.Time {
	var outage time.Time
	for id := range g.Good.Without(v.Reachable).All() {
		outage = earliest(outage, v.Member(id).DownSince)
	}
	if !outage.IsZero() && v.Satisfied(g.Holding, g.Good) {
		return outage
	}
	return earliest(g.Since, outage)
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// anySize is above that of any blob, even a simulated one.
const anySize = 1 << 50

// largestFit is the size of the largest blob of the item that some store has room for.
func (it *item) largestFit(v *fleet.View) int64 {
	tooLarge := func(size int) bool {
		return len(v.Targets(policies.Placement{Holding: it.Holding, Size: int64(size)})) == 0
	}
	if it.remedy != copying || !tooLarge(int(min(it.Bytes, max(it.MeanSize(), blob.MaxSize)))) {
		return anySize
	}
	return int64(sort.Search(int(it.Bytes), tooLarge)) - 1
}
