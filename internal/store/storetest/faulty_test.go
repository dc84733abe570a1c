package storetest

import (
	"context"
	"testing"

	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/mem"
)

func TestFaultyConforms(t *testing.T) {
	Conformance(t, func(*testing.T) store.Store {
		return Wrap(mem.New(), func(context.Context, Op, string) Fault { return Fault{} })
	})
}

func TestFaultsFireBeforeOrAfterTheEffect(t *testing.T) {
	inner := mem.New()
	faults := map[string]Fault{"before": {Before: errStop}, "after": {After: errStop}}
	s := Wrap(inner, func(_ context.Context, op Op, name string) Fault {
		if op != OpPut {
			return Fault{}
		}
		return faults[name]
	})
	for name := range faults {
		Fails(t, s.Put(t.Context(), name, Body(nil)), errStop)
	}
	Lists(t, s, "", "after")
	Holds(t, s, "after", nil)
}
