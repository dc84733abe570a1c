// Package crypt encrypts any store. Each object becomes an age file under a
// keyed name, so the store's owner sees sizes and times, and nothing else.
//
// age alone does not say who wrote a file. Blobs and entries are named by their
// hashes, only the key can make a stored name, and callers check the hash: that
// is what keeps the owner from forging or swapping them.
package crypt

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"

	"github.com/gems-archive/gems/internal/store"
)

// Store implements store.Store, store.Encoder and store.Advisor.
// While its key is missing or wrong, its errors mean "could not ask".
type Store struct {
	inner   store.Store
	keyFile string
	// proven is the last key that matched the marker.
	proven atomic.Pointer[key]
}

var _ store.Encoder = (*Store)(nil)

// New wraps a store, without touching it or the key file.
func New(inner store.Store, keyFile string) *Store { return &Store{inner: inner, keyFile: keyFile} }

// Prepare implements store.Store.
func (s *Store) Prepare(ctx context.Context) error {
	if err := CheckKey(s.keyFile); err != nil {
		return err
	}
	return s.inner.Prepare(ctx)
}

// keyFor refuses the names that a backend would, since it never sees them.
func (s *Store) keyFor(ctx context.Context, name string) (*key, error) {
	if !fs.ValidPath(name) {
		return nil, fmt.Errorf("%w: %q is not the name of an object", store.ErrRefused, name)
	}
	return s.key(ctx)
}

// Stat implements store.Store.
func (s *Store) Stat(ctx context.Context, name string) (store.Object, error) {
	k, err := s.keyFor(ctx, name)
	if err != nil {
		return store.Object{}, err
	}
	o, err := s.inner.Stat(ctx, k.hide(name))
	return k.describe(o), err
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	k, err := s.key(ctx)
	if err != nil {
		return err
	}
	top, _ := splitTop(folder)
	return s.inner.List(ctx, top, func(o store.Object) error {
		if o = k.describe(o); !strings.HasPrefix(o.Name, folder) {
			return nil
		}
		return visit(o)
	})
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	k, err := s.keyFor(ctx, name)
	if err != nil {
		return err
	}
	return s.inner.Delete(ctx, k.hide(name))
}

// Space implements store.Store.
func (s *Store) Space(ctx context.Context) (store.Space, error) { return s.inner.Space(ctx) }

// Advice implements store.Advisor.
func (s *Store) Advice(ctx context.Context) ([]string, error) {
	if advisor, ok := s.inner.(store.Advisor); ok {
		return advisor.Advice(ctx)
	}
	return nil, nil
}

// Close closes the inner store.
func (s *Store) Close() {
	if closer, ok := s.inner.(interface{ Close() }); ok {
		closer.Close()
	}
}

// Unwrap implements store.Encoder.
func (s *Store) Unwrap() store.Store { return s.inner }

// StoredName implements store.Encoder. Without a key it is empty, which every backend refuses.
func (s *Store) StoredName(name string) string {
	k, err := s.keyAtHand()
	if err != nil {
		return ""
	}
	return k.hide(name)
}

// StoredSize implements store.Encoder.
func (*Store) StoredSize(size int64) int64 { return storedSize(size) }

// SameEncoding implements store.Encoder. It is false until both markers have been read.
func (s *Store) SameEncoding(other store.Store) bool {
	o, ok := other.(*Store)
	return ok && s.proven.Load().equal(o.proven.Load())
}
