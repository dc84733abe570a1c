package keeper

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

const (
	// A file also ends when its index reaches about indexBytes.
	indexBytes                      = 4 << 20
	runBytes, lengthBytes, markSize = 16, 4, 48
	// One commit ends after so many files or bytes.
	roundFiles, roundBytes = 512, 32 << 20
)

// cutter turns messages into the files of one commit.
type cutter struct {
	def  *definition
	size int64
	// end is as far as it will be fed.
	end point
	// data is the open file's bytes, at the start of what is free of the last of the buffers.
	data    []byte
	buffers []*blob.Buffer
	open    index
	// weight is about the size of the open index.
	weight int
	at     point
	last   time.Time

	done []segment
	// cutAt is where the last finished file ends, which is in or right after cutIn.
	cutAt point
	cutIn *message
	// written is the size of the finished files, and seen has every message so far without its records.
	written int
	seen    []message
	current *message
}

type segment struct {
	index
	data []byte
	last time.Time
}

func (c *cutter) enough() bool { return len(c.done) >= roundFiles || c.written >= roundBytes }

// spent reports whether, after a cut, the rest is too little for another by size.
func (c *cutter) spent() bool {
	return len(c.done) > 0 && !c.def.Sealing.AtLandmarks && c.end.Filed-c.cutAt.Filed <= c.size
}

// begin opens a file at a record.
func (c *cutter) begin(r *client.Record) {
	c.open.First, c.open.Time, c.last = r.Position, r.Time, r.Time
	if left := c.end.Filed - c.at.Filed; int64(cap(c.data)) < min(c.size, left) {
		buffer := blob.NewBuffer(int(min(max(c.size, blob.TargetSize), left)))
		c.data, c.buffers = buffer.Data[:0], append(c.buffers, buffer)
	}
}

func (c *cutter) release() {
	for _, buffer := range c.buffers {
		buffer.Release()
	}
}

// add takes the records of the next message, unless there are enough files.
func (c *cutter) add(m *message) {
	// Cutting between two messages leaves no rest for the index to carry.
	if length := m.To.Filed - m.From.Filed; !c.def.Sealing.AtLandmarks && length <= c.size && int64(len(c.data))+length > c.size {
		c.cut()
	}
	if c.enough() {
		return
	}
	if c.current = m; len(m.Publishers) > 0 {
		c.seen = append(c.seen, message{number: m.number, Time: m.Time, Publishers: m.Publishers})
	}
	for i := range m.batches {
		for r := range m.batches[i].Records() {
			if c.record(&r); c.enough() {
				return
			}
		}
	}
}

func (c *cutter) record(r *client.Record) {
	after := c.at
	after.pass(r, c.def.Format)
	if int64(len(c.data))+after.Filed-c.at.Filed > c.size || c.weight >= indexBytes {
		if c.cut(); c.enough() {
			return
		}
	}
	x := &c.open
	if len(x.Times) == 0 {
		c.begin(r)
	}
	if len(x.Times) == 0 || !r.Time.Equal(c.last) {
		x.Times, c.last, c.weight = append(x.Times, [2]int64{0, int64(r.Time.Sub(c.last))}), r.Time, c.weight+runBytes
	}
	x.Times[len(x.Times)-1][0]++
	if r.Name != "" || r.Landmark || r.Reduced || r.File != nil {
		m := mark{Position: r.Position, Name: client.Path(r.Name), Landmark: r.Landmark, Reduced: r.Reduced}
		if r.File != nil {
			m.File, m.Size, m.SHA256, c.weight = r.File.Path, r.File.Size, r.File.SHA256, c.weight+2*markSize
		}
		x.Marks, c.weight = append(x.Marks, m), c.weight+markSize+len(m.Name)+len(m.File)
	}
	switch c.data = append(c.data, r.Data...); {
	case r.File != nil:
	case c.def.Format == client.FormatBytes:
		x.Lengths, c.weight = append(x.Lengths, len(r.Data)), c.weight+lengthBytes
	default:
		c.data = append(c.data, '\n')
	}
	if c.at = after; r.Landmark && c.def.Sealing.AtLandmarks {
		c.cut()
	}
}

// cut ends the open file, if it has a record.
func (c *cutter) cut() {
	if len(c.open.Times) > 0 {
		c.finish()
	}
}

func (c *cutter) finish() {
	x := c.open
	x.Stream, x.End, x.Size, x.CRC32C = c.def.origin(), c.at.Position, int64(len(c.data)), checksum(c.data)
	c.done = append(c.done, segment{x, c.data, c.last})
	c.written, c.cutAt, c.cutIn = c.written+len(c.data)+c.weight, c.at, c.current
	c.open, c.data, c.weight = index{First: x.End}, c.data[len(c.data):], 0
}

// flush ends the open file with all that was added. If that was only checkpoints, it makes an index of no records.
func (c *cutter) flush() {
	if c.cut(); len(c.done) == 0 {
		c.finish()
	}
	c.cutIn = c.current
}

// state is the stream as of the last cut, given its publishers before the first message.
func (c *cutter) state(before publishers) (s state, err error) {
	for _, m := range c.seen {
		if m.number <= c.cutIn.number {
			before.advance(m.Publishers, m.Time)
		}
	}
	s = state{Sealed: c.cutAt, Message: c.cutIn.number, Last: c.done[len(c.done)-1].last}
	if c.cutAt != c.cutIn.To {
		rest := &message{From: c.cutAt, To: c.cutIn.To, Time: c.cutIn.Time, Landmark: c.cutIn.Landmark}
		s.Last = rest.Time
		s.Rest, err = rest.encode(batchesFrom(c.cutIn.batches, c.cutAt.Position))
	}
	return s, err
}

// files returns the data files, and their indexes with the state in the last.
func (c *cutter) files(s *state) (data, indexes []file, _ error) {
	c.done[len(c.done)-1].State = s
	for _, g := range c.done {
		text, err := json.Marshal(&g.index)
		if err != nil {
			return nil, nil, err
		}
		if indexes = append(indexes, file{indexPath(c.def.Name, g.First), append(text, '\n'), g.last}); g.Size > 0 {
			data = append(data, file{c.def.dataPath(g.First), g.data, g.last})
		}
	}
	return data, indexes, nil
}
