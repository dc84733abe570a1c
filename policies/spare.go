package policies

// Copies are made for readers while a store stays under SpareTo, and give way once
// it passes SpareAbove. Both lie under FillTo, so they never keep out a copy that a rule wants.
const (
	SpareTo    = 0.75
	SpareAbove = 0.80
)

// Takes reports whether a store may be given a blob, and stays within a share of its limit.
func (w *World) Takes(h Holding, size int64, id StoreID, share float64) bool {
	return w.Writable().Intersect(w.Permitted(h)).Without(w.Crowded.Union(w.Expiring)).Has(id) && w.Stores[id].Fullness(size) <= share
}

// TakesSpare reports whether a store may be given a copy for the sake of a reader beside it.
func (w *World) TakesSpare(h Holding, size int64, id StoreID) bool {
	return !h.Good.Has(id) && w.Takes(h, size, id, SpareTo)
}
