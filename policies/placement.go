package policies

import "slices"

// A store sheds once it is fuller than ShedAbove, down to FillTo, and takes
// optional copies only up to FillTo. The gap keeps counts from oscillating.
const (
	ShedAbove = 0.95
	FillTo    = 0.90
)

// Holding is what is wanted of a blob and where its copies are. Blobs with
// equal holdings are judged together.
type Holding struct {
	// Demands is empty for a blob that nothing needs.
	Demands []Demand `json:"demands,omitempty"`
	// Fence lists the rules that all have to allow a store before a pack may go there.
	Fence []string `json:"fence,omitempty"`
	// Journal entries go to every store that their one demand's rule allows.
	Journal bool `json:"journal,omitzero"`
	// Grain is the number of bits in its files' mean size, so that a group's files are alike.
	Grain int `json:"grain,omitzero"`
	// Boosted blobs go first, until they are in order.
	Boosted bool `json:"boosted,omitzero"`

	Good Set `json:"good,omitzero"`
	// Spare copies were made for a reader. They stand in until the rule has its own, and are the first to go.
	Spare Set `json:"spare,omitzero"`
	// Leaving copies are good, but their store wants them moved.
	Leaving    Set `json:"leaving,omitzero"`
	Missing    Set `json:"missing,omitzero"`
	Corrupt    Set `json:"corrupt,omitzero"`
	Unreadable Set `json:"unreadable,omitzero"`
	// Unsure copies were being written or deleted, and may or may not exist.
	Unsure Set `json:"unsure,omitzero"`
}

// Present is every store that may have bytes under the blob's name.
func (h Holding) Present() Set { return h.Good.Union(h.Corrupt).Union(h.Unreadable).Union(h.Unsure) }

// Needs resolves every demand of a holding.
func (w *World) Needs(h Holding) []Need {
	needs := make([]Need, len(h.Demands))
	for i, d := range h.Demands {
		needs[i] = w.Need(d)
		if h.Journal {
			allowed := needs[i].Allowed
			if d.Rule == "" {
				allowed = w.inUse()
			}
			all := max(allowed.Without(w.Draining).Len(), 1)
			needs[i] = Need{Copies: all, MinCopies: all, Allowed: allowed, Value: 1, PoolOnly: true}
		}
	}
	return needs
}

// Permitted is where the blob may be.
func (w *World) Permitted(h Holding) Set {
	var permitted Set
	for _, need := range w.Needs(h) {
		permitted = permitted.Union(need.Allowed)
	}
	for _, rule := range h.Fence {
		permitted = permitted.Intersect(w.Need(Demand{Rule: rule}).Allowed)
	}
	return permitted
}

// Mixed reports whether a pack's fence keeps it from stores that one of its
// files may use. Such a pack has to be rewritten.
func (w *World) Mixed(h Holding) bool {
	permitted := w.Permitted(h)
	return slices.ContainsFunc(w.Needs(h), func(need Need) bool { return need.Allowed != permitted }) && len(h.Fence) > 0
}

// Satisfied reports whether copies on these stores meet every demand.
func (w *World) Satisfied(h Holding, holders Set) bool {
	return !slices.ContainsFunc(w.Needs(h), func(need Need) bool { return !w.Meets(need, holders) })
}

// Staying is the good copies in reach that are not on their way out.
func (w *World) Staying(h Holding) Set {
	return h.Good.Intersect(w.Reachable).Without(h.Leaving.Union(w.Draining))
}

// Ageing is the copies that have to be replaced before their store purges them.
func (w *World) Ageing(h Holding) Set { return h.Leaving.Intersect(w.Scratch) }

// Awaited is the copies out of reach that are not replaced yet: those on paused
// stores, and those within their grace unless the blob has lost two copies.
// A copy on a store that is away as usual is not lost.
func (w *World) Awaited(h Holding) Set {
	awaited := w.Paused
	left := h.Good.Intersect(w.Reachable.Union(w.Habitual.Intersect(w.InGrace)))
	if !h.Boosted && !slices.ContainsFunc(w.Needs(h), func(need Need) bool { return need.Copies-left.Intersect(need.Allowed).Len() >= 2 }) {
		awaited = awaited.Union(w.InGrace)
	}
	return h.Good.Intersect(awaited).Without(w.Reachable.Union(w.Draining))
}

// Placement is a request for more copies of a blob.
type Placement struct {
	Holding
	Size int64
	// Prefer breaks ties: the blobs of one put stay together while they fit.
	Prefer Set
	// Avoid holds stores that would not take this blob.
	Avoid Set
}

// Targets lists the stores that should get a copy next, most useful first.
func (w *World) Targets(p Placement) []StoreID {
	open := w.Writable().Intersect(w.Permitted(p.Holding)).Without(p.Good.Union(p.Avoid))
	if p.Journal {
		// Data leaves headroom for entries, so they are offered whatever the room.
		return slices.Collect(open.Without(w.Exhausted.Without(p.Present())).All())
	}
	open = open.Without(w.Crowded.Without(p.Present()))
	var targets []StoreID
	// Where a reader happened to run must not decide where the rule's copies lie.
	holders := w.Staying(p.Holding).Union(w.Awaited(p.Holding)).Without(p.Spare)
	for _, need := range w.Needs(p.Holding) {
		for !w.Meets(need, holders) {
			id, ok := w.next(p, need, holders, open.Intersect(need.Allowed).Without(holders))
			if !ok {
				break
			}
			holders.Add(id)
			targets = append(targets, id)
		}
	}
	// A corrupt copy is overwritten even if it is not needed, so that none lingers.
	return slices.AppendSeq(targets, p.Corrupt.Intersect(open).Without(holders).All())
}

// next chooses the store for one more copy towards a need that is not met.
func (w *World) next(p Placement, need Need, holders, open Set) (StoreID, bool) {
	leaving := p.Good.Intersect(p.Leaving).Intersect(w.Reachable)
	lasting := leaving.Without(w.Scratch)
	// A move that only makes room never goes to scratch, and none goes where it
	// would have to leave again at once.
	if w.Meets(need, holders.Union(lasting)) {
		open = open.Without(w.Scratch)
	} else if w.Meets(need, holders.Union(leaving)) {
		open = open.Without(w.Expiring)
	}
	// Copies that are leaving still protect the data, so replacing them is optional.
	optional := w.Meets(need.Reduced(), holders.Union(lasting))
	// A copy at a named site counts towards the rule too, so those come first.
	if need.At != "" {
		if id, ok := w.best(p, need, holders, open.Intersect(w.unserved(need, holders)), optional); ok {
			return id, true
		}
		if need.At = ""; w.Meets(need, holders) {
			return 0, false
		}
		optional = w.Meets(need.Reduced(), holders.Union(lasting))
	}
	if !w.Anchored(need, holders) {
		if id, ok := w.best(p, need, holders, open.Without(w.Volunteered), optional); ok {
			return id, true
		}
		// New data never starts out in a pool alone. What exists is still copied there.
		if need.PoolOnly = true; p.Present().Without(p.Unsure).Empty() || w.Meets(need, holders) {
			return 0, false
		}
	}
	return w.best(p, need, holders, open, optional)
}

func (w *World) best(p Placement, need Need, holders, open Set, optional bool) (best StoreID, found bool) {
	holders = holders.Intersect(need.Allowed)
	onlySitesLack := holders.Len() >= need.Copies && w.Anchored(need, holders)
	var taken Set
	for id := range holders.All() {
		taken = taken.Union(w.SiteOf(id))
	}
	short, home := w.Sites(holders) < need.Sites, p.Present().Union(p.Missing)
	present, largest := p.Present(), w.largestLimit()
	var bestKey [8]float64
	for id := range open.All() {
		s, size := w.Stores[id], p.Size
		if present.Has(id) {
			size = 0
		}
		if size > s.Room() || optional && s.Fullness(size) > FillTo || onlySitesLack && taken.Has(id) {
			continue
		}
		key := [...]float64{
			against(short && taken.Has(id)), against(w.Scratch.Has(id)), against(!home.Has(id)), against(!p.Prefer.Has(id)),
			against(taken.Has(id)), against(s.Priced), float64(s.trust()), s.load(0, largest),
		}
		if !found || slices.Compare(key[:], bestKey[:]) < 0 {
			best, bestKey, found = id, key, true
		}
	}
	return best, found
}

func against(fault bool) float64 {
	if fault {
		return 1
	}
	return 0
}

// first sorts true before false.
func first(a, b bool) int { return int(against(b) - against(a)) }
