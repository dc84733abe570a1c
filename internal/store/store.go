// Package store is the contract between gems and a place that holds its
// objects. A backend tries each call once and knows nothing of policy; limits,
// stall time-outs and hash checks belong to package transfer.
package store

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gems-archive/gems/internal/blob"
)

// Errors are sorted by what the caller does next. Any other error means "could
// not ask": it proves nothing about the object, and makes the store unreachable.
// Messages name the cause and the fix, and never hold a secret.
var (
	// ErrNotFound: the store answered that it has no such object. An unmounted
	// disk says so too, so callers confirm the marker before they believe it.
	ErrNotFound = errors.New("no such object")
	// ErrUnreadable: this object exists or may exist, but cannot be read now
	// (permissions, an I/O error).
	ErrUnreadable = errors.New("cannot be read")
	// ErrCold is the ErrUnreadable of an object that is well, but must be
	// restored from cold storage first.
	ErrCold = fmt.Errorf("%w: it is in cold storage", ErrUnreadable)
	// ErrDamaged: the store has bytes, and they are the wrong ones.
	ErrDamaged = errors.New("its bytes do not match their hash")
	// ErrNoRoom: the store refuses writes because it is full, over quota or
	// read-only. It is still a source.
	ErrNoRoom = errors.New("takes no more data")
	// ErrRefused: the store works, but would not write or delete this one object.
	ErrRefused = errors.New("refused")
	// ErrLocked is the ErrRefused of an object that may not be deleted yet.
	ErrLocked = fmt.Errorf("%w: it is under object lock", ErrRefused)
)

// Throttled is a store's request to slow down. The call may be repeated.
type Throttled struct {
	// After is how long the store asked to be left alone, or zero.
	After time.Duration
	// Said is its answer.
	Said string
}

func (t Throttled) Error() string {
	return "the server keeps asking for fewer requests (" + t.Said + "); lower transfers, or raise its limit"
}

// Store holds objects under slash-separated names relative to its root. All
// methods are safe for concurrent use and safe to repeat. Once a method has
// returned, the store no longer touches the memory that it was given.
type Store interface {
	// Prepare creates the root (a folder, a bucket) if it is missing. Nothing
	// else ever does, so that an unmounted disk is not recreated on the root disk.
	Prepare(ctx context.Context) error

	// Put writes an object durably and atomically, replacing any of that name.
	// After a failure nothing partial remains. Only the marker and the probe may
	// be written to a directory whose marker is gone. An empty object needs no
	// free space.
	Put(ctx context.Context, name string, body Body) error

	// Read fills p from offset on and returns how much it read, which is less
	// than len(p) only if the object ends sooner. It reads the medium rather than
	// a local cache where it can.
	Read(ctx context.Context, name string, offset int64, p []byte, tick Tick) (int, error)

	// Stat describes one object.
	Stat(ctx context.Context, name string) (Object, error)

	// List calls visit for every object under folder ("" or a name that ends in
	// "/"), in any order and from one goroutine, other people's files included.
	// A folder that does not exist is empty. Unless List returns nil, the listing
	// was partial.
	List(ctx context.Context, folder string, visit func(Object) error) error

	// Delete removes an object durably. A missing object is no error. Where the
	// store keeps versions, all of them go, so that the space is really freed.
	Delete(ctx context.Context, name string) error

	// Space reports the medium's size and what is free on it.
	Space(ctx context.Context) (Space, error)
}

// Tick is called before each chunk of a transfer, with its size. It may block,
// to pace the transfer; an error from it ends the call. Chunks are 4 MiB at most.
type Tick func(bytes int) error

// Announce calls the Tick, which may be nil, and also fails once ctx has ended.
func (t Tick) Announce(ctx context.Context, bytes int) error {
	if t != nil {
		if err := t(bytes); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// NoTick is the Tick of a caller that does not watch.
func NoTick(int) error { return nil }

// Body is what Put writes.
type Body struct {
	Data []byte
	// SHA256 is the hash of Data, for receivers that can check it.
	SHA256 blob.Hash
	Tick   Tick
	// Chunk, if not zero, asks for ticks at most this many bytes apart. It is a
	// multiple of blob.Alignment.
	Chunk int
	// Stored, if set, is shown by an Encoder the bytes that it stores for Data.
	Stored func([]byte)
}

// Object describes something on a store.
type Object struct {
	Name     string
	Size     int64
	Modified time.Time
	// Cold says that it is in cold storage. Only Stat knows of a restored one.
	Cold bool
	// SHA256, if not zero, is the hash that the server noted when the object was
	// written. It says nothing of the medium since.
	SHA256 blob.Hash
}

// Space is a medium's room, in bytes. Total is zero where it is unknown.
type Space struct {
	Total, Free int64
	// Files and FreeFiles count inodes. Files is zero where they are unknown.
	Files, FreeFiles int64
	// Device is equal for stores on one local file system, and zero for others.
	Device uint64
}

// Names that are not blobs or journal entries.
const (
	// MarkerName identifies a store.
	MarkerName = "gems-store.json"
	// ProbeName is written, read, listed and deleted when a store is adopted.
	ProbeName = "gems-probe"
	// TempFolder holds writes in progress, on stores that rename into place.
	TempFolder = "tmp/"
	// TempSuffix ends the name of every such write.
	TempSuffix = ".gems-part"
)

// Hasher is a Store that can hash an object where it lies, so that no bytes cross the network.
type Hasher interface {
	// Algorithm is the hash that the far side computes, or zero if it is not to be asked.
	Algorithm() crypto.Hash
	// Hash reads the whole object on the far side. Errors are those of Read. It
	// ticks with zero bytes while the far side is known to be alive.
	Hash(ctx context.Context, name string, tick Tick) ([]byte, error)
}

// Copier is a Store that can take an object straight from another, without the
// bytes passing through this host.
type Copier interface {
	// CanCopyFrom does no I/O.
	CanCopyFrom(source Store) bool
	// CopyFrom is Put, for an object that the source has. It returns an error of
	// Check or Tick as it is, or wrapped. No other error is held against either
	// store: the caller streams the object instead.
	CopyFrom(ctx context.Context, source Store, c Copy) error
}

// Copy is one object for a Copier to take.
type Copy struct {
	Name string
	Size int64
	// SHA256, if not zero, is the hash of the bytes. A receiver that hashes what it
	// copies may compare that instead of calling Check, and fail with ErrDamaged.
	SHA256 blob.Hash
	// Check is given a name under which this store's Read and Hash reach the copied
	// bytes. They get their final name only if it returns nil.
	Check func(ctx context.Context, name string) error
	Tick  Tick
}

// Encoder is a Store that keeps its objects in another, under other names and
// with other bytes. Far-side hashes and direct copies work on that one.
type Encoder interface {
	Unwrap() Store
	StoredName(name string) string
	StoredSize(size int64) int64
	// SameEncoding reports whether other's stored objects are valid here as they are.
	SameEncoding(other Store) bool
	// ReadStored is Read from the start of the object name, whose stored bytes it
	// takes from the inner object stored, and also writes to raw.
	ReadStored(ctx context.Context, stored, name string, p []byte, tick Tick, raw io.Writer) (int, error)
}

// Advisor is a Store that can name settings of its own which undermine gems,
// such as a bucket that keeps versions which these credentials may not delete.
type Advisor interface {
	// Advice returns one sentence for each, with the fix.
	Advice(ctx context.Context) ([]string, error)
}
