package policies

import "time"

// Order is a way to rank repairs.
type Order string

// The orders.
const (
	// ByRisk takes the fewest good copies first, and among equals the data that
	// cannot be made again.
	ByRisk Order = "risk"
	// LastCopyFirst takes the fewest good copies first.
	LastCopyFirst Order = "last-copy-first"
	// FirstInFirstOut takes the oldest first.
	FirstInFirstOut Order = "fifo"
)

// Priority ranks the repair of a holding that has been in trouble for age.
// Higher goes first.
//
// Each good copy divides the figure by ten, from 10,000 with none. Nothing else
// can make up for a copy: being derivable halves it, a journal entry doubles it
// (it is small, and describes many files), and age adds at most a half. A chore,
// which endangers nothing, ranks below every real repair.
func (w *World) Priority(order Order, h Holding, age time.Duration) float64 {
	days := max(age.Hours(), 0) / 24
	if order == FirstInFirstOut {
		return days
	}
	good := h.Good & w.Reachable
	ageing := 1 + days/(days+1)/2
	if good != 0 && w.Satisfied(h, good) {
		return ageing - 1.5
	}
	priority := 10_000 * ageing
	for range good.Len() {
		priority /= 10
	}
	switch {
	case h.Journal:
		priority *= 2
	case order == ByRisk && w.Derivable(h):
		priority /= 2
	}
	return priority
}
