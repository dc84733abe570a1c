package policies

import (
	"cmp"
	"math"
	"slices"
)

// Trim says which copies of a needed blob may be deleted, and why.
type Trim struct {
	// Moved copies are on stores that drain or that they were told to leave.
	Moved Set
	// Shed copies go under disk pressure, though the count then falls below Copies.
	Shed Set
	// Surplus copies are more than any demand needs, or on a store that none allows.
	Surplus Set
	// Spare is the surplus that was made for readers. On a store past SpareAbove it counts as Moved.
	Spare Set
	// Litter is corrupt or half-made copies that good ones have replaced.
	Litter Set
	// Keep has to be reread before anything is deleted.
	Keep Set
}

// All is every copy that may go.
func (t Trim) All() Set { return t.Moved.Union(t.Shed).Union(t.Surplus).Union(t.Spare).Union(t.Litter) }

// Trim finds the copies that no demand needs. Only good copies in reach count
// as keepers, and a paused store is neither trimmed nor relied on.
func (w *World) Trim(h Holding, size int64) Trim { return w.TrimAsOf(w, h, size) }

// TrimAsOf is Trim, except that among copies that are otherwise alike, the one
// goes whose store was fullest earlier. So deleting does not change what a plan
// chose, while the present alone decides what is safe.
func (w *World) TrimAsOf(earlier *World, h Holding, size int64) Trim {
	keep := h.Good.Intersect(w.Reachable).Without(w.Paused)
	needs := w.Needs(h)
	if len(needs) == 0 || keep.Empty() {
		return Trim{}
	}
	permitted, leaving := w.Permitted(h), h.Leaving.Union(w.Draining)
	if h.Journal {
		return w.trimEntry(h, keep, permitted)
	}
	order, largest := slices.Collect(keep.All()), earlier.largestLimit()
	// Limits follow the free space, whose small changes must not change the choice.
	percent := func(id StoreID) float64 { return math.Floor(100 * earlier.Stores[id].load(0, largest)) }
	slices.SortStableFunc(order, func(a, b StoreID) int {
		return cmp.Or(
			first(!permitted.Has(a), !permitted.Has(b)),
			first(leaving.Has(a), leaving.Has(b)),
			first(h.Spare.Has(a), h.Spare.Has(b)),
			first(w.Scratch.Has(a), w.Scratch.Has(b)),
			first(w.Stores[a].Priced, w.Stores[b].Priced),
			first(w.Volunteered.Has(a), w.Volunteered.Has(b)),
			w.Stores[b].trust()-w.Stores[a].trust(),
			cmp.Compare(percent(b), percent(a)),
			cmp.Compare(earlier.Stores[b].Used, earlier.Stores[a].Used))
	})
	var t Trim
	// A copy that is about to leave must not make one that stays look surplus.
	for _, id := range order {
		rest := keep.Without(Only(id))
		switch {
		case leaving.Has(id) && w.Satisfied(h, rest):
			t.Moved.Add(id)
		case !leaving.Has(id) && (!permitted.Has(id) && w.Satisfied(h, rest) || w.Satisfied(h, rest.Intersect(permitted).Without(leaving))):
			w.addSurplus(&t, h, id)
		case h.Leaving.Has(id) && w.sheds(h, size, id, rest):
			t.Shed.Add(id)
		default:
			continue
		}
		keep = rest
	}
	if w.Satisfied(h, keep) {
		t.Litter = h.Corrupt.Union(h.Unsure).Intersect(w.Reachable).Without(w.Paused)
	}
	t.Keep = keep
	return t
}

func (w *World) addSurplus(t *Trim, h Holding, id StoreID) {
	switch {
	case !h.Spare.Has(id):
		t.Surplus.Add(id)
	case w.Stores[id].Fullness(0) > SpareAbove:
		t.Moved.Add(id)
	default:
		t.Spare.Add(id)
	}
}

// sheds reports whether a copy may go without replacement: its store is
// pressed, no other has room, and min_copies still holds.
func (w *World) sheds(h Holding, size int64, id StoreID, rest Set) bool {
	return w.Stores[id].Fullness(0) > FillTo && len(w.Targets(Placement{Holding: h, Size: size})) == 0 &&
		!slices.ContainsFunc(w.Needs(h), func(need Need) bool { return !w.Meets(need.Reduced(), rest) })
}

// trimEntry lets a journal entry leave a store once it is on as many others as
// its rule's data needs, or on all of them. Volunteers count only where they may
// hold every copy, and scratch only if there is nothing else.
func (w *World) trimEntry(h Holding, held, permitted Set) Trim {
	home := permitted.Without(w.Draining)
	need, keepers := w.Need(Demand{Rule: cmp.Or(h.Demands[0].Rule, DefaultRule)}), home
	if !need.PoolOnly {
		keepers = keepers.Without(w.Volunteered)
	}
	keepers = cmp.Or(keepers.Without(w.Scratch), keepers)
	keep := held.Intersect(keepers)
	if keep.Empty() || keep != keepers && keep.Len() < need.Copies {
		return Trim{}
	}
	away := w.Reachable.Without(w.Paused.Union(home))
	return Trim{Moved: h.Good.Intersect(away), Litter: h.Corrupt.Union(h.Unsure).Intersect(away), Keep: keep}
}

// Derivable reports whether everything in the blob could be made again.
func (w *World) Derivable(h Holding) bool {
	return !slices.ContainsFunc(w.Needs(h), func(need Need) bool { return !need.Derivable })
}

// CanLeave reports whether telling the copy on this store to leave would free
// its space: it can be moved, trimmed or shed. An ageing copy goes in any case.
func (w *World) CanLeave(h Holding, size int64, id StoreID) bool {
	if w.Ageing(h).Has(id) {
		return true
	}
	h.Leaving.Add(id)
	for _, target := range w.Targets(Placement{Holding: h, Size: size}) {
		h.Good.Add(target)
	}
	return !h.Journal && w.Trim(h, size).All().Has(id)
}
