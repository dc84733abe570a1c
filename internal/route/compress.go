package route

import "github.com/gems-archive/gems/internal/mesh"

// leastFactor is the saving below which a sample proves nothing about the rest of the data.
const leastFactor = 1.1

// Factor is how many times smaller a sample became, or 1.
func Factor(s mesh.Squeeze) float64 {
	if s.CompressedBytes <= 0 {
		return 1
	}
	return max(1, float64(s.Bytes)/float64(s.CompressedBytes))
}

func speed(s mesh.Squeeze) float64 {
	if s.Seconds <= 0 {
		return unlimited
	}
	return float64(s.Bytes) / s.Seconds
}

// SavesTime reports whether size/speed + size/(factor × rate) is less than size/rate.
// A host compresses while it sends, so this errs towards leaving the data alone.
func SavesTime(s mesh.Squeeze, rate float64) bool {
	return Factor(s) >= leastFactor && 1/speed(s)+1/(Factor(s)*rate) < 1/rate
}

func (p *Planner) compressionMayPay(s mesh.Squeeze, plain Plan) bool {
	return SavesTime(s, plain.Rate) || Factor(s) >= leastFactor && p.egressOf(plain) > 0
}
