package replicator

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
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
	priority float64
	since    time.Time
	remedy   remedy
	// targets are where a blob of up to maxSize goes.
	targets []policies.StoreID
	maxSize int64
}

// rank returns the queue, most urgent first. It is worked out from the groups,
// so an outage or the passing of time rewrites nothing.
func rank(s *archive.Survey, failures map[metadb.BlobID]metadb.Failure) []item {
	oldest := map[metadb.GroupID]time.Time{}
	for _, f := range failures {
		oldest[f.Group] = earliest(oldest[f.Group], f.Since)
	}
	var queue []item
	for _, g := range s.Groups {
		if len(g.Demands) == 0 {
			continue
		}
		it := item{Group: g, since: earliest(onset(s, g), oldest[g.ID]), maxSize: blob.MaxSize}
		it.prescribe(s)
		good := g.Good & s.Reachable
		if it.remedy != waiting || good == 0 || !g.Journal && !s.Satisfied(g.Holding, s.Staying(g.Holding)) {
			it.priority = s.Priority(policies.Order(s.Config.Repair.Priority), g.Holding, s.Now.Sub(it.since))
			queue = append(queue, it)
		}
	}
	slices.SortStableFunc(queue, func(a, b item) int { return cmp.Compare(b.priority, a.priority) })
	return queue
}

// onset is when a group's trouble began.
func onset(s *archive.Survey, g metadb.Group) time.Time {
	var outage time.Time
	for id := range (g.Good &^ s.Reachable).All() {
		outage = earliest(outage, s.Member(id).DownSince)
	}
	if !outage.IsZero() && s.Satisfied(g.Holding, g.Good) {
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

func (it *item) prescribe(s *archive.Survey) {
	targetsFor := func(size int64) []policies.StoreID {
		return s.Targets(policies.Placement{Holding: it.Holding, Size: size})
	}
	it.targets = targetsFor(0)
	readable := it.Present()&s.Reachable != 0
	switch {
	case it.Journal && it.Good&s.Reachable == 0 && len(it.targets) > 0:
		it.remedy = rewriting
	case readable && len(it.targets) > 0:
		it.remedy = copying
		if len(targetsFor(it.maxSize)) == 0 {
			it.maxSize = int64(sort.Search(blob.MaxSize, func(size int) bool { return len(targetsFor(int64(size))) == 0 })) - 1
		}
	case readable && s.Mixed(it.Holding):
		it.remedy = repacking
	}
}
