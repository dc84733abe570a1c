package source

import (
	"bytes"
	"fmt"
	"time"

	"github.com/gems-archive/gems/client"
)

// Framing says how input is cut into records, and which of them are landmarks.
type Framing struct {
	Format client.StreamFormat
	// Marker ends a record of bytes. A line or JSON record that contains it is a landmark.
	Marker []byte
	// SpanSize is the length of a record of bytes. Lines and JSON have a landmark once a span is that long.
	SpanSize int64
	// SpanTime is the period of landmarks by the clock.
	SpanTime time.Duration
	// MaxRecord bounds a line, a JSON record or a body, and so the memory that is used.
	MaxRecord int
}

// progress is all that a splitter needs to go on in the middle of its input.
type progress struct {
	// Offset counts the bytes that are dealt with, Lines their line ends, and Span those since a landmark.
	Offset int64 `json:"offset"`
	Lines  int64 `json:"lines,omitzero"`
	Span   int64 `json:"span,omitzero"`
	// Unended is the length of a line at Offset that was published with no line end.
	Unended int `json:"unended,omitzero"`
	// Skipping leaves out the rest of a refused line.
	Skipping bool `json:"skipping,omitzero"`
	jsonProgress
}

// splitter cuts one input into records, and sends them with checkpoints.
type splitter struct {
	out *Output
	// file is for refusals, and name for records.
	file client.Path
	name string
	// checkpoint is nil for an input that cannot be read again.
	checkpoint func(at progress) string
	// finished, if set, makes the input one span, and gives the checkpoint of its last record.
	finished func() string

	at progress
	// buffer holds the input from offset base on.
	buffer []byte
	base   int64
	// records are not sent yet. They take size bytes of a parcel, and the last began at beforeLast.
	records    []client.Record
	size       int
	beforeLast progress
	// due says that the clock wants a landmark.
	due  bool
	json jsonReader
	err  error
}

// rest is the input that is not dealt with.
func (s *splitter) rest() []byte { return s.buffer[s.at.Offset-s.base:] }

func (s *splitter) write(input []byte) {
	if len(s.buffer) == 0 {
		s.base = s.at.Offset
	}
	s.buffer = append(s.buffer, input...)
}

// split sends the records that are complete. With last, no more input follows.
func (s *splitter) split(last bool) error {
	next := s.nextLine
	switch s.out.Format {
	case client.FormatJSON:
		next = s.nextJSON
	case client.FormatBytes:
		next = s.nextBytes
	}
	for s.err == nil && next(s.rest(), last) {
	}
	if last && s.finished != nil {
		if len(s.records) > 0 {
			s.records[len(s.records)-1].Landmark = true
		}
		s.send(len(s.records), s.finished())
		return s.err
	}
	s.flush()
	if rest := s.rest(); len(rest) < len(s.buffer) {
		s.buffer, s.base = append(s.buffer[:0], rest...), s.at.Offset
	}
	return s.err
}

// add takes data as the record at the current offset.
func (s *splitter) add(data []byte, landmark bool) {
	// The record that follows has at most MaxInline bytes in a parcel, so it still fits.
	if s.size > client.MaxParcel/2 {
		s.flush()
	}
	if s.finished != nil {
		s.beforeLast = s.at
	}
	s.records = append(s.records, client.Record{})
	r := &s.records[len(s.records)-1]
	r.Data, r.Name, r.Landmark = data, s.name, landmark
	s.size += r.PackedSize()
}

// addText is add for a line or JSON record, which takes length bytes of the input.
func (s *splitter) addText(data []byte, length int) {
	f, span := &s.out.Framing, s.at.Span+int64(length)
	landmark := s.due || f.SpanSize > 0 && span >= f.SpanSize || len(f.Marker) > 0 && bytes.Contains(data, f.Marker)
	s.add(data, landmark)
	if s.at.Span = span; landmark {
		s.at.Span, s.due = 0, false
	}
}

// flush sends the records, but for one that may turn out to end the input's span.
func (s *splitter) flush() {
	count, at := len(s.records), s.at
	if s.finished != nil {
		if count == 0 {
			return
		}
		count, at = count-1, s.beforeLast
		s.records[count].Data = bytes.Clone(s.records[count].Data)
	}
	checkpoint := ""
	if s.checkpoint != nil {
		checkpoint = s.checkpoint(at)
	}
	s.send(count, checkpoint)
}

func (s *splitter) send(count int, checkpoint string) {
	if s.err == nil {
		s.err = s.out.SendAt(s.out.Sending, checkpoint, s.records[:count]...)
	}
	s.records, s.size = append(s.records[:0], s.records[count:]...), 0
	for i := range s.records {
		s.size += s.records[i].PackedSize()
	}
}

func (s *splitter) refuse(format string, args ...any) {
	s.out.Refuse(Refusal{File: s.file, Line: s.at.Lines + 1, Offset: s.at.Offset, Reason: fmt.Sprintf(format, args...)})
}

func (s *splitter) refuseOversized() {
	s.refuse("it is over the limit of %d bytes; publish it as bytes, or raise --max-record", s.out.MaxRecord)
}

// pass moves over text, which the rest begins with.
func (s *splitter) pass(text []byte) {
	s.at.Offset += int64(len(text))
	s.at.Lines += int64(bytes.Count(text, []byte{'\n'}))
}

// skipLine leaves out as much of a refused line as has come.
func (s *splitter) skipLine(rest []byte) bool {
	end := bytes.IndexByte(rest, '\n')
	if s.at.Skipping = end < 0; !s.at.Skipping {
		rest = rest[:end+1]
	}
	s.pass(rest)
	return !s.at.Skipping
}

// The next methods deal with one thing at the start of rest, or report that they need more.

func (s *splitter) nextLine(rest []byte, last bool) bool {
	if s.at.Skipping {
		return s.skipLine(rest)
	}
	end := bytes.IndexByte(rest, '\n')
	line := rest
	if end >= 0 {
		line = rest[:end]
	}
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	switch {
	case len(line) > s.out.MaxRecord:
		s.refuseOversized()
		s.at.Unended = 0
		return s.skipLine(rest)
	case end < 0 && (!last || len(line) == 0):
		return false
	case s.at.Unended == 0:
		s.addText(line, max(end+1, len(line)))
	case s.at.Unended != len(line):
		s.out.Notice("Line %d was unfinished when an earlier run published it; it is now published again, whole.", s.at.Lines+1)
		s.addText(line, max(end+1, len(line)))
	}
	if end < 0 {
		s.at.Unended = len(line)
		return false
	}
	s.at.Offset += int64(end + 1)
	s.at.Lines++
	s.at.Unended = 0
	return true
}

// nextBytes never refuses: a span that is too long for one record takes several.
func (s *splitter) nextBytes(rest []byte, last bool) bool {
	f := &s.out.Framing
	length, ends := len(rest), false
	if len(f.Marker) > 0 {
		if at := bytes.Index(rest, f.Marker); at >= 0 {
			length, ends = at+len(f.Marker), true
		}
	}
	if left := max(f.SpanSize-s.at.Span, 0); f.SpanSize > 0 && left <= int64(length) {
		length, ends = int(left), true
	}
	longest, whole := f.MaxRecord, len(f.Marker) > 0 || f.SpanSize > 0
	if !whole {
		longest = min(longest, client.MaxInline)
	}
	landmark := ends || s.due || last && whole
	switch {
	case length > longest && (ends || last || length >= longest+len(f.Marker)):
		length, ends, landmark = longest, false, false
	case length == 0 && !ends && (!s.due || s.at.Span == 0):
		s.due = false
		return false
	case whole && !landmark:
		return false
	}
	s.add(rest[:length], landmark)
	s.at.Offset += int64(length)
	if s.at.Span += int64(length); ends || landmark && s.due {
		s.at.Span, s.due = 0, false
	}
	return true
}
