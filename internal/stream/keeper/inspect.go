package keeper

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// parcel is the sound and new part of a client.Parcel.
type parcel struct {
	session *session
	// batch has neither gaps nor later times.
	batch      client.Batch
	length     point
	landmark   bool
	sequence   int64
	checkpoint string
	refused    []client.RefusedRecord
	// end is the stream's position after it, once it is stamped.
	end int64
}

// weight is the most that it adds to a message.
func (p *parcel) weight() int {
	const header = 512
	return len(p.batch.Packed) + len(p.checkpoint)*4/3 + 2*len(p.session.name) + header
}

// inspect leaves out of a parcel the records before a number of its sequence, and those that are
// malformed. It returns nil if there is nothing new.
func (s *Stream) inspect(ctx context.Context, offered client.Parcel, next int64) (*parcel, error) {
	b := &offered.Batch
	switch {
	case len(b.Packed) > client.MaxParcel || len(offered.Checkpoint) > client.MaxCheckpoint:
		return nil, client.Errorf(client.CodeUsage, "a parcel has %d bytes and a checkpoint of %d, and the limits are %d and %d; send less at once",
			len(b.Packed), len(offered.Checkpoint), client.MaxParcel, client.MaxCheckpoint)
	case b.Check() != nil || offered.Sequence < 0 || offered.Sequence > math.MaxInt64/2:
		return nil, client.Errorf(client.CodeUsage, "a parcel is malformed; build its batch with Append")
	case offered.Sequence > next:
		return nil, client.Errorf(client.CodeUsage, "stream %q has %d of this publisher's records, and the next that it was sent is number %d; send those between again",
			s.name, next, offered.Sequence)
	}
	p := &parcel{batch: *b, sequence: offered.Sequence + int64(b.Count), checkpoint: offered.Checkpoint}
	if p.sequence < next || p.sequence == next && p.checkpoint == "" {
		return nil, nil
	}
	number := offered.Sequence
	for r := range b.Records() {
		if number++; number <= next {
			continue
		}
		reason := s.flaw(&r)
		if reason == "" && r.File != nil {
			var err error
			if reason, err = s.fileFlaw(ctx, *r.File); err != nil {
				return nil, err
			}
		}
		if reason != "" {
			p.refused = append(p.refused, client.RefusedRecord{Sequence: number - 1, Reason: reason})
			continue
		}
		p.length.pass(&r, s.format)
		p.landmark = p.landmark || r.Landmark
	}
	if p.length.Position != int64(b.Count) || b.Gaps != 0 || b.Later != 0 {
		p.batch = repack(b, offered.Sequence, next, p.refused)
	}
	return p, nil
}

// repack also drops the positions and times that a publisher gave.
func repack(b *client.Batch, number, next int64, refused []client.RefusedRecord) (kept client.Batch) {
	for r := range b.Records() {
		if len(refused) > 0 && refused[0].Sequence == number {
			refused = refused[1:]
		} else if number >= next {
			kept.Append(client.Record{Data: r.Data, Name: r.Name, File: r.File, Landmark: r.Landmark, Reduced: r.Reduced})
		}
		number++
	}
	return kept
}

var (
	tooLarge = fmt.Sprintf("it has over %d bytes; put it as a file below the stream's folder, and publish that", client.MaxInline)
	badName  = fmt.Sprintf("its name has a NUL byte, or over %d bytes", client.MaxPathLength)
)

// flaw says why a record is malformed, or is empty.
func (s *Stream) flaw(r *client.Record) string {
	switch {
	case len(r.Name) > client.MaxPathLength || strings.IndexByte(r.Name, 0) >= 0:
		return badName
	case r.File != nil && len(r.Data) > 0:
		return "it has both bytes and a file"
	case r.File != nil:
		return ""
	case len(r.Data) > client.MaxInline:
		return tooLarge
	}
	return s.contentFlaw(r.Data)
}

var repeatedNames = jsontext.AllowDuplicateNames(true)

func (s *Stream) contentFlaw(data []byte) string {
	switch {
	case s.format == client.FormatBytes:
	case bytes.IndexByte(data, '\n') >= 0:
		return "it has a line break; use a stream of bytes for such records"
	case s.format == client.FormatJSON && (jsontext.Value(data).Kind() != '{' || !jsontext.Value(data).IsValid(repeatedNames)):
		return "it is not a JSON object"
	}
	return ""
}

func (s *Stream) fileFlaw(ctx context.Context, file client.RecordFile) (string, error) {
	if !s.holds(file.Path) {
		return "its file is not below the stream's folder", nil
	}
	f, err := metadb.Get(ctx, s.shelf.DB, func(r *metadb.Reader) *metadb.Record { return r.LiveAt([]client.Path{file.Path})[file.Path] })
	switch {
	case err != nil:
		return "", err
	case f == nil || !isFile(f, file):
		return "the archive has no file with that path, size and hash; put it first", nil
	case s.format == client.FormatBytes || f.Size > client.MaxLoaded:
		return "", nil
	}
	data, err := s.shelf.read(ctx, f, client.MaxLoaded)
	return s.contentFlaw(data), err
}

// holds keeps a record from leading a subscriber to a file that only others may read.
func (s *Stream) holds(path client.Path) bool {
	below, inside := path.Below(s.name)
	return inside && below != "" && path.Validate() == nil
}

func isFile(f *metadb.Record, file client.RecordFile) bool {
	return f.Kind == client.KindFile && f.Size == file.Size && f.SHA256 == file.SHA256
}
