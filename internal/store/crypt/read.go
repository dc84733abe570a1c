package crypt

import (
	"bytes"
	"context"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
	"golang.org/x/crypto/chacha20"
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

var errDamaged = fmt.Errorf("%w: the encrypted object was changed or cut short", store.ErrDamaged)

// Read implements store.Store. It fetches only the header and the chunks that
// hold the range. With store.ErrDamaged it still returns all that it could
// decrypt, unchecked, so that whatever matches its hash can be saved.
func (s *Store) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (int, error) {
	if offset < 0 {
		return 0, fmt.Errorf("read %q: negative offset", name)
	}
	if name == store.MarkerName {
		data, err := s.readMarker(ctx)
		return copy(p, data[min(offset, int64(len(data))):]), err
	}
	k, err := s.keyFor(ctx, name)
	if err != nil {
		return 0, err
	}
	r := reading{from: s.inner, key: k, stored: k.hide(name), tick: tick, raw: io.Discard}
	if offset < chunkSize {
		return r.chunks(ctx, nil, offset, p)
	}
	prefix, err := r.prefix(ctx)
	if err != nil {
		return 0, err
	}
	n, err := r.chunks(ctx, prefix, offset, p)
	if !errors.Is(err, errDamaged) {
		return n, err
	}
	// An object that was written again between the two reads has a new header, and no damage.
	if latest, err := r.prefix(ctx); err != nil {
		return 0, err
	} else if !bytes.Equal(latest, prefix) {
		return r.chunks(ctx, latest, offset, p)
	}
	return n, errDamaged
}

// ReadStored implements store.Encoder.
func (s *Store) ReadStored(ctx context.Context, stored, name string, p []byte, tick store.Tick, raw io.Writer) (int, error) {
	k, err := s.keyFor(ctx, name)
	if err != nil {
		return 0, err
	}
	return reading{from: s.inner, key: k, stored: stored, tick: tick, raw: raw}.chunks(ctx, nil, 0, p)
}

// reading is one call's view of a stored object.
type reading struct {
	from   store.Store
	key    *key
	stored string
	tick   store.Tick
	raw    io.Writer
}

// prefix fetches the header and the nonce.
func (r reading) prefix(ctx context.Context) ([]byte, error) {
	prefix := make([]byte, prefixSize)
	n, err := r.from.Read(ctx, r.stored, 0, prefix, plainTicks(r.tick, prefixSize))
	return prefix[:n], err
}

// chunks fills p from offset on. A nil prefix is fetched along with the first chunk.
func (r reading) chunks(ctx context.Context, prefix []byte, offset int64, p []byte) (int, error) {
	first := offset / chunkSize
	sealedSize := int(max(chunksIn(offset+int64(len(p)), chunkSize)-first, 1) * sealedChunk)
	start, skip := prefixSize+first*sealedChunk, 0
	if prefix == nil {
		start, skip = 0, prefixSize
	}
	// One byte more tells whether the range's last chunk is the object's.
	buffer := blob.NewBuffer(skip + sealedSize + 1)
	defer buffer.Release()
	n, err := r.from.Read(ctx, r.stored, start, buffer.Data, plainTicks(r.tick, int64(skip)))
	if err != nil || n == 0 {
		return 0, err
	}
	if _, err := r.raw.Write(buffer.Data[:n]); err != nil {
		return 0, err
	}
	if prefix == nil {
		prefix = buffer.Data[:min(n, prefixSize)]
	}
	stream, err := r.key.stream(prefix)
	if err != nil || n <= skip {
		return 0, errDamaged
	}
	sealed, filled := buffer.Data[skip:n], 0
	for index, within := first, int(offset%chunkSize); len(sealed) > 0 && filled < len(p); index, within = index+1, 0 {
		chunk := sealed[:min(len(sealed), sealedChunk)]
		sealed = sealed[len(chunk):]
		size := max(len(chunk)-tagSize, 0)
		direct := within == 0 && size <= len(p)-filled
		out := p[filled:]
		if !direct {
			out = make([]byte, size)
		}
		if !stream.open(out[:size], chunk, index, len(sealed) == 0) {
			err = errDamaged
		}
		if !direct {
			size = copy(p[filled:], out[min(within, size):])
		}
		filled += size
	}
	return filled, err
}

// stream decrypts the chunks of one age file. age's own readers would do, but
// they stop at the first damage, and need the last chunk for any range.
type stream struct {
	key  []byte
	aead cipher.AEAD
}

func (k *key) stream(prefix []byte) (s stream, err error) {
	if len(prefix) != prefixSize {
		return s, errDamaged
	}
	fileKey, err := age.DecryptHeader(prefix[:headerSize], k.identity)
	if err == nil {
		s.key, err = hkdf.Key(sha256.New, fileKey, prefix[headerSize:], "payload", chacha20poly1305.KeySize)
	}
	if err == nil {
		s.aead, err = chacha20poly1305.New(s.key)
	}
	return s, err
}

// open decrypts a chunk into out, and reports whether it is authentic. One that
// is not is decrypted all the same, so that a flipped bit spoils only its byte.
func (s stream) open(out, chunk []byte, index int64, last bool) bool {
	nonce := nonceOf(index, last)
	if _, err := s.aead.Open(out[:0], nonce, chunk, nil); err == nil {
		return len(out) > 0
	}
	// The chunk is whole, but the object was cut or goes on after it.
	if _, err := s.aead.Open(out[:0], nonceOf(index, !last), chunk, nil); err == nil {
		return false
	}
	if plain, err := chacha20.NewUnauthenticatedCipher(s.key, nonce); err == nil {
		// Block 0 keys the tag.
		plain.SetCounter(1)
		plain.XORKeyStream(out, chunk[:len(out)])
	}
	return false
}

func nonceOf(index int64, last bool) []byte {
	nonce := make([]byte, chacha20poly1305.NonceSize)
	binary.BigEndian.PutUint64(nonce[3:], uint64(index))
	if last {
		nonce[len(nonce)-1] = 1
	}
	return nonce
}
