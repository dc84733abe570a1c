package mirror

import (
	"context"
	"os"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/view"
)

// replica is a node's copy of one stream, and the stream.Source of its readers there.
// It holds any stretches of the stream, and pulls what a reader lacks.
type replica struct {
	holder *Holder
	views  *view.Server
	dir    string
	// life ends, with the reason, when the copy is given up.
	life    context.Context
	end     context.CancelCauseFunc
	loading singleflight.Group

	mu      sync.Mutex
	about   facts
	settled stamp
	// stopMirroring is nil unless the copy is a mirror.
	stopMirroring context.CancelFunc
	// segments are in order, and do not overlap.
	segments []*segment
	files    map[client.Hash]*kept
	// successors has the file that follows each, until that is loaded.
	successors map[client.Hash]client.RecordFile
	pulls      []*pull
	readers    map[*reader]struct{}
	// sessions counts the subscribers, whole those with no view, and visited is when the last came or went.
	sessions, whole int
	visited         time.Time
	trouble         string
	// changed is closed, and replaced, whenever there is news for readers.
	changed chan struct{}
}

// reader is a place at which records are wanted.
type reader struct {
	position int64
	// passive marks a mirror's own reading, which skips what is sealed and pulls nothing.
	passive bool
	// The frame with position lies at offset, if in is its segment.
	in     *segment
	offset int64
	// waiting is since when it has lacked position, and awaits the pull that is to bring it.
	waiting time.Time
	awaits  *pull
}

func (r *replica) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *replica) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *replica) isMirror() bool { return r.stopMirroring != nil }

// learn takes in what gemsd says of a copy that it has checked. Its words may arrive out of order.
func (r *replica) learn(about facts) {
	if about.Boot == r.about.Boot {
		about.Records, about.Sealed, about.Closed = max(about.Records, r.about.Records), max(about.Sealed, r.about.Sealed), about.Closed || r.about.Closed
	}
	if r.about = about; about.Closed {
		r.announce()
	}
}

// after is the index of the first segment that ends after a position.
func (r *replica) after(position int64) int {
	return sort.Search(len(r.segments), func(i int) bool { return r.segments[i].end > position })
}

func (r *replica) claim() claim {
	c := claim{Name: r.about.Name, ID: r.about.ID, Boot: r.about.Boot}
	if n := len(r.segments); n > 0 {
		c.Newest = &stamp{r.segments[n-1].end - 1, r.segments[n-1].last}
	}
	return c
}

// Describe implements stream.Source.
func (r *replica) Describe() client.Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	return client.Stream{Name: r.about.Name, ID: r.about.ID, Format: r.about.Format, Records: r.about.Records, Closed: r.about.Closed}
}

// Settled implements stream.Settler.
func (r *replica) Settled() (int64, time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.settled.Position, r.settled.Time
}

// Locate implements stream.Source.
func (r *replica) Locate(_ context.Context, start client.Start) (int64, error) {
	if start.Kind != client.FromPosition {
		return 0, client.Errorf(client.CodeUsage, "a node serves from a position; ask gemsd where the subscription begins")
	}
	return start.Position, nil
}

// Read implements stream.Source. While gemsd is not heard, it fails after the last record that it has.
func (r *replica) Read(ctx context.Context, from int64, yield func(client.Batch) error) error {
	return r.read(ctx, &reader{position: from}, yield)
}

func (r *replica) read(ctx context.Context, rd *reader, yield func(client.Batch) error) error {
	r.locked(func() { r.readers[rd] = struct{}{} })
	defer r.locked(func() { delete(r.readers, rd) })
	tick := time.NewTicker(client.Heartbeat / 2)
	defer tick.Stop()
	for ctx.Err() == nil {
		batches, changed, err := r.next(rd)
		if err != nil || batches == nil && changed == nil {
			return err
		}
		for _, b := range batches {
			if err := yield(b); err != nil {
				return err
			}
		}
		if changed != nil {
			select {
			case <-changed:
			case <-tick.C:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// next returns a reader's next records, or what to wait for, or neither at the end of a closed stream.
func (r *replica) next(rd *reader) (_ []client.Batch, changed <-chan struct{}, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return nil, nil, context.Cause(r.life)
	}
	if rd.passive && rd.position < r.about.Sealed {
		rd.position, rd.in = r.about.Sealed, nil
	}
	s := r.segmentAt(rd.position)
	switch {
	case s != nil:
	case r.about.Closed && rd.position >= r.about.Records:
		return nil, nil, nil
	case rd.passive:
		return nil, r.changed, nil
	default:
		return nil, r.changed, r.want(rd)
	}
	from, to := s.span(rd.position)
	if rd.in == s {
		from = rd.offset
	}
	if !rd.passive {
		s.used, s.wanted = time.Now(), true
	}
	r.mu.Unlock()
	batches, err := readSpan(s.path, from, to, rd.position)
	r.mu.Lock()
	if err != nil {
		// What was removed meanwhile, or has been damaged, is pulled again.
		if slices.Contains(r.segments, s) && r.life.Err() == nil {
			r.holder.Log.Warn().Err(err).Str("file", s.path).Msg("dropping a part of a stream that cannot be read")
			r.remove(&s.kept)
		}
		return nil, r.changed, nil
	}
	rd.position, rd.in, rd.offset, rd.waiting, rd.awaits = batches[len(batches)-1].End(), s, to, time.Time{}, nil
	return batches, nil, nil
}

func (r *replica) segmentAt(position int64) *segment {
	if i := r.after(position); i < len(r.segments) && r.segments[i].first <= position {
		return r.segments[i]
	}
	return nil
}

// remove deletes a segment or a record's file.
func (r *replica) remove(k *kept) {
	r.segments = slices.DeleteFunc(r.segments, func(s *segment) bool { return &s.kept == k })
	for hash, file := range r.files {
		if file == k {
			delete(r.files, hash)
		}
	}
	_ = os.Remove(k.path) // or else the next start does
	r.holder.used.Add(-k.size)
}

// spare lists what may be removed: all but a mirror's unsealed records.
func (r *replica) spare() (spare []*kept) {
	for _, s := range r.segments {
		if !r.isMirror() || s.end <= r.about.Sealed {
			spare = append(spare, &s.kept)
		}
	}
	for _, file := range r.files {
		spare = append(spare, file)
	}
	return spare
}
