package policies

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math/big"
	"math/bits"
	"slices"
	"strconv"
)

// MaxStores is how many stores a Set can hold.
const MaxStores = 256

// StoreID numbers a store within one catalog. Every value is a valid one, so it cannot count to MaxStores.
type StoreID uint8

// Set is a set of stores. It is a value: == compares two, and the zero Set is empty.
type Set struct {
	// A bit for each store, from the lowest of a. Unlike an array, four fields stay in registers.
	a, b, c, d uint64
}

// Only is the set of one store.
func Only(id StoreID) Set {
	// In the other three words the shift is by 64 or more, which leaves nothing.
	return Set{1 << id, 1 << (id - 64), 1 << (id - 128), 1 << (id - 192)}
}

// SetOf is the set of these stores.
func SetOf(ids ...StoreID) (s Set) {
	for _, id := range ids {
		s.Add(id)
	}
	return s
}

// Below is the set of the first n ids.
func Below(n int) Set {
	word := func(from int) uint64 { return 1<<max(n-from, 0) - 1 }
	return Set{word(0), word(64), word(128), word(192)}
}

// Union is the stores that are in either set.
func (s Set) Union(t Set) Set { return Set{s.a | t.a, s.b | t.b, s.c | t.c, s.d | t.d} }

// Intersect is the stores that are in both sets.
func (s Set) Intersect(t Set) Set { return Set{s.a & t.a, s.b & t.b, s.c & t.c, s.d & t.d} }

// Without is the stores that are not in t.
func (s Set) Without(t Set) Set { return Set{s.a &^ t.a, s.b &^ t.b, s.c &^ t.c, s.d &^ t.d} }

// With is the set and one store more.
func (s Set) With(id StoreID) Set { return s.Union(Only(id)) }

// Add puts a store into the set.
func (s *Set) Add(id StoreID) { *s = s.With(id) }

// Remove takes a store out of the set.
func (s *Set) Remove(id StoreID) { *s = s.Without(Only(id)) }

// Empty reports whether the set has no store.
func (s Set) Empty() bool { return s.a|s.b|s.c|s.d == 0 }

// Overlaps reports whether some store is in both sets.
func (s Set) Overlaps(t Set) bool { return !s.Intersect(t).Empty() }

// Has reports whether id is in the set.
func (s Set) Has(id StoreID) bool { return s.words()[id/64]>>(id%64)&1 != 0 }

// Len counts the stores.
func (s Set) Len() int {
	return bits.OnesCount64(s.a) + bits.OnesCount64(s.b) + bits.OnesCount64(s.c) + bits.OnesCount64(s.d)
}

// All yields the stores in order of id.
func (s Set) All() iter.Seq[StoreID] {
	return func(yield func(StoreID) bool) {
		for i, word := range s.words() {
			for ; word != 0; word &= word - 1 {
				if !yield(StoreID(64*i + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Compare orders sets by the highest store that only one of them has.
func (s Set) Compare(t Set) int {
	return slices.Compare([]uint64{s.d, s.c, s.b, s.a}, []uint64{t.d, t.c, t.b, t.a})
}

func (s Set) words() [4]uint64 { return [...]uint64{s.a, s.b, s.c, s.d} }

// String lists the ids.
func (s Set) String() string { return fmt.Sprintf("%d", slices.Collect(s.All())) }

// MarshalJSON writes a whole number with bit n set for store n. The catalog finds
// a group by this text, so a set's spelling must never change.
func (s Set) MarshalJSON() ([]byte, error) {
	if s == (Set{a: s.a}) {
		return strconv.AppendUint(nil, s.a, 10), nil
	}
	raw, err := binary.Append(nil, binary.BigEndian, []uint64{s.d, s.c, s.b, s.a})
	return new(big.Int).SetBytes(raw).Append(nil, 10), err
}

// UnmarshalJSON reads what MarshalJSON writes.
func (s *Set) UnmarshalJSON(text []byte) error {
	if low, err := strconv.ParseUint(string(text), 10, 64); err == nil {
		*s = Set{a: low}
		return nil
	}
	number, ok := new(big.Int).SetString(string(text), 10)
	if !ok || number.Sign() < 0 || number.BitLen() > MaxStores {
		return fmt.Errorf("%.80s is not a set of up to %d stores", text, MaxStores)
	}
	raw, word := number.FillBytes(make([]byte, MaxStores/8)), binary.BigEndian.Uint64
	*s = Set{word(raw[24:]), word(raw[16:]), word(raw[8:]), word(raw)}
	return nil
}
