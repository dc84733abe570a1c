package policies

import (
	"cmp"
	"slices"
)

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

	Good Set `json:"good,omitzero"`
	// Leaving copies are good, but their store wants them moved.
	Leaving    Set `json:"leaving,omitzero"`
	Missing    Set `json:"missing,omitzero"`
	Corrupt    Set `json:"corrupt,omitzero"`
	Unreadable Set `json:"unreadable,omitzero"`
	// Unsure copies were being written or deleted, and may or may not exist.
	Unsure Set `json:"unsure,omitzero"`
}

// Present is every store that may have bytes under the blob's name.
func (h Holding) Present() Set { return h.Good | h.Corrupt | h.Unreadable | h.Unsure }

// Needs resolves every demand of a holding.
func (w *World) Needs(h Holding) []Need {
	needs := make([]Need, len(h.Demands))
	for i, d := range h.Demands {
		needs[i] = w.Need(d)
		if h.Journal {
			allowed := needs[i].Allowed
			if d.Rule == "" {
				allowed = w.Known
			}
			all := max((allowed &^ w.Draining).Len(), 1)
			needs[i] = Need{Copies: all, MinCopies: all, Allowed: allowed}
		}
	}
	return needs
}

// Permitted is where the blob may be.
func (w *World) Permitted(h Holding) Set {
	var permitted Set
	for _, need := range w.Needs(h) {
		permitted |= need.Allowed
	}
	for _, rule := range h.Fence {
		permitted &= w.Need(Demand{Rule: rule}).Allowed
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
func (w *World) Staying(h Holding) Set { return h.Good & w.Reachable &^ (h.Leaving | w.Draining) }

// Awaited is the copies out of reach that are not replaced yet: those on paused
// stores, and those within their grace unless the blob has lost two copies.
func (w *World) Awaited(h Holding) Set {
	awaited := w.Paused
	if !slices.ContainsFunc(w.Needs(h), func(need Need) bool { return need.Copies-(h.Good&w.Reachable&need.Allowed).Len() >= 2 }) {
		awaited |= w.InGrace
	}
	return h.Good & awaited &^ (w.Reachable | w.Draining)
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
	open := w.Writable() & w.Permitted(p.Holding) &^ (p.Good | p.Avoid)
	if p.Journal {
		// Data leaves headroom for entries, so they are offered whatever the room.
		return slices.Collect(open.All())
	}
	var targets []StoreID
	holders := w.Staying(p.Holding) | w.Awaited(p.Holding)
	for _, need := range w.Needs(p.Holding) {
		for !w.Meets(need, holders) {
			// Copies that are leaving still protect the data, so replacing them is optional.
			optional := w.Meets(need.Reduced(), holders|p.Good&p.Leaving&w.Reachable)
			id, ok := w.best(p, need, holders, open&need.Allowed&^holders, optional)
			if !ok {
				break
			}
			holders |= Only(id)
			targets = append(targets, id)
		}
	}
	// A corrupt copy is overwritten even if it is not needed, so that none lingers.
	return slices.AppendSeq(targets, (p.Corrupt & open &^ holders).All())
}

func (w *World) best(p Placement, need Need, holders, open Set, optional bool) (StoreID, bool) {
	holders &= need.Allowed
	sites := w.Sites(holders)
	newSite := func(id StoreID) bool { return w.Sites(holders|Only(id)) > sites }
	var candidates []StoreID
	for id := range open.All() {
		s, size := w.Stores[id], p.Size
		if p.Present().Has(id) {
			size = 0
		}
		if size <= s.Room() && (!optional || s.Fullness(size) <= FillTo) && (holders.Len() < need.Copies || newSite(id)) {
			candidates = append(candidates, id)
		}
	}
	if len(candidates) == 0 {
		return 0, false
	}
	home := p.Present() | p.Missing
	return slices.MinFunc(candidates, func(a, b StoreID) int {
		return cmp.Or(
			first(sites < need.Sites && newSite(a), sites < need.Sites && newSite(b)),
			first(home.Has(a), home.Has(b)),
			first(p.Prefer.Has(a), p.Prefer.Has(b)),
			first(newSite(a), newSite(b)),
			first(!w.Stores[a].Priced, !w.Stores[b].Priced),
			cmp.Compare(w.Load(a, 0), w.Load(b, 0)))
	}), true
}

// first sorts true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
