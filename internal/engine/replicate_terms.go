package engine

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/route"
)

// guessMargin is how many times too slow a guessed plan must be before a deadline is refused.
const guessMargin = 10

// termsOf checks a request's terms, and fills in the trade-off.
func termsOf(req client.ReplicateRequest, usual float64) (route.Terms, error) {
	terms := route.Terms{Tradeoff: usual, Budget: math.Inf(1), Seconds: math.Inf(1)}
	if req.Budget != nil {
		terms.Tradeoff, terms.Budget = 1, *req.Budget
	}
	if req.DeadlineSeconds != 0 {
		terms.Tradeoff, terms.Seconds = 0, req.DeadlineSeconds
	}
	if req.Tradeoff != nil {
		terms.Tradeoff = *req.Tradeoff
	}
	if !(terms.Tradeoff >= 0 && terms.Tradeoff <= 1 && terms.Budget >= 0 && terms.Seconds > 0) {
		return terms, client.Errorf(client.CodeUsage, "the trade-off must be from 0 to 1, and neither the budget nor the deadline may be negative")
	}
	return terms, nil
}

// agree chooses among quotes, cheapest first, or refuses with the nearest terms that are possible.
func agree(terms route.Terms, quotes []route.Quote) (route.Quote, error) {
	if q, possible := terms.Choose(quotes); possible {
		return q, nil
	}
	affordable := slices.DeleteFunc(slices.Clone(quotes), func(q route.Quote) bool { return !terms.Affords(q.Forecast) })
	var fastest route.Quote
	if len(affordable) > 0 {
		if fastest = affordable[len(affordable)-1]; fastest.Guessed && fastest.Seconds <= guessMargin*terms.Seconds {
			return fastest, nil
		}
	}
	punctual := slices.IndexFunc(quotes, func(q route.Quote) bool { return q.Seconds <= terms.Seconds })
	var refusal string
	switch {
	case len(affordable) > 0 && punctual >= 0:
		refusal = fmt.Sprintf("no plan meets both the budget and the deadline; the nearest possible are --budget %s with this deadline, or --deadline %s with this budget",
			nearestBudget(quotes[punctual:]), nearestDeadline(fastest))
	case len(affordable) > 0:
		refusal = "no plan meets the deadline; the nearest possible is --deadline " + nearestDeadline(fastest)
	case punctual >= 0:
		refusal = "no plan is within the budget; the nearest possible is --budget " + nearestBudget(quotes[punctual:])
	default:
		refusal = fmt.Sprintf("no plan meets the budget or the deadline; the nearest possible are --budget %s and --deadline %s",
			nearestBudget(quotes[len(quotes)-1:]), nearestDeadline(quotes[len(quotes)-1]))
	}
	if len(affordable) == 0 && quotes[0].Compressed {
		refusal += " (above the estimate, as a blob's uncompressed price is set aside while it is sent)"
	}
	if fastest.Guessed {
		refusal += " (a guess, as a link has not been measured)"
	}
	return route.Quote{}, client.Errorf(client.CodeUsage, "%s", refusal)
}

// nearestBudget rounds up to three digits, or to a hundredth of a large sum.
func nearestBudget(quotes []route.Quote) string {
	least := math.Inf(1)
	for _, q := range quotes {
		least = min(least, q.Needs())
	}
	digits := 2
	if least > 0 {
		digits = max(2, 2-int(math.Floor(math.Log10(least))))
	}
	scale := math.Pow10(digits)
	return strconv.FormatFloat(math.Ceil(least*scale*(1-1e-12))/scale, 'f', digits, 64)
}

func nearestDeadline(q route.Quote) string {
	return (time.Duration(math.Ceil(min(q.Seconds, 1e9))) * time.Second).String()
}
