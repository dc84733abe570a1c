package crypt

import (
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/gems-archive/gems/internal/store"
)

// An age file for one X25519 recipient is a header of fixed size, a nonce, and
// chunks that each end in a tag. See https://age-encryption.org/v1.
const (
	headerSize  = 168
	prefixSize  = headerSize + 16
	chunkSize   = 64 << 10
	tagSize     = chacha20poly1305.Overhead
	sealedChunk = chunkSize + tagSize
)

func chunksIn(bytes, chunk int64) int64 { return (bytes + chunk - 1) / chunk }

// storedSize is zero for an empty object, which must need no free space.
func storedSize(plain int64) int64 {
	if plain == 0 {
		return 0
	}
	return prefixSize + plain + tagSize*chunksIn(plain, chunkSize)
}

// plainWithin is how much data a run of sealed chunks holds.
func plainWithin(sealed int64) int64 {
	return max(sealed/sealedChunk*chunkSize+max(sealed%sealedChunk-tagSize, 0), 0)
}

// plainSize undoes storedSize. A size that no object has is kept, so that it looks wrong.
func plainSize(stored int64) int64 {
	if plain := plainWithin(stored - prefixSize); storedSize(plain) == stored {
		return plain
	}
	return stored
}

// plainTicks reports a transfer of stored bytes, whose first skip are no chunk's, as plain ones.
func plainTicks(tick store.Tick, skip int64) store.Tick {
	if tick == nil {
		return store.NoTick
	}
	sealed := -skip
	return func(bytes int) error {
		before := plainWithin(sealed)
		sealed += int64(bytes)
		return tick(int(plainWithin(sealed) - before))
	}
}
