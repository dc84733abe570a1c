package keeper

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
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
	// data holds the bytes of every file, the open one's from start on.
	data  []byte
	start int
	open  index
	// weight is about the size of the open index.
	weight int
	at     point
	last   time.Time

	done []segment
	// cutAt is where the last finished file ends, which is in or right after cutIn.
	cutAt point
	cutIn *message
	// indexed is the size of the finished indexes, and seen has every message so far without its records.
	indexed int
	seen    []message
	current *message
}

type segment struct {
	index
	from, to int
	last     time.Time
}

func (c *cutter) enough() bool {
	return len(c.done) >= roundFiles || c.start+c.indexed >= roundBytes
}

// add takes the records of the next message, unless there are enough files.
func (c *cutter) add(m *message) {
	// Cutting between two messages leaves no rest for the index to carry.
	if length := m.To.Filed - m.From.Filed; !c.def.Sealing.AtLandmarks && length <= c.size && int64(len(c.data)-c.start)+length > c.size {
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
	if int64(len(c.data)-c.start)+after.Filed-c.at.Filed > c.size || c.weight >= indexBytes {
		if c.cut(); c.enough() {
			return
		}
	}
	x := &c.open
	if len(x.Times) == 0 {
		x.First, x.Time, c.last = r.Position, r.Time, r.Time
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
	x.Stream, x.End, x.Size, x.CRC32C = c.def.origin(), c.at.Position, int64(len(c.data)-c.start), checksum(c.data[c.start:])
	c.done = append(c.done, segment{x, c.start, len(c.data), c.last})
	c.open, c.start, c.indexed, c.weight, c.cutAt, c.cutIn = index{First: x.End}, len(c.data), c.indexed+c.weight, 0, c.at, c.current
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
			data = append(data, file{c.def.dataPath(g.First), c.data[g.from:g.to], g.last})
		}
	}
	return data, indexes, nil
}
