package storetest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

// Data returns aligned bytes that depend only on size and seed.
func Data(size int, seed byte) []byte {
	data := alignedMemory(size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// alignedMemory comes from the heap, so it needs no release.
func alignedMemory(size int) []byte {
	memory := make([]byte, size+blob.Alignment)
	for !blob.Aligned(memory) {
		memory = memory[1:]
	}
	return memory[:size]
}

// Body returns what Put needs to write data.
func Body(data []byte) store.Body {
	return store.Body{Data: data, SHA256: blob.Sum(data), Tick: store.NoTick}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Adopt prepares a store and writes its marker.
func Adopt(t testing.TB, s store.Store) {
	t.Helper()
	Must(t, s.Prepare(t.Context()))
	Put(t, s, store.MarkerName, []byte("{}"))
}

// Put writes an object or ends the test.
func Put(t testing.TB, s store.Store, name string, data []byte) {
	t.Helper()
	Must(t, s.Put(t.Context(), name, Body(data)))
}

// Holds checks that an object is exactly want.
func Holds(t testing.TB, s store.Store, name string, want []byte) {
	t.Helper()
	got := alignedMemory(len(want) + 1)
	n, err := s.Read(t.Context(), name, 0, got, store.NoTick)
	Must(t, err)
	if !bytes.Equal(got[:n], want) {
		t.Fatalf("%s: the %d bytes read differ from the %d written", name, n, len(want))
	}
}

// Lists checks that a folder holds exactly these names.
func Lists(t testing.TB, s store.Store, folder string, want ...string) {
	t.Helper()
	var got []string
	Must(t, s.List(t.Context(), folder, func(object store.Object) error {
		got = append(got, object.Name)
		return nil
	}))
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("folder %q lists %q, want %q", folder, got, want)
	}
}

// Fails checks that err is of this kind and no other, and that it holds the
// given words. A nil kind stands for "could not ask".
func Fails(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one of kind %v with %q", kind, words)
	}
	for _, other := range []error{kind, store.ErrNotFound, store.ErrUnreadable, store.ErrNoRoom, store.ErrRefused} {
		if errors.Is(err, other) != errors.Is(kind, other) && other != nil {
			t.Fatalf("error %q, want one of kind %v", err, kind)
		}
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not say %q", err, word)
		}
	}
}

// TryRead returns the error of reading an object's start.
func TryRead(t testing.TB, s store.Store, name string) error {
	_, err := s.Read(t.Context(), name, 0, make([]byte, 16), store.NoTick)
	return err
}

// TryStat returns the error of describing an object.
func TryStat(t testing.TB, s store.Store, name string) error {
	_, err := s.Stat(t.Context(), name)
	return err
}

// TryList returns the error of listing a folder.
func TryList(t testing.TB, s store.Store, folder string) error {
	return s.List(t.Context(), folder, func(store.Object) error { return nil })
}
