// Package source turns a pipe, a growing file, a folder or a URL into a stream's records.
// A source keeps nothing on its own host: how far it has come is its checkpoint in the stream.
package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
)

// Source is somewhere that records come from.
type Source interface {
	// Identity is the kind of source and a digest of its address, which is the same for
	// all who read it. The digest is empty if nothing tells one such source from another.
	Identity() (kind, digest string)
	// Run sends records, from where out.Resumed() left off, until the source or ctx ends.
	Run(ctx context.Context, out *Output) error
}

// Output is the stream that a Source feeds, and the person who watches.
type Output struct {
	*client.Publisher
	Framing
	Archive client.Service
	// Sending outlasts Run's context, so that what has been read is not dropped at an interrupt.
	Sending context.Context
	Refuse  func(Refusal)
	Notice  func(format string, args ...any)
}

// Refusal is a part of the input that is left out.
type Refusal struct {
	// File is set for a file source, and for a file in a folder.
	File client.Path `json:"file,omitzero"`
	// Line counts from 1, and Offset in bytes of UTF-8 from 0. Both are zero for a whole file or body.
	Line   int64  `json:"line,omitzero"`
	Offset int64  `json:"offset"`
	Reason string `json:"reason"`
}

// Digest names an address without giving it away.
func Digest(address string) string {
	sum := sha256.Sum256([]byte(address))
	return hex.EncodeToString(sum[:12])
}

// EncodeCheckpoint writes a source's state.
func EncodeCheckpoint(state any) string {
	text, _ := json.Marshal(state) // numbers and valid text always encode
	return string(text)
}

// DecodeCheckpoint leaves state alone if there is no checkpoint yet.
func DecodeCheckpoint(text string, state any) error {
	if text == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(text), state); err != nil {
		return fmt.Errorf("another program has used this publisher's name (%v); choose another with --publisher", err)
	}
	return nil
}

func pause(ctx context.Context, length time.Duration) error {
	_ = sleep.For(ctx, length)
	return context.Cause(ctx)
}

// Outage tells of a trouble once, and of its end.
type Outage struct{ cause string }

// Report takes the result of an attempt to read what.
func (o *Outage) Report(out *Output, what string, err error) {
	switch {
	case err != nil && err.Error() != o.cause:
		o.cause = err.Error()
		out.Notice("Cannot read %s, and will keep trying: %s", what, o.cause)
	case err == nil && o.cause != "":
		o.cause = ""
		out.Notice("Reading %s again.", what)
	}
}
