package policies

import (
	"testing"

	"pgregory.net/rapid"
)

func TestSpareCopiesNeverDisplaceTheRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &World{Rules: Rules{{Name: "r", Copies: 2, MinCopies: 2, Sites: 1}}, Known: 0xff, Reachable: 0xff, Scratch: Set(rapid.Uint8().Draw(t, "scratch"))}
		var pressed Set
		for id := range w.Known.All() {
			if w.Stores[id] = (Store{Limit: 100, Used: rapid.Int64Range(0, 100).Draw(t, "used")}); w.Stores[id].Used > 80 {
				pressed |= Only(id)
			}
		}
		own := Set(0b11)
		spare := Set(rapid.Uint8().Draw(t, "spare")) &^ own
		h := Holding{Demands: []Demand{{Rule: "r"}}, Good: own | spare, Spare: spare}
		if got, want := w.Trim(h, 1), (Trim{Keep: own, Moved: spare & pressed, Spare: spare &^ pressed}); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if h.Good &^= 1; spare != 0 && w.Trim(h, 1).Keep.Len() != 2 {
			t.Fatalf("a spare copy that the rule now needs is not kept: %+v", w.Trim(h, 1))
		}
		if targets := w.Targets(Placement{Holding: h}); len(targets) == 0 && w.Stores[0].Used < 100 {
			t.Fatal("a spare copy kept the rule's from being replaced")
		}
	})
}
