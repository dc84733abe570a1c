package policies

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestNamedSitesGetACopyAndKeepIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &World{Rules: Rules{{Name: "r", Copies: 2, MinCopies: 2, Sites: 1}}}
		for id := range StoreID(rapid.IntRange(3, 8).Draw(t, "stores")) {
			w.Stores[id] = Store{Name: fmt.Sprint(id), Site: fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "site")), Limit: Unlimited}
			w.Known.Add(id)
		}
		w.Reachable = w.Known
		named := rapid.SliceOfN(rapid.SampledFrom([]string{"0", "1", "2", "3"}), 1, 3).Draw(t, "named")
		h := Holding{Demands: []Demand{{Rule: "r", At: ListSites(named)}}, Good: DrawSet(t, "good", w.Known)}
		before, lacking := h.Good, 0
		for site := range h.Demands[0].At.All() {
			if !w.AtSite(site).Empty() && !w.AtSite(site).Overlaps(before) {
				lacking++
			}
		}
		for _, id := range w.Targets(Placement{Holding: h, Size: 1}) {
			h.Good.Add(id)
		}
		if want := max(before.Len()+lacking, 2); h.Good.Len() != want {
			t.Fatalf("%v became %v, want %d copies", before, h.Good, want)
		}
		kept := h.Good.Without(w.Trim(h, 1).All())
		for _, site := range named {
			if !w.AtSite(site).Empty() && !w.AtSite(site).Overlaps(kept) || kept.Len() < 2 {
				t.Fatalf("of %v only %v is kept, with site %s named", h.Good, kept, site)
			}
		}
	})
}
