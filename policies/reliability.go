package policies

import (
	"math"
	"slices"
	"time"
)

// Year is the unit of every rate here.
const Year = 365 * 24 * time.Hour

// The figures are assumptions, chosen on the gloomy side of published disk
// failure rates (1 to 3% a year), since a store is also lost to people and software.
const (
	// PriorHazard is how often a year a store that gems knows nothing of loses a copy.
	PriorHazard = 0.05
	// SiteHazard is how often a year all the stores of one site are lost together.
	SiteHazard = 0.01
	// OutageWeight is how much of a loss each outage counts as.
	OutageWeight = 0.005
	// DerivableCost is what losing a file that can be made again costs, next to one that cannot.
	DerivableCost = 0.001

	// habitAfter outages that ended, a store is expected to return from the next.
	habitAfter   = 2
	keptOutages  = 8
	longestHabit = 3 * 24 * time.Hour
)

// History is what a store has been seen to do.
type History struct {
	Since   time.Time `json:"since,omitzero"`
	Outages int       `json:"outages,omitzero"`
	// Lengths has the seconds that its latest outages lasted.
	Lengths []int64 `json:"lengths,omitempty"`
	// Damaged is the bytes of its copies that were found missing, corrupt or unreadable.
	Damaged int64 `json:"damaged,omitzero"`
}

// Returned notes the end of an outage.
func (h *History) Returned(after time.Duration) {
	h.Lengths = append(h.Lengths[max(len(h.Lengths)-keptOutages+1, 0):], int64(after.Seconds()))
}

// Hazard estimates how often a year the store loses a given copy. The prior
// counts as one year of watching, so a quiet store earns trust slowly.
func (h History) Hazard(used int64, now time.Time) float64 {
	var years float64
	if !h.Since.IsZero() {
		years = max(float64(now.Sub(h.Since))/float64(Year), 0)
	}
	rot := float64(h.Damaged) / float64(max(used+h.Damaged, 1))
	return max((PriorHazard+OutageWeight*float64(h.Outages)+rot)/(1+years), PriorHazard/5)
}

// Habit is how long an outage may last and still be usual for the store: half
// as long again as most of its recent ones. It is zero until there have been a few.
func (h History) Habit() time.Duration {
	if len(h.Lengths) < habitAfter {
		return 0
	}
	// The longest is left out, so that one long absence sets no precedent.
	usual := slices.Sorted(slices.Values(h.Lengths))[len(h.Lengths)-2]
	return min(time.Duration(usual)*time.Second*3/2, longestHabit)
}

// trust sorts stores into classes of reliability, each three times worse than
// the last, so that small differences do not decide where data goes.
func (s Store) trust() (class int) {
	for bound := 3 * PriorHazard; s.Hazard >= bound; bound *= 3 {
		class++
	}
	return class
}

// ChanceOfLoss is the chance that all these copies are lost within a time, if
// none is replaced. Stores fail on their own, and those of one site also together.
func (w *World) ChanceOfLoss(holders Set, within time.Duration) float64 {
	years, chance := float64(within)/float64(Year), 1.0
	site := -math.Expm1(-SiteHazard * years)
	for first := range holders.All() {
		if !holders.Has(first) {
			continue // its site has been counted
		}
		together, alone := w.beside(first, holders), 1.0
		for id := range together.All() {
			alone *= -math.Expm1(-w.Stores[id].Hazard * years)
		}
		chance, holders = chance*(site+(1-site)*alone), holders.Without(together)
	}
	return chance
}

// Cost is what the loss of one file costs.
func (n Need) Cost() float64 {
	if n.Derivable {
		return n.Value * DerivableCost
	}
	return n.Value
}
