// Package wire is the protocol between gemsd and its clients.
//
// Each call has a connection of its own. The client posts to Prefix plus the
// name of the Service method, asks to upgrade to the call's Protocol, and waits
// for 101. From then on both ends send frames: a Kind, a 32-bit length and a
// payload.
//
//	client: Request, and for Put: (File Data* Trailer)* then End or Fail, or for Publish: Parcel* End,
//	        or for Subscribe with a latency bound: an Ack after each Delivery
//	daemon: Progress*, or for Fetch: (Pieces Data)*, for Publish: Ack*, for Subscribe: Delivery*, then Result
//
// Only a Result ends a call, so a lost connection is never taken for success.
// A client cancels by closing its sending half, and can still read the Result.
package wire

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"time"
)

// Prefix starts the URL path of every call.
const Prefix = "/call/"

// VersionHeader has the daemon's release, in its answers over HTTP.
const VersionHeader = "Gems-Version"

// PingEvery is how often a put sends KindPing.
const PingEvery = 20 * time.Second

// revision changes with the framing, the encoding or this package's own types.
const revision = 3

// Kind says what a frame holds.
type Kind byte

// The kinds of frame.
const (
	KindRequest Kind = iota + 1
	KindResult
	KindProgress
	KindFile
	KindData
	KindTrailer
	KindEnd
	KindFail
	KindPieces
	// KindPing may stand between any two frames, and shows that a quiet put is alive.
	KindPing
	KindParcel
	KindAck
	KindDelivery
)

// Limits of one frame's payload, in bytes.
const (
	// MaxRequest fits a full batch of links with the longest names and targets.
	MaxRequest = 80 << 20
	MaxResult  = 1 << 30
	// MaxRecord bounds the other frames that hold a value.
	MaxRecord = 32 << 20
	// MaxDelivery fits the largest record that is delivered with its bytes.
	MaxDelivery = 80 << 20
)

// None is the request or reply of a call that has none.
type None struct{}

// Failure is an error in transit.
type Failure struct {
	Code, Message string
}

// Result ends a call. A call that failed may still report what it had done.
type Result[Reply any] struct {
	Reply   Reply
	Failure *Failure
}

// Protocol names the layout of the values that a call exchanges. The encoding
// carries no field names, so builds that disagree must not talk to each other.
func Protocol(values ...any) string {
	sum := fnv.New64a()
	for _, v := range values {
		describe(sum, reflect.TypeOf(v))
	}
	return fmt.Sprintf("gems/%d.%x", revision, sum.Sum64())
}

func describe(w io.Writer, t reflect.Type) {
	_, _ = fmt.Fprint(w, t.Kind(), "(")
	switch t.Kind() {
	case reflect.Struct:
		if t == timeType {
			break
		}
		for field := range t.Fields() {
			_, _ = io.WriteString(w, field.Name)
			describe(w, field.Type)
		}
	case reflect.Map:
		describe(w, t.Key())
		describe(w, t.Elem())
	case reflect.Array:
		_, _ = fmt.Fprint(w, t.Len())
		describe(w, t.Elem())
	case reflect.Slice, reflect.Pointer:
		describe(w, t.Elem())
	}
	_, _ = io.WriteString(w, ")")
}
