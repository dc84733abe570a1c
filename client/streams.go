package client

import (
	"context"
	"slices"
	"time"
)

// StreamService is live data. A stream is named by the archive folder into which
// it is sealed, so rules and rights apply to it by path. All but Streams need gemsd.
type StreamService interface {
	// Streams lists streams in order of name.
	Streams(ctx context.Context, req StreamsRequest) ([]Stream, error)
	// ChangeStream creates, alters, seals, closes or removes a stream.
	ChangeStream(ctx context.Context, req StreamRequest) (Stream, error)
	// Publish appends the feed's parcels, in order, and creates the stream if there is
	// none. It returns nil once the feed has ended and all of it has been acknowledged.
	Publish(ctx context.Context, req PublishRequest, feed Feed) error
	// Subscribe delivers records in order until ctx ends or deliver fails. It returns nil
	// at the end of a closed stream, or of what was asked for. Other readers do not wait for it.
	Subscribe(ctx context.Context, req SubscribeRequest, deliver DeliverFunc) error
}

// StreamFormat says what a stream's records are.
type StreamFormat string

// The formats of a stream.
const (
	// FormatLines has one line in each record, without its line ending.
	FormatLines StreamFormat = "lines"
	// FormatJSON has one JSON object in each record, on one line.
	FormatJSON StreamFormat = "json"
	// FormatBytes has anything in a record: a file, or the bytes between two landmarks.
	FormatBytes StreamFormat = "bytes"
)

// Sealing says when records leave the live log for a file. Zero values stand for the configuration's.
type Sealing struct {
	Size    int64   `json:"size,omitzero"`
	Seconds float64 `json:"seconds,omitzero"`
	// AtLandmarks makes a file of every span between two landmarks.
	AtLandmarks bool `json:"at_landmarks,omitzero"`
}

// Stream describes a stream. Positions count its records from zero.
type Stream struct {
	Name Path `json:"name"`
	// ID tells a stream from an earlier one of the same name.
	ID string `json:"id"`
	// Earlier has the IDs that it had before its live log lost records, each with the position that it went on from.
	Earlier []Cursor     `json:"earlier,omitempty"`
	Format  StreamFormat `json:"format"`
	Meta    Meta         `json:"meta,omitzero"`
	Sealing Sealing      `json:"sealing,omitzero"`
	// Mirrors names the nodes that keep a copy of the live log.
	Mirrors []string `json:"mirrors,omitempty"`
	// Mirroring says how they stand, while gemsd runs.
	Mirroring []MirrorState `json:"mirroring,omitempty"`
	Created   time.Time     `json:"created"`
	// Closed says that it takes no more records.
	Closed bool `json:"closed,omitzero"`

	// Records is the position of the next record, and Last the time of the one before.
	Records int64     `json:"records"`
	Bytes   int64     `json:"bytes"`
	Last    time.Time `json:"last,omitzero"`
	Unsealed
	Publishers  int `json:"publishers"`
	Subscribers int `json:"subscribers"`
	// Trouble says why the stream is not being sealed, or takes no records, with the next step.
	Trouble string `json:"trouble,omitzero"`
	// Stalled says that publishers are waiting, or that it is out of service.
	Stalled bool `json:"stalled,omitzero"`
}

// Continues reports whether a cursor is a place in this stream: it has the stream's ID, or
// an earlier one and has passed no record that was lost.
func (s *Stream) Continues(c Cursor) bool {
	return c.Stream == s.ID || slices.ContainsFunc(s.Earlier, func(e Cursor) bool { return e.Stream == c.Stream && c.Position <= e.Position })
}

// Unsealed counts the records that are not yet in a file that meets its rule.
type Unsealed struct {
	UnsealedRecords int64 `json:"unsealed_records"`
	UnsealedBytes   int64 `json:"unsealed_bytes"`
	// UnsealedSince is the time of the oldest.
	UnsealedSince time.Time `json:"unsealed_since,omitzero"`
}

// StreamTotals is the streams' part of a Status.
type StreamTotals struct {
	Streams int `json:"streams"`
	Unsealed
}

// SumStreams adds up what streams have not sealed.
func SumStreams(streams []Stream) (sum StreamTotals) {
	for _, s := range streams {
		sum.Streams, sum.UnsealedRecords, sum.UnsealedBytes = sum.Streams+1, sum.UnsealedRecords+s.UnsealedRecords, sum.UnsealedBytes+s.UnsealedBytes
		if s.UnsealedRecords > 0 && (sum.UnsealedSince.IsZero() || s.UnsealedSince.Before(sum.UnsealedSince)) {
			sum.UnsealedSince = s.UnsealedSince
		}
	}
	return sum
}

// StreamsRequest lists the streams at and below Path for which Expr holds, if it is set.
type StreamsRequest struct {
	Path Path   `json:"path,omitzero"`
	Expr string `json:"expr,omitzero"`
	// Zone names the time zone of the expression's dates, if it is not the host's.
	Zone string `json:"zone,omitzero"`
}

// StreamAction is what ChangeStream does.
type StreamAction string

// The actions on a stream.
const (
	// StreamSet creates the stream if there is none, and applies the settings that are given.
	StreamSet StreamAction = "set"
	// StreamSeal seals all that has been acknowledged.
	StreamSeal StreamAction = "seal"
	// StreamClose seals it, and ends it for its subscribers.
	StreamClose StreamAction = "close"
	// StreamRemove seals it and forgets it. Its files stay.
	StreamRemove StreamAction = "remove"
)

// StreamRequest changes one stream.
type StreamRequest struct {
	Name   Path         `json:"name"`
	Action StreamAction `json:"action"`
	// Format is fixed when the stream is created. The default is FormatLines.
	Format StreamFormat `json:"format,omitzero"`
	// Meta is laid over the stream's.
	Meta    Meta     `json:"meta,omitzero"`
	Sealing *Sealing `json:"sealing,omitzero"`
	// Mirrors replaces the stream's, unless it is nil.
	Mirrors *[]string `json:"mirrors,omitzero"`
	DryRun  bool      `json:"dry_run,omitzero"`
}

// PublishRequest opens a stream for one publisher.
type PublishRequest struct {
	Name Path `json:"name"`
	// Format must be the stream's, if it is given.
	Format StreamFormat `json:"format,omitzero"`
	Meta   Meta         `json:"meta,omitzero"`
	// Publisher names the sequence of records that the parcels belong to. A later
	// call under the same name ends this one with CodeReplaced.
	Publisher string `json:"publisher"`
	// Transient says that the name is made up for one process, so the stream may forget it after a day.
	Transient bool `json:"transient,omitzero"`
}

// CodeReplaced ends a Publish whose publisher's name another call has taken.
const CodeReplaced Code = "replaced"

// Feed is the publisher's side of Publish. Its two methods may run at the same time.
type Feed interface {
	// Next waits for the next parcel, and returns io.EOF after the last. It is first
	// called after the first Acknowledged. The parcel then belongs to the stream.
	Next(ctx context.Context) (Parcel, error)
	// Acknowledged first says what the stream holds of this publisher, and then each time that more has been synced.
	Acknowledged(Ack) error
}

// Parcel is what a publisher hands over at once. It is stored whole or not at all.
type Parcel struct {
	// Sequence counts the publisher's records before these. Those that the stream has
	// already are skipped, and a gap is refused.
	Sequence int64
	// Batch has at most MaxParcel bytes, and may be empty. The stream sets positions and times.
	Batch Batch
	// Checkpoint is the publisher's own note of how far it has read its source,
	// of up to MaxCheckpoint bytes. It is stored with the records.
	Checkpoint string
}

// Ack says how much of a publisher's sequence is synced.
type Ack struct {
	Format StreamFormat
	// Sequence counts its records, refused ones too, and Checkpoint is that of its last parcel with one.
	Sequence   int64
	Checkpoint string
	// End is the stream's position after them.
	End int64
	// Refused lists the records since the last Ack that were left out.
	Refused []RefusedRecord
	// Waiting says why the stream takes no more for now, if so. It does not end the call.
	Waiting string
}

// RefusedRecord is a malformed record, by its number in the publisher's sequence.
type RefusedRecord struct {
	Sequence int64  `json:"sequence"`
	Reason   string `json:"reason"`
}

// StartKind is where a subscription begins.
type StartKind string

// The places to begin.
const (
	FromNow      StartKind = ""
	FromStart    StartKind = "start"
	FromPosition StartKind = "position"
	// FromTime begins at the first record that is not older.
	FromTime StartKind = "time"
)

// Start is where a subscription begins.
type Start struct {
	Kind     StartKind `json:"kind,omitzero"`
	Position int64     `json:"position,omitzero"`
	Time     time.Time `json:"time,omitzero"`
}

// Cursor is a place in a subscription. Any host that holds the stream continues
// from it with exactly the records that would have followed.
type Cursor struct {
	// Stream is the stream's ID.
	Stream   string `json:"stream"`
	Position int64  `json:"position"`
	// Sampled is the time of the last record that a sampling view let through.
	Sampled time.Time `json:"sampled,omitzero"`
}

// SubscribeRequest says what to deliver.
type SubscribeRequest struct {
	Name Path  `json:"name"`
	From Start `json:"from,omitzero"`
	// Resume, if set, replaces From.
	Resume *Cursor `json:"resume,omitzero"`
	// NoFollow ends the call at the records that the stream had when it began.
	NoFollow bool     `json:"no_follow,omitzero"`
	View     View     `json:"view,omitzero"`
	Quality  *Quality `json:"quality,omitzero"`
	// Until, with NoFollow, is the position at which to end instead.
	Until *int64 `json:"until,omitzero"`
}

// Heartbeat is the longest that a healthy subscription goes without a StreamDelivery.
const Heartbeat = 200 * time.Millisecond

// StreamDelivery is the next part of a subscription. The first has no records, nor has a heartbeat.
type StreamDelivery struct {
	Format StreamFormat
	Batch  Batch
	// Next is the place after Batch.
	Next Cursor
	// Notice is for the subscriber's eyes, such as a bound that cannot be kept.
	Notice string
	// Settled, if set, says that no record from Next on is older.
	Settled time.Time
	// Shortfall is what a Quality has cost since the delivery before.
	Shortfall
}

// DeliverFunc receives deliveries one at a time. It may keep them, but must not change their bytes.
type DeliverFunc func(StreamDelivery) error
