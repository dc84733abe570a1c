package policies_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gems-archive/gems/policies"
)

var drawSet = policies.DrawSet

// drawArchive makes up to six stores in any state, two rules, and a blob under one or both.
func drawArchive(t *rapid.T) (*policies.World, policies.Holding) {
	w := &policies.World{Known: policies.Below(rapid.IntRange(1, 6).Draw(t, "stores"))}
	for id := range w.Known.All() {
		w.Stores[id] = policies.Store{
			Name: fmt.Sprint("s", id), Site: fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "site")),
			Used: rapid.Int64Range(0, 110).Draw(t, "used"), Limit: 100, Priced: rapid.Bool().Draw(t, "priced"),
		}
	}
	rare := func(label string) policies.Set { return drawSet(t, label, drawSet(t, label, w.Known)) }
	w.Reachable, w.Paused, w.Draining, w.Refusing = w.Known.Without(rare("down")), rare("paused"), rare("draining"), rare("refusing")
	w.InGrace = drawSet(t, "grace", w.Known.Without(w.Reachable))
	h := policies.Holding{Good: w.Known.Without(rare("lacking"))}
	h.Leaving, h.Corrupt = h.Good.Intersect(rare("leaving")), rare("corrupt").Without(h.Good)
	for _, name := range []string{"one", "two"}[:rapid.IntRange(1, 2).Draw(t, "rules")] {
		r := policies.Rule{Name: name, Copies: rapid.IntRange(1, 3).Draw(t, "copies"), Stores: w.Names(drawSet(t, "allowed", w.Known))}
		r.MinCopies, r.Sites = rapid.IntRange(1, r.Copies).Draw(t, "min"), rapid.IntRange(1, r.Copies).Draw(t, "sites")
		w.Rules, h.Demands = append(w.Rules, r), append(h.Demands, policies.Demand{Rule: name})
	}
	return w, h
}

func TestTargetsAreAllowedWritableAndHaveRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := drawArchive(t)
		size := rapid.Int64Range(1, 30).Draw(t, "size")
		for _, id := range w.Targets(policies.Placement{Holding: h, Size: size}) {
			if !w.Writable().Has(id) || !w.Permitted(h).Has(id) || h.Good.Has(id) || !h.Corrupt.Has(id) && w.Stores[id].Room() < size {
				t.Fatalf("store %d is a target", id)
			}
			h.Good.Add(id)
		}
	})
}

func TestTrimNeverTakesWhatARuleNeeds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := drawArchive(t)
		trim := w.Trim(h, 10)
		if trim.All().Empty() {
			return
		}
		if !trim.Keep.Without(h.Good.Intersect(w.Reachable).Without(w.Paused)).Empty() || trim.Keep.Overlaps(trim.All()) || !trim.All().Without(w.Reachable.Without(w.Paused)).Empty() {
			t.Fatalf("%+v relies on, or deletes, a copy that it may not", trim)
		}
		for _, need := range w.Needs(h) {
			if !trim.Shed.Empty() {
				need = need.Reduced()
			}
			if !w.Meets(need, trim.Keep) {
				t.Fatalf("%+v leaves %+v unmet", trim, need)
			}
		}
	})
}

func TestTrimmingSurplusCallsForNoNewCopy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := drawArchive(t)
		h.Corrupt = policies.Set{}
		before := w.Targets(policies.Placement{Holding: h, Size: 1})
		h.Good = h.Good.Without(w.Trim(h, 1).Surplus)
		if after := w.Targets(policies.Placement{Holding: h, Size: 1}); len(before) == 0 && len(after) > 0 {
			t.Fatalf("after the trim, %v would get a copy", after)
		}
	})
}

// fourStores are a and b at the lab, and c and d elsewhere.
func fourStores(rules ...policies.Rule) *policies.World {
	w := &policies.World{Known: policies.Below(4), Reachable: policies.Below(4), Rules: rules}
	for id, name := range []string{"a", "b", "c", "d"} {
		w.Stores[id] = policies.Store{Name: name, Site: []string{"lab", "away"}[id/2], Limit: 100}
	}
	return w
}

func TestPlacement(t *testing.T) {
	type world = *policies.World
	rule := policies.Rule{Name: "r", Copies: 3, MinCopies: 2, Sites: 2}
	for name, c := range map[string]struct {
		good   policies.Set
		change func(world)
		want   []string
	}{
		"a second site comes first":      {policies.Only(0), func(w world) { w.Stores[2].Used, w.Stores[3].Used = 50, 60 }, []string{"c", "b"}},
		"one outage gets its grace":      {policies.SetOf(0, 1, 2), func(w world) { w.Reachable, w.InGrace = policies.SetOf(0, 1, 3), policies.Only(2) }, nil},
		"after the grace it is replaced": {policies.SetOf(0, 1, 2), func(w world) { w.Reachable = policies.SetOf(0, 1, 3) }, []string{"d"}},
		"two lost copies get no grace":   {policies.SetOf(0, 1, 2), func(w world) { w.Reachable, w.InGrace = policies.SetOf(0, 3), policies.SetOf(1, 2) }, []string{"d"}},
		"usual outages are not losses": {policies.SetOf(0, 1, 2), func(w world) {
			w.Reachable, w.InGrace, w.Habitual = policies.SetOf(0, 3), policies.SetOf(1, 2), policies.SetOf(1, 2)
		}, nil},
		"a paused store is not replaced":  {policies.SetOf(0, 1, 2), func(w world) { w.Reachable, w.Paused = policies.SetOf(0, 1, 3), policies.Only(2) }, nil},
		"optional copies stop at 90%":     {policies.SetOf(0, 2), func(w world) { w.Stores[1].Used, w.Stores[3].Used = 85, 85 }, nil},
		"needed copies use all the room":  {policies.Only(0), func(w world) { w.Stores[1].Used, w.Stores[2].Used, w.Stores[3].Used = 85, 85, 95 }, []string{"c"}},
		"a priced store is the last":      {policies.SetOf(0, 2), func(w world) { w.Stores[1].Priced, w.Stores[3].Used = true, 50 }, []string{"d"}},
		"an unreliable store is the last": {policies.SetOf(0, 2), func(w world) { w.Stores[1].Hazard, w.Stores[3].Used = 1, 50 }, []string{"d"}},
	} {
		w := fourStores(rule)
		c.change(w)
		var got []string
		for _, id := range w.Targets(policies.Placement{Holding: policies.Holding{Demands: []policies.Demand{{Rule: "r"}}, Good: c.good}, Size: 10}) {
			got = append(got, w.Stores[id].Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAFolderThatMayHoldRestrictedFilesIsRestricted(t *testing.T) {
	rules := policies.Rules{{Name: "secret", Match: []string{"clinic/*/scans/*.dcm"}, Stores: []string{"a"}}}
	for folder, want := range map[string]string{"clinic/doe": "secret", "clinic/doe/scans": "secret", "clinic/doe/bills": "default", "raw": "default"} {
		if got := rules.ForFolder(folder); got != want {
			t.Errorf("%s is under %s, want %s", folder, got, want)
		}
	}
}
