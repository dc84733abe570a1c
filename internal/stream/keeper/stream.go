package keeper

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/stream"
)

const (
	// A signpost follows the last after so many messages or bytes.
	postMessages, postBytes = 256, 1 << 20
	// lossShown is how long a loss of records counts as trouble.
	lossShown = 7 * 24 * time.Hour
)

// Stream is an open stream. It implements stream.Source and stream.Settler.
type Stream struct {
	keeper *Keeper
	shelf  Shelf
	name   client.Path
	format client.StreamFormat
	log    stream.Log
	ctx    context.Context
	fail   context.CancelCauseFunc

	// filing is held while its files are written, or its log is trimmed.
	filing *semaphore.Weighted
	// room bounds the queue.
	room                *semaphore.Weighted
	writeWake, sealWake chan struct{}

	mu sync.Mutex
	// changed is closed at the next change that somebody may be waiting for.
	changed chan struct{}
	filed   filed
	// rest is filed.State's, and last the log's latest message, without its records.
	rest *message
	last signpost
	end  point
	// latest is the time of the last record, and floor the earliest that the next may have.
	latest, floor time.Time
	// landmark is the position after the last message that has one, and searched one before which none is left to seal at.
	landmark, searched int64
	// oldest is the time of the first record that is in no file.
	oldest time.Time
	// posts lead into the log, and tail is the end of it that is in memory.
	posts []signpost
	tail  []*message
	// unsafe has what was sealed into files that are not yet known to meet their rule.
	unsafe []stretch

	publishers  publishers
	sessions    map[string]*session
	subscribers int
	// queue waits for the writer, and writing is with it, stamped with the floor.
	queue, writing []*parcel
	closing        bool
	// waiting says why it takes no records, and full that sealing would help.
	waiting string
	full    bool
	// unsealable says why sealing fails, and belowRule why the log cannot be trimmed.
	unsealable, belowRule string
}

// signpost says where a message of the log begins.
type signpost struct {
	number   uint64
	position int64
	time     time.Time
	// since counts the bytes of the messages from it to the next.
	since int
}

// stretch is what one commit sealed.
type stretch struct {
	from  point
	since time.Time
	to    int64
	// message is the last that the log can do without once its files are safe.
	message uint64
}

// run writes and seals until the stream fails or is stopped, and says why.
func (s *Stream) run() error {
	var parts sync.WaitGroup
	parts.Go(s.keepWriting)
	parts.Go(s.keepSealing)
	parts.Wait()
	// A caller's change may still be writing files, which the next life must find.
	_ = s.filing.Acquire(context.Background(), 1)
	s.keeper.note(atRest(s.Describe()))
	s.dropTail(s.last.number)
	return context.Cause(s.ctx)
}

// within returns a context that also ends with the stream.
func (s *Stream) within(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })
	return ctx, func() { detach(); cancel(nil) }
}

// announce needs mu.
func (s *Stream) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// await waits until a condition, which it tests under mu, holds.
func (s *Stream) await(ctx context.Context, holds func() bool) error {
	for {
		s.mu.Lock()
		held, changed := holds(), s.changed
		s.mu.Unlock()
		if held {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.ctx.Done():
			if s.definition().Closed {
				s.mu.Lock()
				defer s.mu.Unlock()
				if holds() {
					return nil
				}
			}
			return context.Cause(s.ctx)
		}
	}
}

// take notes a message that is in the log. It needs mu.
func (s *Stream) take(m *message) {
	s.last = signpost{number: m.number, position: m.From.Position, time: m.Time}
	if n := len(s.posts); n == 0 || m.number-s.posts[n-1].number >= postMessages || s.posts[n-1].since >= postBytes {
		s.posts = append(s.posts, s.last)
	}
	s.posts[len(s.posts)-1].since += m.size
	if s.end.Position == s.filed.State.Sealed.Position {
		s.oldest = m.Time
	}
	if m.To.Position > m.From.Position {
		s.latest = m.Time
	}
	if s.end, s.floor = m.To, later(s.floor, m.Time); m.Landmark {
		s.landmark = m.To.Position
	}
	s.publishers.advance(m.Publishers, m.Time)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (s *Stream) definition() definition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.filed.Definition
}

// save needs filing.
func (s *Stream) save(ctx context.Context) error { return s.shelf.save(ctx, s.Describe(), &s.filed) }

// Describe implements stream.Source.
func (s *Stream) Describe() client.Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := &s.filed.Definition
	now, safe, since := d.describe(), s.filed.State.Sealed, s.oldest
	now.Records, now.Bytes, now.Last, now.Publishers, now.Subscribers = s.end.Position, s.end.Bytes, s.latest, len(s.sessions), s.subscribers
	if len(s.unsafe) > 0 {
		safe, since = s.unsafe[0].from, s.unsafe[0].since
	}
	if safe.Position < s.end.Position {
		now.Unsealed = client.Unsealed{UnsealedRecords: s.end.Position - safe.Position, UnsealedBytes: s.end.Bytes - safe.Bytes, UnsealedSince: since}
	}
	now.Trouble, now.Stalled = cmp.Or(s.whyWaiting(), s.unsealable, s.belowRule), s.waiting != ""
	if now.Trouble == "" && len(d.Earlier) > 0 && s.shelf.Now().Sub(d.Lost) < lossShown {
		now.Trouble = fmt.Sprintf("its live log was found missing or cut short at %s, so any records from position %d on were lost and it has a new id; publish them again if you can",
			fleet.Clock(d.Lost), d.Earlier[len(d.Earlier)-1].Position)
	}
	return now
}

// whyWaiting needs mu.
func (s *Stream) whyWaiting() string {
	if cause := cmp.Or(s.unsealable, s.belowRule); s.full && cause != "" {
		return s.waiting + ", and " + cause
	}
	return s.waiting
}

// Attend counts a subscriber until it leaves.
func (s *Stream) Attend() (leave func()) {
	count := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.subscribers += n
	}
	count(1)
	return func() { count(-1) }
}

// Settled implements stream.Settler.
func (s *Stream) Settled() (int64, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.writing) == 0 && s.ctx.Err() == nil {
		s.floor = later(s.floor, s.shelf.Now().UTC())
	}
	return s.end.Position, s.floor
}
