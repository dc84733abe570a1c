package mirror

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sort"
	"time"

	"github.com/gems-archive/gems/client"
)

// A segment's file is frames, each a batch: a CRC-32C of the rest, then the length of the
// packed records and their count in 4 bytes each, First, Time and Later in 8, and the records.
const (
	frameHeader   = 36
	segmentSuffix = ".log"
	// stride is about how much a reader takes from a segment at once.
	stride = 256 << 10
	// mergeBelow is the size under which a reader that lags gets several batches as one.
	mergeBelow = 4 << 10
)

var errDamaged = errors.New("a node's copy of a stream is damaged")

// kept is a file that counts against the node's space.
type kept struct {
	path string
	size int64
	used time.Time
	// wanted says that a subscriber has read it.
	wanted bool
}

// segment is consecutive records in a file.
type segment struct {
	kept
	first, end int64
	// synced is the position up to which it is.
	synced int64
	last   time.Time
	// stops are frames that lie about a stride apart.
	stops []stop
}

type stop struct{ position, offset int64 }

func newSegment(dir string, first int64) *segment {
	return &segment{kept: kept{path: filepath.Join(dir, fmt.Sprintf("%019d%s", first, segmentSuffix))}, first: first, end: first, synced: first}
}

func checksum(p []byte) uint32 { return crc32.Checksum(p, crc32.MakeTable(crc32.Castagnoli)) }

func frameOf(b client.Batch) []byte {
	order := binary.BigEndian
	frame := order.AppendUint32(order.AppendUint32(make([]byte, 4, frameHeader+len(b.Packed)), uint32(len(b.Packed))), uint32(b.Count))
	for _, n := range []int64{b.First, b.Time.UnixNano(), int64(b.Later)} {
		frame = order.AppendUint64(frame, uint64(n))
	}
	frame = append(frame, b.Packed...)
	order.PutUint32(frame, checksum(frame[4:]))
	return frame
}

// cutFrame returns the batch that data starts with, which points into it.
func cutFrame(data []byte) (b client.Batch, rest []byte, ok bool) {
	order := binary.BigEndian
	if len(data) < frameHeader {
		return b, nil, false
	}
	size := frameHeader + int64(order.Uint32(data[4:]))
	if size > int64(len(data)) || order.Uint32(data) != checksum(data[4:size]) {
		return b, nil, false
	}
	return client.Batch{
		Count: int(order.Uint32(data[8:])), First: int64(order.Uint64(data[12:])), Time: time.Unix(0, int64(order.Uint64(data[20:]))),
		Later: time.Duration(order.Uint64(data[28:])), Packed: data[frameHeader:size:size],
	}, data[size:], true
}

// count takes in a batch whose frame is at the end of the file.
func (s *segment) count(b client.Batch) {
	if len(s.stops) == 0 || s.size-s.stops[len(s.stops)-1].offset >= stride {
		s.stops = append(s.stops, stop{b.First, s.size})
	}
	s.size, s.end, s.last, s.used = s.size+frameHeader+int64(len(b.Packed)), b.End(), b.Time.Add(b.Later), time.Now()
}

// write puts a frame after the last good one. No file stays open, so one that is removed frees its room at once.
func (s *segment) write(frame []byte) error {
	flags := os.O_WRONLY
	if s.size == 0 {
		flags |= os.O_CREATE | os.O_TRUNC
	}
	file, err := os.OpenFile(s.path, flags, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(frame, s.size); err != nil {
		_ = file.Truncate(s.size) // or else the next start cuts it off
	}
	return cmp.Or(err, file.Close())
}

// span returns the bytes, up to a frame's end, in which a position lies.
func (s *segment) span(position int64) (from, to int64) {
	next := sort.Search(len(s.stops), func(i int) bool { return s.stops[i].position > position })
	if next < len(s.stops) {
		return s.stops[next-1].offset, s.stops[next].offset
	}
	return s.stops[next-1].offset, s.size
}

// readSpan returns the records, from a position on, that lie between two offsets.
func readSpan(path string, from, to, position int64) (batches []client.Batch, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	data := make([]byte, to-from)
	if _, err := file.ReadAt(data, from); err != nil {
		return nil, err
	}
	for merging := false; len(data) > 0; {
		b, rest, ok := cutFrame(data)
		if data = rest; !ok || b.First > position {
			return nil, errDamaged
		} else if b.End() <= position {
			continue
		}
		if b = b.From(position); merging && len(b.Packed) < mergeBelow {
			for r := range b.Records() {
				batches[len(batches)-1].Append(r)
			}
		} else {
			batches, merging = append(batches, b), len(b.Packed) < mergeBelow
		}
		position = b.End()
	}
	if len(batches) == 0 {
		return nil, errDamaged
	}
	return batches, nil
}

// scanSegments finds a folder's segments, each up to its first frame that is torn or damaged.
func scanSegments(dir string) (segments []*segment, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != segmentSuffix {
			continue
		}
		s := &segment{kept: kept{path: filepath.Join(dir, entry.Name())}}
		data, err := os.ReadFile(s.path)
		if err != nil {
			return nil, err
		}
		for b, rest, ok := cutFrame(data); ok && (s.size == 0 || b.First == s.end); b, rest, ok = cutFrame(rest) {
			if s.size == 0 {
				s.first, s.synced = b.First, b.First
			}
			s.count(b)
		}
		if s.size > 0 && (len(segments) == 0 || segments[len(segments)-1].end <= s.first) {
			segments = append(segments, s)
		}
	}
	return segments, err
}
