package keeper

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
)

// point is a place between two records, with the sums of all that came before.
type point struct {
	Position int64 `json:"position"`
	// Bytes counts the records' bytes, and Filed what they take in sealed files.
	Bytes int64 `json:"bytes"`
	Filed int64 `json:"filed"`
}

// pass moves over one record.
func (p *point) pass(r *client.Record, format client.StreamFormat) {
	p.Position++
	if r.File != nil {
		p.Bytes += r.File.Size
		return
	}
	p.Bytes += int64(len(r.Data))
	if p.Filed += int64(len(r.Data)); format != client.FormatBytes {
		p.Filed++
	}
}

func (p point) plus(q point) point {
	return point{p.Position + q.Position, p.Bytes + q.Bytes, p.Filed + q.Filed}
}

// message is what one sync adds to a live log: some parcels' records, and how far that brings their publishers.
type message struct {
	From point     `json:"from"`
	To   point     `json:"to"`
	Time time.Time `json:"time"`
	// Landmark says that a record has one.
	Landmark   bool       `json:"landmark,omitzero"`
	Publishers []progress `json:"publishers,omitempty"`
	// Runs cuts the packed records, which follow the JSON, into batches.
	Runs []run `json:"runs,omitempty"`

	number  uint64
	size    int
	batches []client.Batch
}

type run struct {
	Count int `json:"count"`
	Size  int `json:"size"`
}

// messageVersion is a message's first byte.
const messageVersion = 1

var errBadMessage = errors.New("a message of the live log is malformed, or from a later release of gems")

// encode packs batches that have neither gaps nor later times, and points the message at the result.
func (m *message) encode(batches []client.Batch) ([]byte, error) {
	size := 0
	for _, b := range batches {
		size += len(b.Packed)
		if last := len(m.Runs) - 1; last >= 0 && m.Runs[last].Size+len(b.Packed) <= client.MaxParcel {
			m.Runs[last] = run{m.Runs[last].Count + b.Count, m.Runs[last].Size + len(b.Packed)}
		} else if b.Count > 0 {
			m.Runs = append(m.Runs, run{b.Count, len(b.Packed)})
		}
	}
	head, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	parts := [][]byte{binary.AppendUvarint([]byte{messageVersion}, uint64(len(head))), head}
	for _, b := range batches {
		parts = append(parts, b.Packed)
	}
	encoded := slices.Concat(parts...)
	m.size = len(encoded)
	return encoded, m.cut(encoded[len(encoded)-size:])
}

func decodeMessage(number uint64, encoded []byte) (*message, error) {
	if len(encoded) == 0 || encoded[0] != messageVersion {
		return nil, errBadMessage
	}
	m := &message{number: number, size: len(encoded)}
	length, width := binary.Uvarint(encoded[1:])
	if width <= 0 || length > uint64(len(encoded)-1-width) {
		return nil, errBadMessage
	}
	rest := encoded[1+width:]
	if json.Unmarshal(rest[:length], m) != nil || m.cut(rest[length:]) != nil {
		return nil, errBadMessage
	}
	for _, b := range m.batches {
		if b.Check() != nil {
			return nil, errBadMessage
		}
	}
	return m, nil
}

func (m *message) cut(packed []byte) error {
	position := m.From.Position
	for _, r := range m.Runs {
		if r.Size < 0 || r.Size > len(packed) {
			return errBadMessage
		}
		m.batches = append(m.batches, client.Batch{First: position, Time: m.Time, Count: r.Count, Packed: packed[:r.Size:r.Size]})
		position, packed = position+int64(r.Count), packed[r.Size:]
	}
	if len(packed) > 0 || position != m.To.Position {
		return errBadMessage
	}
	return nil
}

// batchesFrom returns the records at and after a position.
func batchesFrom(batches []client.Batch, position int64) (rest []client.Batch) {
	for _, b := range batches {
		if b.End() > position {
			rest = append(rest, b.From(position))
		}
	}
	return rest
}
