package policies_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gems-archive/gems/policies"
)

const day = 24 * time.Hour

var byRisk = policies.Ranking{Order: policies.ByRisk}

// sixStores are alike and on sites of their own, and every rule wants four copies.
func sixStores() *policies.World {
	w := &policies.World{Known: policies.Below(6), Reachable: policies.Below(6), Rules: policies.Rules{
		{Name: "raw", Copies: 4}, {Name: "derived", Copies: 4, Derivable: true}, {Name: "precious", Copies: 4, Value: 100},
	}}
	for id := range w.Known.All() {
		w.Stores[id] = policies.Store{Name: fmt.Sprint(id), Site: fmt.Sprint(id), Limit: policies.Unlimited, Hazard: policies.PriorHazard}
	}
	return w
}

// problem has its copies on the first stores, and would get one on the last.
func problem(rule string, copies int, size int64, age time.Duration) policies.Problem {
	holding := policies.Holding{Demands: []policies.Demand{{Rule: rule}}, Good: policies.Below(copies)}
	return policies.Problem{Holding: holding, FileSize: size, Age: age, Target: policies.Only(5)}
}

func drawProblem(t *rapid.T, rule string, oldest time.Duration) policies.Problem {
	return problem(rule, rapid.IntRange(1, 3).Draw(t, "copies"), rapid.Int64Range(1, 1e13).Draw(t, "size"),
		time.Duration(rapid.Int64Range(0, int64(oldest)).Draw(t, "age")))
}

func published(t testing.TB, order policies.Order) policies.Ranking {
	k, err := policies.Solve(policies.PublishedSamples)
	if err != nil {
		t.Fatal(err)
	}
	return policies.Ranking{Order: order, K: k}
}

func TestThePublishedRowsGiveThePublishedCoefficients(t *testing.T) {
	r := published(t, policies.ByGEMS)
	for i, want := range []float64{70, -28.01, 15, 12755} {
		if math.Abs(r.K[i]/want-1) > 1e-3 {
			t.Errorf("k%d is %g, want %g", i+1, r.K[i], want)
		}
	}
	for _, row := range policies.PublishedSamples {
		p := problem("raw", row.Wanted-row.Missing, row.Size, row.Age)
		p.Demands[0].Copies = row.Wanted
		if got := sixStores().Score(r, p).Priority; math.Abs(got-row.Priority) > 1e-6 {
			t.Errorf("%+v scores %g", row, got)
		}
	}
	repeated := policies.PublishedSamples
	repeated[3] = repeated[0]
	if _, err := policies.Solve(repeated); !errors.Is(err, policies.ErrUnsolvable) {
		t.Errorf("a repeated row gave %v", err)
	}
}

func TestWhatEachOrderPutsFirst(t *testing.T) {
	for _, c := range []struct {
		order       policies.Order
		why         string
		first, then policies.Problem
	}{
		{policies.ByRisk, "fewer copies", problem("raw", 1, 1e6, 0), problem("raw", 2, 1e6, 0)},
		{policies.ByRisk, "smaller", problem("raw", 2, 1e6, 0), problem("raw", 2, 2e6, 0)},
		{policies.ByRisk, "far smaller, though safer", problem("raw", 2, 50e3, 0), problem("raw", 1, 200e6, 0)},
		{policies.ByRisk, "irreplaceable, though safer", problem("raw", 2, 1e6, 0), problem("derived", 1, 1e6, 0)},
		{policies.ByRisk, "worth more, though larger", problem("precious", 2, 10e6, 0), problem("raw", 2, 1e6, 0)},
		{policies.ByGEMS, "more missing", problem("raw", 1, 1e6, 0), problem("raw", 2, 1e6, 0)},
		{policies.ByGEMS, "smaller", problem("derived", 2, 1e3, 0), problem("raw", 2, 1e6, 0)},
		{policies.LastCopyFirst, "fewer copies", problem("derived", 1, 1e12, 0), problem("raw", 2, 1, day)},
		{policies.FirstInFirstOut, "older", problem("derived", 3, 1e12, time.Second), problem("raw", 1, 1, 0)},
	} {
		w, r := sixStores(), published(t, c.order)
		if first, then := w.Score(r, c.first), w.Score(r, c.then); first.Priority <= then.Priority {
			t.Errorf("%s, %s: %g is not above %g", c.order, c.why, first.Priority, then.Priority)
		}
	}
}

func TestRiskRisesOnOneSiteAndOnUnreliableStores(t *testing.T) {
	p := problem("raw", 2, 1e6, 0)
	for why, worsen := range map[string]func(*policies.Store){
		"one site":   func(s *policies.Store) { s.Site = "0" },
		"unreliable": func(s *policies.Store) { s.Hazard *= 3 },
	} {
		w := sixStores()
		before := w.Score(byRisk, p).Priority
		if worsen(&w.Stores[1]); w.Score(byRisk, p).Priority <= before {
			t.Errorf("%s: the priority did not rise", why)
		}
	}
}

func TestDerivableDataGoesAfterIrreplaceableWithAsManyCopies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, floors := sixStores(), policies.Floors{}
		var raw, derived []policies.Score
		for range 4 {
			raw = append(raw, w.Score(byRisk, drawProblem(t, "raw", 29*day)))
			derived = append(derived, w.Score(byRisk, drawProblem(t, "derived", 29*day)))
			floors.Note(raw[len(raw)-1])
		}
		for _, d := range derived {
			floors.Apply(&d)
			for _, r := range raw {
				if r.Copies == d.Copies && d.Priority >= r.Priority {
					t.Fatalf("derivable has %g, and irreplaceable %g", d.Priority, r.Priority)
				}
			}
		}
	})
}

func TestNothingStarves(t *testing.T) {
	for _, order := range policies.Orders {
		w, r := sixStores(), published(t, order)
		rapid.Check(t, func(t *rapid.T) {
			old := drawProblem(t, "derived", 0)
			if old.Age = 3 * policies.Year; rapid.Bool().Draw(t, "chore") {
				old.Good = policies.Below(4)
			}
			fresh, waiting, floors := w.Score(r, drawProblem(t, "precious", 0)), w.Score(r, old), policies.Floors{}
			floors.Note(fresh)
			if floors.Apply(&waiting); waiting.Priority <= fresh.Priority {
				t.Fatalf("under %s, %g is still behind %g", order, waiting.Priority, fresh.Priority)
			}
		})
	}
}

func TestBoostsGoFirstAndChoresLastAndTheTermsAddUp(t *testing.T) {
	for _, order := range policies.Orders {
		w, r := sixStores(), published(t, order)
		rapid.Check(t, func(t *rapid.T) {
			boosted := drawProblem(t, "derived", 0)
			boosted.Boosted = true
			top, middle, chore := w.Score(r, boosted), w.Score(r, drawProblem(t, "raw", 30*day)), w.Score(r, problem("precious", 4, 1, 0))
			if top.Priority <= middle.Priority || middle.Priority <= chore.Priority || !chore.Chore || middle.Chore {
				t.Fatalf("under %s: %g, %g, %g", order, top.Priority, middle.Priority, chore.Priority)
			}
			for _, s := range []policies.Score{top, middle, chore} {
				for _, term := range s.Terms {
					if s.Priority -= term.Points; strings.Contains(term.Explain(), "%!") {
						t.Fatal(term.Explain())
					}
				}
				if math.Abs(s.Priority) > 1e-6 {
					t.Fatalf("%g points are not explained", s.Priority)
				}
			}
		})
	}
}

func TestUnderTheThresholdAProblemWaitsUntilItHasAged(t *testing.T) {
	w, r := sixStores(), published(t, policies.ByGEMS)
	r.Threshold = new(25.0)
	if !w.Score(r, problem("raw", 3, 1e9, time.Hour)).Waits || w.Score(r, problem("raw", 3, 1e9, 5*time.Hour)).Waits || w.Score(r, problem("raw", 1, 1e9, 0)).Waits {
		t.Error("only the young Problem that lacks one copy should wait")
	}
}

func TestPreemptionWeighsTheBytesLeft(t *testing.T) {
	w := sixStores()
	urgent, running := w.Score(byRisk, problem("raw", 1, 1e6, 0)), w.Score(byRisk, problem("raw", 2, 1e6, 0))
	chore := w.Score(byRisk, problem("raw", 4, 1e6, 0))
	if !byRisk.Preempts(urgent, running, 1) || byRisk.Preempts(urgent, running, 0.2) || !byRisk.Preempts(running, chore, 0.2) || byRisk.Preempts(urgent, chore, 0.01) {
		t.Error("work should make way when it has just begun, and not when it is nearly done")
	}
	for _, order := range policies.Orders {
		r := published(t, order)
		rapid.Check(t, func(t *rapid.T) {
			a, b := w.Score(r, drawProblem(t, "raw", day)), w.Score(r, drawProblem(t, "raw", day))
			left := rapid.Float64Range(0, 1).Draw(t, "left")
			if r.Preempts(a, b, left) && (!r.Preempts(a, b, 1) || r.Preempts(b, a, 1)) {
				t.Fatalf("under %s, pre-emption could thrash", order)
			}
		})
	}
}
