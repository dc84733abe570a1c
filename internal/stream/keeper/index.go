package keeper

import (
	"bytes"
	"errors"
	"hash/crc32"
	"time"

	"github.com/gems-archive/gems/client"
)

// historyBatch is the size at which a sealed file is cut into batches.
const historyBatch = 256 << 10

// index is what a sealed file's bytes leave unsaid about its records.
type index struct {
	// Stream is the stream's origin.
	Stream string `json:"stream"`
	First  int64  `json:"first"`
	End    int64  `json:"end"`
	// Size and CRC32C are the data file's. With no bytes, there is none.
	Size   int64  `json:"size"`
	CRC32C uint32 `json:"crc32c"`
	// Times has runs of records with one time: how many, and the nanoseconds since the run before, or Time.
	Time  time.Time  `json:"time,omitzero"`
	Times [][2]int64 `json:"times,omitempty"`
	// Lengths cuts a file of FormatBytes into its records.
	Lengths []int  `json:"lengths,omitempty"`
	Marks   []mark `json:"marks,omitempty"`
	// State is in the last index of each commit.
	State *state `json:"state,omitzero"`
}

// mark describes a record that is more than its bytes.
type mark struct {
	Position int64       `json:"position"`
	Name     client.Path `json:"name,omitzero"`
	Landmark bool        `json:"landmark,omitzero"`
	Reduced  bool        `json:"reduced,omitzero"`
	File     client.Path `json:"file,omitzero"`
	Size     int64       `json:"size,omitzero"`
	SHA256   client.Hash `json:"sha256,omitzero"`
}

// state is a stream as of one message of its live log. The stream can go on from that without the log.
type state struct {
	Sealed  point     `json:"sealed"`
	Message uint64    `json:"message"`
	Last    time.Time `json:"last,omitzero"`
	// Rest is a message with the records of that one which follow Sealed. Without them, a
	// publisher's checkpoint would be ahead of the records.
	Rest       []byte     `json:"rest,omitempty"`
	Publishers []progress `json:"publishers,omitempty"`
}

// rest returns the part of the state's message that is not sealed, which may be empty.
func (s *state) rest() (*message, error) {
	if len(s.Rest) == 0 {
		return &message{From: s.Sealed, To: s.Sealed, Time: s.Last, number: s.Message}, nil
	}
	m, err := decodeMessage(s.Message, s.Rest)
	if err == nil && m.From != s.Sealed {
		err = errBadMessage
	}
	return m, err
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

var errBadIndex = errors.New("it does not agree with its index")

// records puts a sealed file and its index together again. It trusts neither.
func (x *index) records(data []byte, format client.StreamFormat) ([]client.Batch, error) {
	if int64(len(data)) != x.Size || checksum(data) != x.CRC32C {
		return nil, errBadIndex
	}
	var batches []client.Batch
	var batch client.Batch
	marks, lengths, position, at := x.Marks, x.Lengths, x.First, x.Time
	for _, run := range x.Times {
		if run[0] <= 0 || run[1] < 0 {
			return nil, errBadIndex
		}
		at = at.Add(time.Duration(run[1]))
		for range run[0] {
			r := client.Record{Position: position, Time: at}
			if len(marks) > 0 && marks[0].Position == position {
				m := marks[0]
				if r.Name, r.Landmark, r.Reduced, marks = string(m.Name), m.Landmark, m.Reduced, marks[1:]; m.File != "" {
					r.File = &client.RecordFile{Path: m.File, Size: m.Size, SHA256: m.SHA256}
				}
			}
			sound := r.File != nil && r.File.Size >= 0 && r.File.Size <= client.MaxFileSize
			switch {
			case r.File != nil:
			case format != client.FormatBytes:
				r.Data, data, sound = bytes.Cut(data, []byte{'\n'})
			case len(lengths) > 0 && lengths[0] >= 0 && lengths[0] <= len(data):
				r.Data, data, lengths, sound = data[:lengths[0]], data[lengths[0]:], lengths[1:], true
			}
			if !sound || len(r.Data) > client.MaxInline || len(r.Name) > client.MaxPathLength {
				return nil, errBadIndex
			}
			if batch.Packed == nil {
				batch.Packed = make([]byte, 0, min(historyBatch, len(data))*17/16+len(r.Data))
			}
			if batch.Append(r); len(batch.Packed) >= historyBatch {
				batches, batch = append(batches, batch), client.Batch{}
			}
			position++
		}
	}
	if position != x.End || len(data)+len(marks)+len(lengths) > 0 {
		return nil, errBadIndex
	}
	if batch.Count > 0 {
		batches = append(batches, batch)
	}
	return batches, nil
}
