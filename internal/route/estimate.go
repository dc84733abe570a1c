package route

import (
	"math"
	"time"
)

const (
	// history is how many samples an estimate remembers.
	history = 8
	// referenceInterval is the silence after which a sample is trusted for its rarity alone.
	referenceInterval = time.Minute
	// leastDeviation, as a share of the mean, stands in for a σ of zero, beside which every sample is an outlier.
	leastDeviation = 0.05
	// shiftAfter outliers in a row on one side mean that the thing itself has changed.
	shiftAfter = 3
)

// Estimate is a weighted mean of samples, and their variability. The zero value knows nothing.
type Estimate struct {
	Mean float64 `json:"mean"`
	// Square is the mean of the squares, under the same weights.
	Square  float64 `json:"square"`
	Samples int     `json:"samples"`
	// Outliers counts the latest samples that were far above the mean or, if negative, far below.
	Outliers int `json:"outliers,omitzero"`
}

// Exactly is the estimate of a single sample.
func Exactly(sample float64) Estimate {
	return Estimate{Mean: sample, Square: sample * sample, Samples: 1}
}

// Known reports whether there has been a sample.
func (e Estimate) Known() bool { return e.Samples > 0 }

// Deviation is σ.
func (e Estimate) Deviation() float64 { return math.Sqrt(max(0, e.Square-e.Mean*e.Mean)) }

// Observe adds a sample that came some time after the one before. It is trusted
// the more, the nearer it is to the mean and the rarer samples are. OverFlow
// prints the squares' weights swapped, which can make the variance negative.
func (e Estimate) Observe(sample float64, since time.Duration) Estimate {
	if !(sample >= 0) || math.IsInf(sample*sample, 0) {
		return e
	}
	if !e.Known() {
		return Exactly(sample)
	}
	distance := 0.0
	if sample != e.Mean {
		distance = (sample - e.Mean) / max(e.Deviation(), leastDeviation*max(e.Mean, sample))
	}
	switch {
	case distance > 2:
		e.Outliers = max(e.Outliers, 0) + 1
	case distance < -2:
		e.Outliers = min(e.Outliers, 0) - 1
	default:
		e.Outliers = 0
	}
	if e.Outliers >= shiftAfter || e.Outliers <= -shiftAfter {
		e.Mean, e.Square, e.Samples, e.Outliers = sample, sample*sample, 1, 0
		return e
	}
	e.Samples++
	rarity := min(1, max(0, since.Seconds())/referenceInterval.Seconds())
	weight := (math.Exp(-distance*distance/2) + rarity) / 2 / float64(min(e.Samples, history))
	e.Mean += weight * (sample - e.Mean)
	e.Square += weight * (sample*sample - e.Square)
	return e
}
