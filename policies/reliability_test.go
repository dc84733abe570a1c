package policies_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gems-archive/gems/policies"
)

func TestAStoreIsJudgedByItsOwnHistory(t *testing.T) {
	began := time.Unix(1e9, 0)
	hazard := func(h policies.History) float64 {
		h.Since = began
		return h.Hazard(1000, began.Add(policies.Year))
	}
	quiet := hazard(policies.History{})
	if quiet >= policies.PriorHazard || hazard(policies.History{Outages: 10}) <= quiet || hazard(policies.History{Damaged: 10}) <= quiet {
		t.Error("a quiet year should earn trust, and outages and rot should cost it")
	}
}

func TestAHabitTakesSeveralOutagesAndOneLongOneSetsNone(t *testing.T) {
	var h policies.History
	if h.Returned(2 * time.Hour); h.Habit() != 0 {
		t.Errorf("one outage made a habit of %s", h.Habit())
	}
	for _, length := range []time.Duration{2 * time.Hour, 14 * day, time.Hour} {
		if h.Returned(length); h.Habit() <= 2*time.Hour || h.Habit() > 4*time.Hour {
			t.Errorf("after an outage of %s the habit is %s", length, h.Habit())
		}
	}
	for range 10 {
		h.Returned(time.Minute)
	}
	if h.Habit() > 2*time.Minute {
		t.Errorf("the old habit of %s lingers", h.Habit())
	}
}

func TestEachCopyLowersTheChanceOfLossButNotBelowItsSites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := sixStores()
		for id := range w.Known.All() {
			w.Stores[id].Site, w.Stores[id].Hazard = rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "site"), rapid.Float64Range(0.01, 2).Draw(t, "hazard")
		}
		holders := drawSet(t, "holders", policies.Below(5))
		before, after := w.ChanceOfLoss(holders, policies.Year), w.ChanceOfLoss(holders.With(5), policies.Year)
		if after >= before || before > 1 || w.Sites(holders) == 1 && before < 0.99*policies.SiteHazard {
			t.Fatalf("the chance goes from %g to %g", before, after)
		}
	})
}
