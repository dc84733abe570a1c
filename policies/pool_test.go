package policies_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gems-archive/gems/policies"
)

// drawMixed is drawArchive with some stores in a pool, some on scratch and some short of inodes.
func drawMixed(t *rapid.T) (*policies.World, policies.Holding) {
	w, h := drawArchive(t)
	w.Volunteered, w.Scratch = drawSet(t, "volunteered", w.Known), drawSet(t, "scratch", w.Known)
	w.Expiring, w.Crowded = drawSet(t, "expiring", w.Scratch), drawSet(t, "crowded", drawSet(t, "crowded", w.Known))
	for id := range w.Volunteered.All() {
		w.Stores[id].Pool = "pool"
	}
	for i := range w.Rules {
		if w.Rules[i].PoolOnly = rapid.Bool().Draw(t, "pool only"); rapid.Bool().Draw(t, "names the pool") {
			w.Rules[i].Stores = append(w.Rules[i].Stores, "pool")
		}
	}
	return w, h
}

func TestAPoolHoldsOnlyWhatRulesSendThere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := drawMixed(t)
		h.Journal = rapid.Bool().Draw(t, "entry")
		named := slices.ContainsFunc(w.Rules, func(r policies.Rule) bool { return slices.Contains(r.Stores, "pool") })
		if targets := policies.SetOf(w.Targets(policies.Placement{Holding: h})...); !named && targets.Overlaps(w.Volunteered) {
			t.Fatalf("targets %v include volunteers", targets)
		}
		without := *w
		without.Known, without.Volunteered = w.Trusted(), policies.Set{}
		if d := (policies.Demand{Rule: policies.DefaultRule}); w.Need(d) != without.Need(d) {
			t.Fatalf("volunteers changed the default rule to %+v", w.Need(d))
		}
	})
}

func TestNewDataStartsOutsideThePool(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := drawMixed(t)
		targets := w.Targets(policies.Placement{Holding: policies.Holding{Demands: h.Demands[:1]}, Size: 10})
		if len(targets) > 0 && w.Volunteered.Has(targets[0]) && !w.Rules[0].PoolOnly || policies.SetOf(targets...).Overlaps(w.Crowded) {
			t.Fatalf("it goes to %v", targets)
		}
	})
}

func TestNoTrimLeavesEveryCopyInThePool(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := drawMixed(t)
		if h.Journal = rapid.Bool().Draw(t, "entry"); h.Journal {
			h.Demands = h.Demands[:1]
		}
		if trim := w.Trim(h, 10); !trim.All().Empty() && !w.Rules[0].PoolOnly && trim.Keep.Without(w.Volunteered).Empty() {
			t.Fatalf("%+v keeps only volunteered copies", trim)
		}
	})
}

func TestMovesDoNotBounceOffScratch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := drawMixed(t)
		h.Corrupt, w.Draining = policies.Set{}, policies.Set{}
		targets := policies.SetOf(w.Targets(policies.Placement{Holding: h, Size: 10})...)
		good := h.Good.Intersect(w.Reachable)
		if w.Satisfied(h, good) && targets.Overlaps(w.Expiring) || w.Satisfied(h, good.Without(w.Ageing(h))) && targets.Overlaps(w.Scratch) {
			t.Fatalf("a move goes to %v, which it would have to leave", targets)
		}
	})
}

func TestALostTrustedCopyIsReplacedOutsideThePool(t *testing.T) {
	w := &policies.World{Known: policies.Below(4), Reachable: policies.Below(4), Volunteered: policies.SetOf(1, 2, 3)}
	w.Rules = policies.Rules{{Name: "r", Copies: 2, MinCopies: 2, Stores: []string{"own", "pool"}}}
	w.Stores[0] = policies.Store{Name: "own", Limit: 100}
	for id := range w.Volunteered.All() {
		w.Stores[id] = policies.Store{Pool: "pool", Limit: 100}
	}
	h := policies.Holding{Demands: []policies.Demand{{Rule: "r"}}, Good: policies.SetOf(1, 2)}
	if targets := w.Targets(policies.Placement{Holding: h}); w.Satisfied(h, h.Good) || !slices.Equal(targets, []policies.StoreID{0}) {
		t.Fatalf("two volunteered copies lead to %v", targets)
	}
	w.Reachable = w.Volunteered
	if targets := w.Targets(policies.Placement{Holding: h}); len(targets) > 0 {
		t.Fatalf("more volunteers cannot meet the rule, yet it goes to %v", targets)
	}
	if h.Good = policies.Only(1); len(w.Targets(policies.Placement{Holding: h})) != 1 {
		t.Fatal("a last copy is not copied within the pool")
	}
}
