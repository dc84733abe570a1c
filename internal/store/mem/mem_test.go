package mem

import (
	"slices"
	"testing"

	"github.com/gems-archive/gems/internal/store"
	st "github.com/gems-archive/gems/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	st.Conformance(t, func(*testing.T) store.Store { return New() })
}

func TestSpaceIsEnforced(t *testing.T) {
	s := New()
	s.SetSpace(4)
	st.Put(t, s, "a", []byte("1234"))
	st.Fails(t, s.Put(t.Context(), "b", st.Body([]byte("5"))), store.ErrNoRoom)
	st.Put(t, s, "claims/c", nil)
	s.Drop("a")
	st.Put(t, s, "b", []byte("5678"))
}

func TestClonesAreIndependent(t *testing.T) {
	s := New()
	st.Put(t, s, "a", []byte{0, 0})
	clone := s.Clone()
	s.Damage("a", 1)
	if got := s.Bytes("a"); !slices.Equal(got, []byte{0, 1}) {
		t.Fatalf("damaged object is %v", got)
	}
	s.Wipe()
	if len(s.Names()) != 0 || len(clone.Names()) != 1 {
		t.Fatalf("after a wipe: %q, and %q in the clone", s.Names(), clone.Names())
	}
	st.Holds(t, clone, "a", []byte{0, 0})
}
