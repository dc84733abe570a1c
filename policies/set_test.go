package policies

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"
)

// DrawSet draws a subset of a small set, for the tests of this folder.
func DrawSet(t *rapid.T, label string, within Set) Set {
	return Set{a: rapid.Uint64Range(0, within.a).Draw(t, label)}.Intersect(within)
}

// plainSet is the model of a Set.
type plainSet map[StoreID]bool

func plainWhere(in func(StoreID) bool) plainSet {
	plain := plainSet{}
	for n := range MaxStores {
		if in(StoreID(n)) {
			plain[StoreID(n)] = true
		}
	}
	return plain
}

func (p plainSet) ids() []StoreID { return slices.Sorted(maps.Keys(p)) }

// randomPlain fills each word not at all, thinly, by half or wholly.
func randomPlain(random *rand.Rand) plainSet {
	var density [MaxStores / 64]float64
	for i := range density {
		density[i] = []float64{0, 0, 0, 0.02, 0.5, 1}[random.IntN(6)]
	}
	return plainWhere(func(id StoreID) bool { return random.Float64() < density[id/64] })
}

func expectSet(t *testing.T, what string, got Set, want plainSet) {
	t.Helper()
	ids := want.ids()
	if !slices.Equal(slices.Collect(got.All()), ids) || !maps.Equal(plainWhere(got.Has), want) ||
		got.Len() != len(ids) || got.Empty() != (len(ids) == 0) || got != SetOf(ids...) {
		t.Fatalf("%s is %v, not %v", what, got, ids)
	}
}

func TestSetAgreesWithAPlainModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 2 * MaxStores {
		p, q, one := randomPlain(random), randomPlain(random), StoreID(n)
		s, u := SetOf(p.ids()...), SetOf(q.ids()...)
		both := plainWhere(func(id StoreID) bool { return p[id] && q[id] })
		expectSet(t, "SetOf", s, p)
		expectSet(t, "Only", Only(one), plainSet{one: true})
		expectSet(t, "Below", Below(n), plainWhere(func(id StoreID) bool { return int(id) < n }))
		expectSet(t, "Union", s.Union(u), plainWhere(func(id StoreID) bool { return p[id] || q[id] }))
		expectSet(t, "Intersect", s.Intersect(u), both)
		expectSet(t, "Without", s.Without(u), plainWhere(func(id StoreID) bool { return p[id] && !q[id] }))
		expectSet(t, "With", s.With(one), plainWhere(func(id StoreID) bool { return p[id] || id == one }))
		if s.Overlaps(u) != (len(both) > 0) {
			t.Fatalf("%v overlaps %v: %t", s, u, s.Overlaps(u))
		}
		downward := func(ids []StoreID) []StoreID { slices.Reverse(ids); return ids }
		if got, want := s.Compare(u), slices.Compare(downward(p.ids()), downward(q.ids())); got != want {
			t.Fatalf("%v compares with %v as %d, not %d", s, u, got, want)
		}
		text, err := json.Marshal(s)
		if err != nil || json.Unmarshal(text, &u) != nil {
			t.Fatalf("%v was written as %s, %v", s, text, err)
		}
		expectSet(t, string(text), u, p)
		s.Remove(one)
		delete(p, one)
		expectSet(t, "Remove", s, p)
	}
}

func TestHoldingsKeepTheirSpelling(t *testing.T) {
	for want, h := range map[string]Holding{
		`{}`: {},
		`{"good":5,"missing":9223372036854775808}`: {Good: SetOf(0, 2), Missing: Only(63)},
		`{"good":18446744073709551617}`:            {Good: SetOf(0, 64)},
	} {
		if text, err := json.Marshal(h); string(text) != want {
			t.Errorf("%s was written as %s, %v", want, text, err)
		}
	}
	for _, text := range []string{`-1`, `1.5`, `"5"`, `[5]`, "2" + strings.Repeat("0", 77)} {
		var s Set
		if err := json.Unmarshal([]byte(text), &s); err == nil {
			t.Errorf("%s was read as %v", text, s)
		}
	}
}
