package policies

import (
	"errors"
	"math"
	"time"
)

// Sample is a Problem as the GEMS formula sees it, with the priority that it should get.
type Sample struct {
	Missing, Wanted int
	Age             time.Duration
	// Size is the file's, in bytes.
	Size     int64
	Priority float64
}

// factors are what the coefficients multiply: in hours and bytes.
func (s Sample) factors() [4]float64 {
	return [4]float64{float64(s.Missing), float64(s.Wanted), s.Age.Hours(), 1 / math.Sqrt(float64(max(s.Size, 1)))}
}

// Coefficients are k1 to k4 of the formula of Wozniak, Brenner, Thain, Striegel
// and Izaguirre: k1·missing + k2·wanted + k3·age + k4/√size.
type Coefficients [4]float64

// PublishedSamples are the four rows in their paper.
var PublishedSamples = [4]Sample{
	{Missing: 2, Wanted: 4, Age: time.Hour, Size: 50e3, Priority: 100},
	{Missing: 1, Wanted: 4, Age: time.Hour, Size: 50e3, Priority: 30},
	{Missing: 1, Wanted: 3, Age: 2 * time.Hour, Size: 10e6, Priority: 20},
	{Missing: 2, Wanted: 3, Age: 6 * time.Hour, Size: 10e6, Priority: 150},
}

// ErrUnsolvable: the samples do not fix the coefficients.
var ErrUnsolvable = errors.New("the four sample rows do not fix the four coefficients, because one row follows from the others; vary missing, wanted, age and size independently")

// Solve finds the coefficients that give each sample its priority, by Gauss-Jordan elimination.
func Solve(samples [4]Sample) (k Coefficients, err error) {
	var rows [4][5]float64
	// Each column is scaled to at most 1, so that one tolerance serves them all.
	scale := [4]float64{1e-300, 1e-300, 1e-300, 1e-300}
	for _, s := range samples {
		for j, f := range s.factors() {
			scale[j] = max(scale[j], math.Abs(f))
		}
	}
	for i, s := range samples {
		for j, f := range s.factors() {
			rows[i][j] = f / scale[j]
		}
		rows[i][4] = s.Priority
	}
	for col := range 4 {
		for i := col + 1; i < 4; i++ {
			if math.Abs(rows[i][col]) > math.Abs(rows[col][col]) {
				rows[i], rows[col] = rows[col], rows[i]
			}
		}
		if math.Abs(rows[col][col]) < 1e-9 {
			return k, ErrUnsolvable
		}
		for i := range rows {
			if factor := rows[i][col] / rows[col][col]; i != col {
				for j := range rows[i] {
					rows[i][j] -= factor * rows[col][j]
				}
			}
		}
	}
	for i := range k {
		k[i] = rows[i][4] / rows[i][i] / scale[i]
	}
	return k, nil
}
