package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gems-archive/gems/policies"
)

// maxNumber keeps every priority finite.
const maxNumber = 1e12

func (c *checker) repair(e repairEntry) Repair {
	return Repair{
		Grace:     read(c, e.Grace, ParseDuration, defaultGrace),
		Bandwidth: read(c, e.Bandwidth, parseBandwidth, 0),
		Windows:   c.windows(e.Windows),
		Tradeoff:  read(c, e.Tradeoff, ParseTradeoff, defaultTradeoff),
		Ranking: policies.Ranking{
			Order:     read(c, e.Priority, ParseOrder, policies.ByRisk),
			K:         c.coefficients(e.GEMS),
			Threshold: read(c, e.GEMS.Threshold, parseThreshold, nil),
		},
	}
}

// publishedCoefficients are the default. The published rows are known to be solvable.
var publishedCoefficients, _ = policies.Solve(policies.PublishedSamples)

func (c *checker) coefficients(e gemsEntry) (k policies.Coefficients) {
	switch {
	case e.Coefficients != nil && e.Samples != nil:
		c.failf(e.Place, "both coefficients and samples are given, but the samples fix the coefficients; keep one")
	case e.Samples != nil:
		k = c.solve(e)
	case e.Coefficients == nil:
		k = publishedCoefficients
	case len(e.Coefficients) != len(k):
		c.failf(e.Place, "coefficients has %d numbers; give 4, for missing, wanted, age and size", len(e.Coefficients))
	default:
		for i, v := range e.Coefficients {
			k[i] = read(c, v, parseNumber, 0)
		}
	}
	if k == (policies.Coefficients{}) {
		c.failf(e.Place, "every coefficient is 0, which ranks nothing; change one, or write `priority: fifo`")
	}
	return k
}

func (c *checker) solve(e gemsEntry) policies.Coefficients {
	var samples [4]policies.Sample
	if len(e.Samples) != len(samples) {
		c.failf(e.Place, "it takes exactly 4 rows of samples to fix the four coefficients, not %d", len(e.Samples))
		return policies.Coefficients{}
	}
	for i, row := range e.Samples {
		c.require(row.Place, "missing", row.Missing)
		c.require(row.Place, "wanted", row.Wanted)
		c.require(row.Place, "age", row.Age)
		c.require(row.Place, "size", row.Size)
		c.require(row.Place, "priority", row.Priority)
		samples[i] = policies.Sample{
			Missing:  read(c, row.Missing, countUpTo(MaxStores), 0),
			Wanted:   read(c, row.Wanted, countUpTo(MaxStores), 0),
			Age:      read(c, row.Age, ParseDuration, 0),
			Size:     read(c, row.Size, parseSampleSize, 0),
			Priority: read(c, row.Priority, parseNumber, 0),
		}
		if samples[i].Missing > samples[i].Wanted {
			c.failf(row.Missing.place, "more copies are missing than wanted; are the two swapped?")
		}
	}
	k, err := policies.Solve(samples)
	if err == nil && slices.ContainsFunc(k[:], func(x float64) bool { return !inRange(x) }) {
		err = fmt.Errorf("the sample rows give a coefficient beyond the limit of %g; make them differ more, or lower their priorities", maxNumber)
	}
	if err != nil {
		c.failf(e.Place, "%v", err)
	}
	return k
}

// ParseOrder reads the name of an order of the repair queue.
func ParseOrder(text string) (policies.Order, error) {
	var choices []string
	for _, order := range policies.Orders {
		choices = append(choices, string(order))
	}
	order, err := oneOf(choices...)(text)
	return policies.Order(order), err
}

// inRange is false for NaN too.
func inRange(x float64) bool { return math.Abs(x) <= maxNumber }

func parseNumber(text string) (float64, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !inRange(x) {
		return 0, fmt.Errorf("%.40q is not a number from -%[2]g to %[2]g; write it like 15 or -28.5", text, maxNumber)
	}
	return x, nil
}

func parseThreshold(text string) (*float64, error) {
	x, err := parseNumber(text)
	return &x, err
}

func parseSampleSize(text string) (int64, error) {
	size, err := ParseSize(text)
	if err == nil && size == 0 {
		err = errors.New("must be more than 0, as the formula divides by its root")
	}
	return size, err
}
