package policies_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gems-archive/gems/policies"
)

func drawSet(t *rapid.T, label string, within policies.Set) policies.Set {
	return policies.Set(rapid.Uint64Range(0, uint64(within)).Draw(t, label)) & within
}

// drawArchive makes up to six stores in any state, two rules, and a blob under one or both.
func drawArchive(t *rapid.T) (*policies.World, policies.Holding) {
	w := &policies.World{Known: 1<<rapid.IntRange(1, 6).Draw(t, "stores") - 1}
	for id := range w.Known.All() {
		w.Stores[id] = policies.Store{
			Name: fmt.Sprint("s", id), Site: fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "site")),
			Used: rapid.Int64Range(0, 110).Draw(t, "used"), Limit: 100, Priced: rapid.Bool().Draw(t, "priced"),
		}
	}
	rare := func(label string) policies.Set { return drawSet(t, label, drawSet(t, label, w.Known)) }
	w.Reachable, w.Paused, w.Draining, w.Refusing = w.Known&^rare("down"), rare("paused"), rare("draining"), rare("refusing")
	w.InGrace = drawSet(t, "grace", w.Known&^w.Reachable)
	h := policies.Holding{Good: w.Known &^ rare("lacking")}
	h.Leaving, h.Corrupt = h.Good&rare("leaving"), rare("corrupt")&^h.Good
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
			h.Good |= policies.Only(id)
		}
	})
}

func TestTrimNeverTakesWhatARuleNeeds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, h := drawArchive(t)
		trim := w.Trim(h, 10)
		if trim.All() == 0 {
			return
		}
		if trim.Keep&^(h.Good&w.Reachable&^w.Paused) != 0 || trim.Keep&trim.All() != 0 || trim.All()&(w.Paused|^w.Reachable) != 0 {
			t.Fatalf("%+v relies on, or deletes, a copy that it may not", trim)
		}
		for _, need := range w.Needs(h) {
			if trim.Shed != 0 {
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
		h.Corrupt = 0
		before := w.Targets(policies.Placement{Holding: h, Size: 1})
		h.Good &^= w.Trim(h, 1).Surplus
		if after := w.Targets(policies.Placement{Holding: h, Size: 1}); len(before) == 0 && len(after) > 0 {
			t.Fatalf("after the trim, %v would get a copy", after)
		}
	})
}

// fourStores are a and b at the lab, and c and d elsewhere.
func fourStores(rules ...policies.Rule) *policies.World {
	w := &policies.World{Known: 0b1111, Reachable: 0b1111, Rules: rules}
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
		"a second site comes first":       {0b0001, func(w world) { w.Stores[2].Used, w.Stores[3].Used = 50, 60 }, []string{"c", "b"}},
		"one outage gets its grace":       {0b0111, func(w world) { w.Reachable, w.InGrace = 0b1011, 0b0100 }, nil},
		"after the grace it is replaced":  {0b0111, func(w world) { w.Reachable = 0b1011 }, []string{"d"}},
		"two lost copies get no grace":    {0b0111, func(w world) { w.Reachable, w.InGrace = 0b1001, 0b0110 }, []string{"d"}},
		"usual outages are not losses":    {0b0111, func(w world) { w.Reachable, w.InGrace, w.Habitual = 0b1001, 0b0110, 0b0110 }, nil},
		"a paused store is not replaced":  {0b0111, func(w world) { w.Reachable, w.Paused = 0b1011, 0b0100 }, nil},
		"optional copies stop at 90%":     {0b0101, func(w world) { w.Stores[1].Used, w.Stores[3].Used = 85, 85 }, nil},
		"needed copies use all the room":  {0b0001, func(w world) { w.Stores[1].Used, w.Stores[2].Used, w.Stores[3].Used = 85, 85, 95 }, []string{"c"}},
		"a priced store is the last":      {0b0101, func(w world) { w.Stores[1].Priced, w.Stores[3].Used = true, 50 }, []string{"d"}},
		"an unreliable store is the last": {0b0101, func(w world) { w.Stores[1].Hazard, w.Stores[3].Used = 1, 50 }, []string{"d"}},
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
