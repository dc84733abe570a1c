package quality

import "math"

const (
	// unit is one item, in the whole numbers that spare a share of 0.7 its rounding errors.
	unit = 1_000_000
	// memory is the most items that can be given up in a row because of good times before.
	memory = 100
)

// allowance keeps a least share: at every moment, and not only in the end, at least
// that share of the items so far has been spared.
type allowance struct{ earns, credit int64 }

// newAllowance takes the share that must be spared, from 0 to 1.
func newAllowance(least float64) allowance {
	return allowance{earns: unit - int64(math.Ceil(least*unit-1e-6))}
}

// allows reports whether the next item may be given up.
func (a *allowance) allows() bool { return a.credit+a.earns >= unit }

// count records what became of the next item.
func (a *allowance) count(givenUp bool) {
	if a.credit += a.earns; givenUp {
		a.credit -= unit
	}
	a.credit = min(a.credit, unit+(memory-1)*a.earns)
}
