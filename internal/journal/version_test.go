package journal

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestNamesSortAsTheirVersions(t *testing.T) {
	name := rapid.Custom(func(t *rapid.T) Name {
		return Name{Version{rapid.Int64Range(1, 999_999).Draw(t, "epoch"), rapid.Int64Range(1, 999_999_999_999).Draw(t, "seq")}, someHash.Draw(t, "hash")}
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := name.Draw(t, "a"), name.Draw(t, "b")
		if back, ok := ParseName(a.String()); !ok || back != a {
			t.Fatalf("%s came back as %s", a, back)
		}
		if a.Compare(b) != cmp.Compare(a.String(), b.String()) {
			t.Fatalf("%s and %s sort otherwise by name", a, b)
		}
	})
}

func TestMergeIsAUnion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := someSpans.Draw(t, "a"), someSpans.Draw(t, "b")
		merged := Merge(a, b)
		for i := range int64(5 * 40) {
			v := Version{Epoch: i / 40, Seq: i % 40}
			want := slices.ContainsFunc(slices.Concat(a, b), func(s Span) bool { return s.Epoch == v.Epoch && s.First <= v.Seq && v.Seq <= s.Last })
			if merged.Has(v) != want {
				t.Fatalf("%v has %v: %t", merged, v, !want)
			}
		}
	})
}

func FuzzParseName(f *testing.F) {
	f.Add("journal/000001-000000000002-" + hashText)
	f.Add("journal/+00001-2-")
	f.Fuzz(func(t *testing.T, object string) {
		if name, ok := ParseName(object); ok && (name.String() != object || name.Epoch < 1 || name.Seq < 1) {
			t.Fatalf("%q was read as %s", object, name)
		}
	})
}
