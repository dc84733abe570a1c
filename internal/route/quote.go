package route

import (
	"cmp"
	"math"
	"slices"
)

// tradeoffSteps is how finely the way from the cheapest plan to the fastest is tried.
const tradeoffSteps = 20

// Quote is the forecast under one trade-off.
type Quote struct {
	Tradeoff float64
	Forecast
}

// Quote predicts the shipments under a trade-off.
func (p *Planner) Quote(shipments []Shipment, fallback *Planner, tradeoff float64) (Quote, error) {
	shipments = slices.Clone(shipments)
	for i := range shipments {
		shipments[i].Tradeoff = tradeoff
	}
	forecast, err := p.Predict(shipments, fallback)
	return Quote{tradeoff, forecast}, err
}

// Quotes goes from the cheapest plan to the fastest. Each is dearer and faster
// than the one before, and has the least trade-off that gives it.
func (p *Planner) Quotes(shipments []Shipment, fallback *Planner) ([]Quote, error) {
	var quotes []Quote
	for step := range tradeoffSteps + 1 {
		q, err := p.Quote(shipments, fallback, float64(step)/tradeoffSteps)
		if err != nil {
			return nil, err
		}
		if quotes = append(quotes, q); !p.priced {
			break
		}
	}
	return frontier(quotes, func(q Quote) (float64, float64) { return q.Money, q.Seconds }), nil
}

// Needs is the least budget under which the plan can be carried out.
func (f Forecast) Needs() float64 { return f.Money + f.Reserve }

// Terms are what a user allows. Budget and Seconds are infinite where there is no limit.
type Terms struct{ Tradeoff, Budget, Seconds float64 }

// Affords reports whether a forecast is within the budget.
func (t Terms) Affords(f Forecast) bool { return !exceeds(f.Needs(), t.Budget) }

// Choose returns the quote within the terms whose trade-off is nearest to theirs.
func (t Terms) Choose(quotes []Quote) (_ Quote, possible bool) {
	quotes = slices.DeleteFunc(slices.Clone(quotes), func(q Quote) bool { return !t.Affords(q.Forecast) || q.Seconds > t.Seconds })
	if len(quotes) == 0 {
		return Quote{}, false
	}
	// To spend less than was asked for is always better than to spend more.
	distance := func(q Quote) float64 {
		return math.Abs(q.Tradeoff-t.Tradeoff) + max(0, math.Ceil(q.Tradeoff-t.Tradeoff))
	}
	return slices.MinFunc(quotes, func(a, b Quote) int { return cmp.Compare(distance(a), distance(b)) }), true
}
