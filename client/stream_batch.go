package client

import (
	"encoding/binary"
	"errors"
	"iter"
	"time"
)

// Limits of records, in bytes.
const (
	// MaxInline is the largest record that the live log holds itself. A larger one is a file of the archive.
	MaxInline = 256 << 10
	// MaxLoaded is the largest such file whose bytes are delivered with its record.
	MaxLoaded = 64 << 20
	// MaxParcel and MaxCheckpoint together fit a NATS message of the default size.
	MaxParcel     = 896 << 10
	MaxCheckpoint = 64 << 10
)

// Record is one item of a stream.
type Record struct {
	Position int64
	// Time is when the stream took it, and never goes back.
	Time time.Time
	// Data is empty if File is set, until a subscription loads it.
	Data []byte
	// Name is that of the file or event that it came from, if any.
	Name string
	File *RecordFile
	// Landmark says that it ends a span.
	Landmark bool
	// Reduced says that Data is what a reducer made of it.
	Reduced bool
}

// Unloaded reports whether the record's bytes are only in its File.
func (r *Record) Unloaded() bool { return r.File != nil && len(r.Data) == 0 }

// RecordFile is the archive file that holds a large record.
type RecordFile struct {
	Path   Path
	Size   int64
	SHA256 Hash
}

// Batch is a run of records, packed so that they cost no allocation each. Positions
// and times are relative to First and Time, so a stream stamps a batch by setting those.
// The packing is that of the live log on disk: only ever add to it.
type Batch struct {
	First  int64
	Time   time.Time
	Count  int
	Packed []byte
	// Gaps is how many positions the records skip, and Later how much younger the last is than the first.
	Gaps  int64
	Later time.Duration
}

// A packed record is a byte of these flags, the parts that they announce, and its length and data.
const (
	packedLandmark = 1 << iota
	packedReduced
	packedGap
	packedLater
	packedName
	packedFile
	packedUnknown
)

var errBadBatch = errors.New("a batch of records is malformed")

// End is the position after the last record.
func (b *Batch) End() int64 { return b.First + int64(b.Count) + b.Gaps }

// Append adds a copy of a record. Its position and time are kept if they lie after
// those of the last, and otherwise it follows directly.
func (b *Batch) Append(r Record) {
	if b.Count == 0 {
		b.First, b.Time = r.Position, r.Time
	}
	at := len(b.Packed)
	p, flags := append(b.Packed, 0), byte(0)
	if gap := r.Position - b.End(); gap > 0 {
		p, flags = binary.AppendUvarint(p, uint64(gap)), flags|packedGap
		b.Gaps += gap
	}
	if r.Time != b.Time { // Only a shortcut for the usual case.
		if later := r.Time.Sub(b.Time); later > b.Later {
			p, flags = binary.AppendUvarint(p, uint64(later-b.Later)), flags|packedLater
			b.Later = later
		}
	}
	if r.Name != "" {
		p, flags = appendSized(p, r.Name), flags|packedName
	}
	if r.File != nil {
		p = append(binary.AppendUvarint(appendSized(p, r.File.Path), uint64(r.File.Size)), r.File.SHA256[:]...)
		flags |= packedFile
	}
	if r.Landmark {
		flags |= packedLandmark
	}
	if r.Reduced {
		flags |= packedReduced
	}
	p[at] = flags
	b.Packed = appendSized(p, r.Data)
	b.Count++
}

func appendSized[Text ~string | ~[]byte](p []byte, text Text) []byte {
	return append(binary.AppendUvarint(p, uint64(len(text))), text...)
}

// Records yields the records of a batch that has passed Check. Their Data points into Packed.
func (b *Batch) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		u := unpacker{rest: b.Packed}
		r := Record{Position: b.First - 1, Time: b.Time}
		for len(u.rest) > 0 && u.next(&r) && yield(r) {
		}
	}
}

// Check refuses a batch whose bytes do not agree with its other fields.
func (b *Batch) Check() error {
	u, count := unpacker{rest: b.Packed}, 0
	r := Record{Position: b.First - 1, Time: b.Time}
	for ; len(u.rest) > 0 && u.next(&r); count++ {
	}
	if u.failed || count != b.Count || r.Position+1 != b.End() || r.Time.Sub(b.Time) != b.Later {
		return errBadBatch
	}
	return nil
}

// From returns the records at and after a position.
func (b *Batch) From(position int64) Batch {
	if position <= b.First {
		return *b
	}
	rest := Batch{First: position, Time: b.Time}
	for r := range b.Records() {
		if r.Position >= position {
			rest.Append(r)
		}
	}
	return rest
}

// unpacker yields zeros after a fault.
type unpacker struct {
	rest   []byte
	failed bool
}

// next turns the record before into the one that follows.
func (u *unpacker) next(r *Record) bool {
	flags := u.take(1)[0]
	r.Position++
	r.Name, r.File, r.Landmark, r.Reduced = "", nil, flags&packedLandmark != 0, flags&packedReduced != 0
	if flags&packedGap != 0 {
		r.Position += u.number()
	}
	if flags&packedLater != 0 {
		r.Time = r.Time.Add(time.Duration(u.number()))
	}
	if flags&packedName != 0 {
		r.Name = string(u.take(u.number()))
	}
	if flags&packedFile != 0 {
		r.File = &RecordFile{Path: Path(u.take(u.number())), Size: u.number()}
		copy(r.File.SHA256[:], u.take(int64(len(r.File.SHA256))))
	}
	r.Data = u.take(u.number())
	u.failed = u.failed || flags >= packedUnknown
	return !u.failed
}

func (u *unpacker) number() int64 {
	n, size := binary.Uvarint(u.rest)
	if size <= 0 || n >= 1<<62 {
		u.failed, u.rest = true, nil
		return 0
	}
	u.rest = u.rest[size:]
	return int64(n)
}

func (u *unpacker) take(n int64) (taken []byte) {
	if n > int64(len(u.rest)) {
		u.failed, u.rest = true, nil
		return nil
	}
	taken, u.rest = u.rest[:n:n], u.rest[n:]
	return taken
}
