package mirror

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// catchUp is how long a reader waits for a pull that is behind it, before it starts its own.
	catchUp = 250 * time.Millisecond
	// linger is how long a pull that no reader is near stays open.
	linger = 2 * time.Second
)

// pull brings records from gemsd, until it reaches others that are here or on their way.
type pull struct {
	next int64
	// into is the segment that it is filling.
	into *segment
	// It goes on while a reader is between behind and next, which is within about two segments.
	behind   int64
	lastFile client.Hash
	// refusal is why it ended, if trying again would not help.
	refusal error
	ended   time.Time
}

// want sees to it that a pull will bring a reader's position, or says why none will. The lock is held.
func (r *replica) want(rd *reader) error {
	if p := rd.awaits; p != nil && p.refusal != nil {
		rd.awaits = nil
		return p.refusal
	} else if p != nil && p.next == rd.position && time.Since(p.ended) < client.Heartbeat/2 {
		return nil // it broke just now
	}
	if r.holder.uplink.cutOff() {
		return errCutOff
	}
	if rd.waiting.IsZero() {
		rd.waiting = time.Now()
	}
	for _, p := range r.pulls {
		if p.next == rd.position || p.next < rd.position && rd.position < r.limit(p) && time.Since(rd.waiting) < catchUp {
			rd.awaits = p
			return nil
		}
	}
	p := &pull{next: rd.position, behind: rd.position}
	r.pulls, rd.awaits = append(r.pulls, p), p
	ask := pullAsk{claim: r.claim(), From: p.next, Until: r.limit(p)}
	r.holder.running.Go(func() { r.run(p, ask) })
	return nil
}

// limit is the position at which a pull is no longer needed.
func (r *replica) limit(p *pull) int64 {
	limit := int64(math.MaxInt64)
	if i := r.after(p.next); i < len(r.segments) {
		limit = r.segments[i].first
	}
	for _, other := range r.pulls {
		if other != p && other.next >= p.next {
			limit = min(limit, other.next)
		}
	}
	return limit
}

func (r *replica) run(p *pull, ask pullAsk) {
	err := pullRoute.call(r.life, &r.holder.uplink, ask, func(got pulled) error {
		if got.Stream != nil {
			r.locked(func() { r.learn(*got.Stream); r.settled = got.Settled })
		} else if err := r.store(p, got.Batch); err != nil {
			return err
		}
		return r.keepPace(p)
	})
	if client.CodeOf(err) == codeDiverged {
		r.holder.giveUp(r, err, true)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, refused := errors.AsType[*client.Error](err); refused {
		p.refusal = err
	}
	r.retire(p)
}

func (r *replica) retire(p *pull) {
	r.pulls, p.ended = slices.DeleteFunc(r.pulls, func(other *pull) bool { return other == p }), time.Now()
	r.announce()
}

// keepPace holds a pull back until a reader is near, so that what it brings is not thrown out unread.
func (r *replica) keepPace(p *pull) error {
	for since := time.Now(); time.Since(since) < linger; {
		near := false
		r.locked(func() {
			near = r.isMirror() && p.next >= r.about.Sealed
			for rd := range r.readers {
				near = near || !rd.passive && p.behind <= rd.position && rd.position <= p.next
				near = near || rd.awaits == p
			}
		})
		if near || sleep.For(r.life, 5*time.Millisecond) != nil {
			return nil
		}
	}
	return errEnough
}

// store adds a pull's next batch. It returns errEnough at the pull's limit.
func (r *replica) store(p *pull, b client.Batch) error {
	if b.Count == 0 {
		return nil
	} else if b.Check() != nil || b.Gaps != 0 || b.First != p.next {
		return client.Errorf(client.CodeFailed, "gemsd's records: %v", wire.ErrMalformed)
	}
	frame := frameOf(b)
	if err := r.holder.reserve(int64(len(frame))); err != nil {
		return err
	}
	defer r.holder.used.Add(-int64(len(frame)))
	r.mu.Lock()
	defer r.mu.Unlock()
	limit := r.limit(p)
	if r.life.Err() != nil || limit <= p.next {
		return errEnough
	} else if limit < b.End() {
		b = before(b, limit)
		frame = frameOf(b)
	}
	s, at := p.into, r.after(p.next)
	if s == nil || s.size >= r.holder.segmentSize() || at == 0 || r.segments[at-1] != s {
		s = newSegment(r.dir, p.next)
	}
	if err := s.write(frame); err != nil {
		return unwritable(err)
	}
	if s != p.into {
		if p.into != nil {
			p.behind = p.into.first
		}
		r.segments, p.into = slices.Insert(r.segments, at, s), s
	}
	s.count(b)
	r.noteFiles(p, b)
	r.holder.used.Add(int64(len(frame)))
	p.next, r.about.Records, r.trouble = b.End(), max(r.about.Records, b.End()), ""
	if p.next == limit {
		r.retire(p)
		return errEnough
	}
	r.announce()
	return nil
}

func unwritable(err error) error {
	return client.Errorf(client.CodeFailed, "the node cannot write its copy: %v; check its state folder", err)
}

// before returns the records that precede a position.
func before(b client.Batch, position int64) (head client.Batch) {
	for r := range b.Records() {
		if r.Position >= position {
			break
		}
		head.Append(r)
	}
	return head
}
