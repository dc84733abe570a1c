package stage

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/gems-archive/gems/client"
)

// isBinary tells packed data from text in any 8-bit encoding.
func isBinary(line Item) bool {
	control := func(b byte) bool { return b < ' ' && (b < '\t' || b > '\r') && b != '\x1b' }
	return bytes.IndexByte(line.Data, 0) >= 0 || !utf8.Valid(line.Data) && slices.ContainsFunc(line.Data, control)
}

// watchText returns the same input, and whether the command may print binary data after what it has had of it.
func (c Command) watchText(in Feed) (Feed, *atomic.Bool) {
	var allowed atomic.Bool
	if allowed.Store(!c.Text); !c.Text || c.In == client.FormatBytes {
		return in, &allowed
	}
	return func(ctx context.Context, yield Sink) error {
		return in(ctx, func(items []Item) error {
			if !allowed.Load() && slices.ContainsFunc(items, func(i Item) bool { return i.Large != nil || isBinary(i) }) {
				allowed.Store(true)
			}
			return yield(items)
		})
	}, &allowed
}
