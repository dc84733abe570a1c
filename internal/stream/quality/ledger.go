package quality

import "math"

const (
	// unit is one item, in the whole numbers that spare a share of 0.7 its rounding errors.
	unit = 1_000_000
	// memory is the most items that can be given up in a row because of good times before.
	memory = 100
)

// Allowance keeps a least share: at every moment, and not only in the end, at least
// that share of the items so far has been spared.
type Allowance struct{ earns, credit int64 }

// NewAllowance takes the share that must be spared, from 0 to 1.
func NewAllowance(least float64) Allowance {
	return Allowance{earns: unit - int64(math.Ceil(least*unit-1e-6))}
}

// Allows reports whether the next item may be given up.
func (a *Allowance) Allows() bool { return a.credit+a.earns >= unit }

// Count records what became of the next item.
func (a *Allowance) Count(givenUp bool) {
	if a.credit += a.earns; givenUp {
		a.credit -= unit
	}
	a.credit = min(a.credit, unit+(memory-1)*a.earns)
}
