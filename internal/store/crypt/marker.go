package crypt

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

// The encodings that a marker names.
const (
	Plain     = "plain"
	Encrypted = "encrypted"
)

const maxMarker = 16 << 10

// ErrMismatch: the store has a marker, but is not set up to be read the way it was written.
var ErrMismatch = errors.New("it cannot be read as it is configured")

// marker is stored in the clear, and says that the store is encrypted. Callers
// see it as they see every object, as that of a plain store.
type marker struct {
	Format   int    `json:"format,omitzero"`
	Archive  string `json:"archive,omitzero"`
	Store    string `json:"store,omitzero"`
	Encoding string `json:"encoding,omitzero"`
	KeyCheck string `json:"key_check,omitzero"`
}

// check ties the marker to the key, and differs from store to store.
func (k *key) check(m marker) string {
	return hex.EncodeToString(mac(k.marker, m.Archive+"\n"+m.Store))
}

func (s *Store) putMarker(ctx context.Context, body store.Body) error {
	k, err := loadKey(s.keyFile)
	if err != nil {
		return err
	}
	var m marker
	if err := json.Unmarshal(body.Data, &m); err != nil {
		return err
	}
	m.Encoding, m.KeyCheck = Encrypted, k.check(m)
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if err := s.inner.Put(ctx, store.MarkerName, store.Body{Data: data, SHA256: blob.Sum(data), Tick: store.NoTick}); err != nil {
		return err
	}
	s.proven.Store(k)
	return nil
}

// readMarker tries the key file against the marker, anew each time, so that a
// key that is lost or put back is noticed. A damaged marker reads as empty.
func (s *Store) readMarker(ctx context.Context) ([]byte, error) {
	data := make([]byte, maxMarker)
	n, err := s.inner.Read(ctx, store.MarkerName, 0, data, store.NoTick)
	var m marker
	if err != nil || json.Unmarshal(data[:n], &m) != nil || m.Encoding == "" {
		return nil, err
	}
	k, err := loadKey(s.keyFile)
	switch {
	case m.Encoding == Plain:
		return nil, fmt.Errorf("%w: it was marked as a plain store; remove encrypt, or add a new, encrypted store and drain this one", ErrMismatch)
	case m.Encoding != Encrypted:
		return nil, fmt.Errorf("%w: it has the encoding %.20q; upgrade gems", ErrMismatch, m.Encoding)
	case err != nil:
		return nil, fmt.Errorf("%w: %v", ErrMismatch, err)
	case m.KeyCheck != k.check(m):
		return nil, fmt.Errorf("%w: %s is not the key that it was encrypted with; put that key there", ErrMismatch, s.keyFile)
	}
	s.proven.Store(k)
	m.Encoding, m.KeyCheck = Plain, ""
	return json.Marshal(m)
}

// key returns the key that the marker has accepted. Without a marker that says
// otherwise, as while a store is being adopted, it is the key in the file.
func (s *Store) key(ctx context.Context) (*key, error) {
	if s.proven.Load() == nil {
		if _, err := s.readMarker(ctx); err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return s.keyAtHand()
}

// keyAtHand is key without asking the store.
func (s *Store) keyAtHand() (*key, error) {
	if k := s.proven.Load(); k != nil {
		return k, nil
	}
	return loadKey(s.keyFile)
}
