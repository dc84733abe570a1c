package storetest

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/gems-archive/gems/internal/store"
)

// hashes checks a store that offers to hash on the far side.
func hashes(t *testing.T, s store.Store) {
	hasher, ok := s.(store.Hasher)
	if !ok || hasher.Algorithm() == 0 {
		return
	}
	for i, name := range []string{someName, someName, someName, `odd/-a 'b' "c" $(d) \e;*`} {
		data := Data([]int{large, 0, 1, 4096}[i], byte(i))
		Put(t, s, name, data)
		got, err := hasher.Hash(t.Context(), name, store.NoTick)
		Must(t, err)
		want := hasher.Algorithm().New()
		want.Write(data)
		if !bytes.Equal(got, want.Sum(nil)) {
			t.Fatalf("%q, of %d bytes, hashes to %x, want %x", name, len(data), got, want.Sum(nil))
		}
	}
	_, err := hasher.Hash(t.Context(), "blobs/ab/never", store.NoTick)
	Fails(t, err, store.ErrNotFound)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = hasher.Hash(ctx, someName, store.NoTick)
	Fails(t, err, context.Canceled)
}

// Copying checks the contract of store.Copier, on two new, empty stores of which
// the target can copy from the source. The suite prepares and marks them.
func Copying(t *testing.T, source, target store.Store) {
	Adopt(t, source)
	Adopt(t, target)
	copier, ok := target.(store.Copier)
	if !ok || !copier.CanCopyFrom(source) {
		t.Fatal("the target cannot copy from the source")
	}
	if copier.CanCopyFrom(struct{ store.Store }{source}) {
		t.Error("the target would copy from a store of an unknown kind")
	}
	data := Data(large, 5)
	Put(t, source, someName, data)
	take := func(ctx context.Context, name string, verdict error) error {
		checked := false
		err := copier.CopyFrom(ctx, source, store.Copy{Name: name, Size: large, Tick: store.NoTick, Check: func(_ context.Context, copied string) error {
			Holds(t, target, copied, data)
			checked = true
			return verdict
		}})
		if err == nil && !checked {
			t.Error("a copy was not checked")
		}
		return err
	}

	Fails(t, take(t.Context(), someName, errStop), errStop)
	Lists(t, target, "", store.MarkerName)
	Put(t, target, someName, []byte("old"))
	Fails(t, take(t.Context(), someName, errStop), errStop)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	Fails(t, take(ctx, someName, nil), context.Canceled)
	Holds(t, target, someName, []byte("old"))
	if err := take(t.Context(), "blobs/cd/never", nil); err == nil || errors.Is(err, store.ErrNoRoom) {
		t.Errorf("copying an object that the source lacks: %v", err)
	}

	Must(t, take(t.Context(), someName, nil))
	Holds(t, target, someName, data)
	Holds(t, source, someName, data)
	Lists(t, target, "", store.MarkerName, someName)
}
