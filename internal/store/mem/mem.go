// Package mem is a store in memory, for tests.
package mem

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/store"
)

const maxChunk = 4 << 20

// An object's data is never changed in place, so clones and readers share it.
type object struct {
	data     []byte
	modified time.Time
}

func (o object) describe(name string) store.Object {
	return store.Object{Name: name, Size: int64(len(o.data)), Modified: o.modified}
}

// Store implements store.Store. Like a directory, it does not check hashes.
type Store struct {
	mu          sync.RWMutex
	objects     map[string]object
	total, used int64
}

// New returns an empty store without a size limit.
func New() *Store { return &Store{objects: map[string]object{}} }

// Prepare implements store.Store.
func (s *Store) Prepare(ctx context.Context) error { return ctx.Err() }

// Put implements store.Store. A replacement needs room beside the old object.
func (s *Store) Put(ctx context.Context, name string, body store.Body) error {
	if !fs.ValidPath(name) {
		return fmt.Errorf("write %q: %w: not an object name", name, store.ErrRefused)
	}
	if err := pace(ctx, body.Data, min(cmp.Or(body.Chunk, maxChunk), maxChunk), body.Tick); err != nil {
		return err
	}
	data := append([]byte{}, body.Data...)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.total > 0 && len(data) > 0 && s.used+int64(len(data)) > s.total {
		return fmt.Errorf("write %q: the store %w: it is full", name, store.ErrNoRoom)
	}
	s.used += int64(len(data) - len(s.objects[name].data))
	s.objects[name] = object{data, time.Now()}
	return nil
}

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (int, error) {
	found, err := s.find(ctx, name)
	if err != nil {
		return 0, err
	}
	if offset < 0 {
		return 0, fmt.Errorf("read %q: negative offset", name)
	}
	rest := found.data[min(offset, int64(len(found.data))):]
	if err := pace(ctx, rest[:min(len(rest), len(p))], maxChunk, tick); err != nil {
		return 0, err
	}
	return copy(p, rest), nil
}

func pace(ctx context.Context, data []byte, size int, tick store.Tick) error {
	if tick == nil {
		return ctx.Err()
	}
	for chunk := range slices.Chunk(data, size) {
		if err := cmp.Or(tick(len(chunk)), ctx.Err()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Stat implements store.Store.
func (s *Store) Stat(ctx context.Context, name string) (store.Object, error) {
	found, err := s.find(ctx, name)
	return found.describe(name), err
}

func (s *Store) find(ctx context.Context, name string) (object, error) {
	if err := ctx.Err(); err != nil {
		return object{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	found, ok := s.objects[name]
	if !ok {
		return object{}, fmt.Errorf("%q: %w", name, store.ErrNotFound)
	}
	return found, nil
}

// List implements store.Store, in the order of names so that tests repeat.
func (s *Store) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	var listing []store.Object
	s.mu.RLock()
	for name, found := range s.objects {
		if strings.HasPrefix(name, folder) {
			listing = append(listing, found.describe(name))
		}
	}
	s.mu.RUnlock()
	slices.SortFunc(listing, func(a, b store.Object) int { return strings.Compare(a.Name, b.Name) })
	for _, found := range listing {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := visit(found); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.Drop(name)
	return nil
}

// Space implements store.Store.
func (s *Store) Space(ctx context.Context) (store.Space, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return store.Space{Total: s.total, Free: max(s.total-s.used, 0)}, ctx.Err()
}

// SetSpace sets the medium's size. Zero lifts the limit.
func (s *Store) SetSpace(total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total = total
}

// Names returns every object's name, sorted.
func (s *Store) Names() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// Bytes returns a copy of an object, or nil if it is missing.
func (s *Store) Bytes(name string) []byte {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bytes.Clone(s.objects[name].data)
}

// Damage flips a bit and keeps size and time. It panics if there is no such byte.
func (s *Store) Damage(name string, offset int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	damaged := s.objects[name]
	damaged.data = bytes.Clone(damaged.data)
	damaged.data[offset] ^= 1
	s.objects[name] = damaged
}

// Drop removes an object.
func (s *Store) Drop(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used -= int64(len(s.objects[name].data))
	delete(s.objects, name)
}

// Wipe removes every object, the marker included.
func (s *Store) Wipe() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.objects)
	s.used = 0
}

// Clone returns an independent store with the same contents and size.
func (s *Store) Clone() *Store {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return &Store{objects: maps.Clone(s.objects), total: s.total, used: s.used}
}
