package gc

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// markLimit bounds the blobs of one group that one call marks.
const markLimit = 10_000

// Relieve marks copies to leave the stores that are too full, derivable and
// large data first. It only records intent: the replicator moves what it can,
// and a pass deletes what has moved or may be shed.
func Relieve(ctx context.Context, a *archive.Archive) error {
	s, err := metadb.Get(ctx, a.DB, a.SurveyIn)
	if err != nil {
		return err
	}
	for _, g := range s.Groups {
		if stuck(s, g) {
			err = cmp.Or(err, a.DB.Update(ctx, func(tx *metadb.Tx) { tx.Stay(g.ID) }))
		}
	}
	for id := range s.InService().All() {
		if s.Stores[id].Fullness(0) > policies.ShedAbove {
			err = cmp.Or(err, a.DB.Update(ctx, func(tx *metadb.Tx) { relieve(tx, a.SurveyIn(tx.Reader), id) }))
		}
	}
	return err
}

// stuck reports whether a group's copies were told to leave, and now cannot.
func stuck(s *archive.Survey, g metadb.Group) bool {
	for id := range g.Leaving.All() {
		if s.CanLeave(g.Holding, g.MeanSize(), id) {
			return false
		}
	}
	return !g.Leaving.Empty()
}

// Squeezed is the stores that are too full and have irreplaceable data with
// nowhere to go, and the bytes that they have too many.
func Squeezed(s *archive.Survey) (stores policies.Set, excess int64) {
	for id := range s.InService().All() {
		cornered := func(g metadb.Group) bool {
			return !g.Journal && len(g.Demands) > 0 && g.Good.Has(id) && !s.Derivable(g.Holding) &&
				len(destinations(s, metadb.Blob{Holding: g.Holding, Size: g.MeanSize()}, id)) == 0
		}
		if over := excessOn(s, id); s.Stores[id].Fullness(0) > policies.ShedAbove && over > 0 && slices.ContainsFunc(s.Groups, cornered) {
			stores, excess = stores.With(id), excess+over
		}
	}
	return stores, excess
}

// excessOn is what has to leave a store besides what is on its way out.
func excessOn(s *archive.Survey, id policies.StoreID) int64 {
	excess := s.Stores[id].Used - int64(policies.FillTo*float64(s.Stores[id].Limit))
	for _, g := range s.Groups {
		if len(g.Demands) == 0 && g.Present().Has(id) || g.Leaving.Has(id) {
			excess -= g.Bytes
		}
	}
	return excess
}

func relieve(tx *metadb.Tx, s *archive.Survey, id policies.StoreID) {
	excess := excessOn(s, id)
	for _, b := range movable(tx.Reader, s, id) {
		if excess <= 0 {
			return
		}
		if s.CanLeave(b.Holding, b.Size, id) {
			for _, target := range destinations(s, b, id) {
				s.Stores[target].Used += b.Size
			}
			tx.MarkLeaving(b.ID, id)
			excess -= b.Size
		}
	}
}

// movable lists a store's data in the order in which it gives way: derivable
// first, then large.
func movable(r *metadb.Reader, s *archive.Survey, id policies.StoreID) []metadb.Blob {
	var blobs []metadb.Blob
	rank := map[metadb.GroupID]int{}
	for _, g := range s.Groups {
		if g.Journal || len(g.Demands) == 0 || !g.Good.Without(g.Leaving).Has(id) {
			continue
		}
		blobs = append(blobs, r.LargestIn(g.ID, markLimit)...)
		if s.Derivable(g.Holding) {
			rank[g.ID] = -1
		}
	}
	slices.SortStableFunc(blobs, func(a, b metadb.Blob) int {
		return cmp.Or(rank[a.Group]-rank[b.Group], min(len(a.Rules), 1)-min(len(b.Rules), 1), cmp.Compare(b.Size, a.Size))
	})
	return blobs
}

// destinations is where a blob would be copied if it had to leave a store.
func destinations(s *archive.Survey, b metadb.Blob, from policies.StoreID) []policies.StoreID {
	b.Leaving.Add(from)
	return s.Targets(policies.Placement{Holding: b.Holding, Size: b.Size})
}

// Rebalance marks copies to move from fuller stores to emptier ones, as long as
// that evens them out. Nothing is moved to or from a store that charges for reads.
func Rebalance(ctx context.Context, a *archive.Archive, dryRun bool) (report client.RebalanceReport, err error) {
	err = a.DB.Update(ctx, func(tx *metadb.Tx) {
		s, moved := a.SurveyIn(tx.Reader), map[metadb.BlobID]bool{}
		queues := map[policies.StoreID][]metadb.Blob{}
		for id := range s.InService().All() {
			if !s.Stores[id].Priced {
				queues[id] = movable(tx.Reader, s, id)
			}
		}
		for len(queues) > 0 {
			from := fullest(s, queues)
			if len(queues[from]) == 0 {
				delete(queues, from)
				continue
			}
			b := queues[from][0]
			queues[from] = queues[from][1:]
			to := destinations(s, b, from)
			if moved[b.ID] || !b.Leaving.Empty() || len(to) != 1 || !s.Satisfied(b.Holding, s.Staying(b.Holding)) ||
				s.Stores[to[0]].Priced || s.Load(to[0], b.Size) >= s.Load(from, 0) || s.Load(to[0], 0) >= s.Load(from, -b.Size) {
				continue
			}
			s.Stores[from].Used -= b.Size
			s.Stores[to[0]].Used += b.Size
			if moved[b.ID], report.MovedBytes = true, report.MovedBytes+b.Size; !dryRun {
				tx.MarkLeaving(b.ID, from)
			}
		}
		for _, m := range s.Members {
			report.Stores = append(report.Stores, client.StoreMove{Name: m.Name, Before: m.Used, After: s.Stores[m.ID].Used})
		}
	})
	return report, err
}

func fullest(s *archive.Survey, among map[policies.StoreID][]metadb.Blob) policies.StoreID {
	return slices.MaxFunc(slices.Sorted(maps.Keys(among)), func(a, b policies.StoreID) int { return cmp.Compare(s.Load(a, 0), s.Load(b, 0)) })
}
