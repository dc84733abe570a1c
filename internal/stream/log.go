package stream

import (
	"context"
	"errors"
)

// ErrNoLog says that there is no live log of that name.
var ErrNoLog = errors.New("there is no such live log")

// ErrLogChanged says that a live log does not hold what its one writer put there.
var ErrLogChanged = errors.New("the live log has lost messages, or another gemsd writes to it")

// Logs keeps live logs. Their names have only letters and digits.
type Logs interface {
	// Open finds a log, or returns ErrNoLog.
	Open(ctx context.Context, name string) (Log, Extent, error)
	// Create makes an empty log whose first message will follow number last.
	Create(ctx context.Context, name string, last uint64) (Log, error)
	// Delete removes a log, if there is one.
	Delete(ctx context.Context, name string) error
	Close()
}

// Extent is the numbers of a log's messages. In an empty one, First is Last+1.
type Extent struct{ First, Last uint64 }

// Log is a run of numbered messages with one writer. It never drops one by itself.
type Log interface {
	// Append returns once the message is synced under that number, which must follow the last.
	// After any error but ErrLogChanged it may have been stored, and the same call is safe to repeat.
	Append(ctx context.Context, number uint64, message []byte) error
	// Read returns the messages from a number on: at least one, and a few megabytes at most.
	// It returns ErrLogChanged if the first is not there.
	Read(ctx context.Context, from uint64) ([][]byte, error)
	// Trim drops the messages up to and including a number.
	Trim(ctx context.Context, through uint64) error
	// Size is about how many bytes it holds.
	Size() int64
	// MaxMessage is the size of the largest message that Append takes.
	MaxMessage() int
}
