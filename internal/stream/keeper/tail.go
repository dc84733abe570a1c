package keeper

import (
	"sort"
	"sync"
	"time"
)

const (
	// tailBytes bounds the messages of all streams that are in memory. Each costs tailOverhead besides its size.
	tailBytes, tailOverhead = 48 << 20, 512
	// tailLife is how long a message stays there, if it is sealed by then.
	tailLife = 30 * time.Second
)

// tails keeps the newest messages of all streams in memory, so that live readers and sealing need not ask the log.
type tails struct {
	mu    sync.Mutex
	order []tailEntry
	bytes int
}

type tailEntry struct {
	stream *Stream
	number uint64
	size   int
}

func (t *tails) add(s *Stream, m *message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.order, t.bytes = append(t.order, tailEntry{s, m.number, m.size + tailOverhead}), t.bytes+m.size+tailOverhead
	for ; t.bytes > tailBytes; t.order = t.order[1:] {
		t.order[0].stream.dropTail(t.order[0].number)
		t.bytes, t.order[0] = t.bytes-t.order[0].size, tailEntry{}
	}
}

func (s *Stream) dropTail(through uint64) {
	s.dropWhile(func(m *message) bool { return m.number <= through })
}

// dropStale lets go of what neither sealing nor a live reader needs, though more records keep coming.
func (s *Stream) dropStale(now time.Time) {
	s.dropWhile(func(m *message) bool {
		return m.To.Position <= s.filed.State.Sealed.Position && now.Sub(m.Time) > tailLife
	})
}

func (s *Stream) dropWhile(unwanted func(*message) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; len(s.tail) > 0 && unwanted(s.tail[0]); s.tail = s.tail[1:] {
		s.tail[0] = nil
	}
}

// tailFrom returns the messages in memory from the one that has a position, if that is there. It needs mu.
func (s *Stream) tailFrom(position int64) []*message {
	if len(s.tail) == 0 || s.tail[0].From.Position > position {
		return nil
	}
	return s.tail[sort.Search(len(s.tail), func(i int) bool { return s.tail[i].To.Position > position }):]
}
