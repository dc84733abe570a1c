// Package stream says how the parts of a stream meet. The packages below it keep the
// live log, seal it, make views of it, mirror it on nodes and run stages over it.
package stream

import (
	"context"

	"github.com/gems-archive/gems/client"
)

// Source is one stream as a host reads it: sealed history and live tail as one sequence.
// It is safe for concurrent use.
type Source interface {
	// Describe returns the stream as it is now.
	Describe() client.Stream
	// Locate returns the position at which a start lies.
	Locate(ctx context.Context, start client.Start) (int64, error)
	// Read yields the synced records from a position on, with no gaps, and waits for more.
	// It returns nil at the end of a closed stream. A slow caller holds up nobody else,
	// and may keep a batch but not change it. A record with a File has no Data.
	Read(ctx context.Context, from int64, yield func(client.Batch) error) error
	// Load returns the verified bytes of a record's file, of up to client.MaxLoaded.
	Load(ctx context.Context, file client.RecordFile) ([]byte, error)
}
