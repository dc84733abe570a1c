package policies

import (
	"testing"

	"pgregory.net/rapid"
)

func TestSpareCopiesNeverDisplaceTheRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &World{Rules: Rules{{Name: "r", Copies: 2, MinCopies: 2, Sites: 1}}, Known: Below(8), Reachable: Below(8), Scratch: DrawSet(t, "scratch", Below(8))}
		var pressed Set
		for id := range w.Known.All() {
			if w.Stores[id] = (Store{Limit: 100, Used: rapid.Int64Range(0, 100).Draw(t, "used")}); w.Stores[id].Used > 80 {
				pressed.Add(id)
			}
		}
		own := SetOf(0, 1)
		spare := DrawSet(t, "spare", w.Known.Without(own))
		h := Holding{Demands: []Demand{{Rule: "r"}}, Good: own.Union(spare), Spare: spare}
		if got, want := w.Trim(h, 1), (Trim{Keep: own, Moved: spare.Intersect(pressed), Spare: spare.Without(pressed)}); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if h.Good = h.Good.Without(Only(0)); !spare.Empty() && w.Trim(h, 1).Keep.Len() != 2 {
			t.Fatalf("a spare copy that the rule now needs is not kept: %+v", w.Trim(h, 1))
		}
		if targets := w.Targets(Placement{Holding: h}); len(targets) == 0 && w.Stores[0].Used < 100 {
			t.Fatal("a spare copy kept the rule's from being replaced")
		}
	})
}
