// Package quality keeps a subscription within a latency bound by dropping or reducing
// items, and never gives up more than the subscriber has allowed.
//
// One delivery is under way at a time, and counts as done only when the subscriber has it. So
// the backlog waits here, where it can be seen and thinned, and not in a socket's buffers.
package quality

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
)

const (
	// aheadItems and aheadBytes bound what is read and judged before its turn.
	aheadItems, aheadBytes = 4096, 32 << 20
	// deliveryBytes is the size from which a delivery takes no more items.
	deliveryBytes = 1 << 20
	// aim is the part of the bound that plans may use. The rest is for what they get wrong.
	aim = 0.6
	// noticeEvery is how often a trouble that lasts is told of.
	noticeEvery = 30 * time.Second
)

// Feed yields the items in order.
type Feed interface {
	// Next waits for records or for wake, and returns the cursor after them. At the end it returns io.EOF.
	Next(ctx context.Context, wake <-chan time.Time) (client.Batch, client.Cursor, error)
}

// Serve delivers first and then the feed, under a valid Quality. deliver must return only once
// the subscriber has the delivery.
func Serve(ctx context.Context, q client.Quality, commands Commands, feed Feed, first client.StreamDelivery, deliver client.DeliverFunc) error {
	mode, bound := q.ModeInForce(), time.Duration(q.Latency)
	if mode == client.QualityReduce {
		commands.Detect = nil
	}
	s := &sender{
		bound: bound, mode: mode, judge: newJudge(commands, first.Format, bound), link: link{bound: bound},
		drops: newAllowance(q.MinArriving), reductions: newAllowance(q.MinWhole), shrinkage: 1,
		queue: make(chan *item, aheadItems), room: semaphore.NewWeighted(aheadBytes),
		deliver: deliver, next: first, told: map[string]time.Time{}, beat: time.NewTicker(client.Heartbeat / 2),
	}
	defer s.beat.Stop()
	defer s.judge.running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := s.send(); err != nil {
		return err
	}
	s.judge.running.Go(func() {
		defer close(s.queue)
		s.ended = s.read(ctx, feed)
	})
	return s.run(ctx)
}

type sender struct {
	bound             time.Duration
	mode              client.QualityMode
	judge             *judge
	link              link
	drops, reductions allowance
	// shrinkage is the size of the latest reduced item, over that of the whole one.
	shrinkage float64

	queue chan *item
	room  *semaphore.Weighted
	// queued is the bytes in the queue, and ended why it was closed.
	queued atomic.Int64
	ended  error
	// pressed says that the latest item could not go whole, so the next are reduced ahead of their turn.
	pressed atomic.Bool

	deliver client.DeliverFunc
	next    client.StreamDelivery
	told    map[string]time.Time
	beat    *time.Ticker
}

func weight(it *item) int64 { return int64(min(len(it.Data), aheadBytes/2)) }

// read fills the queue, and starts the commands that are sure or likely to be needed.
func (s *sender) read(ctx context.Context, feed Feed) error {
	enqueue := func(it *item) error {
		if err := s.room.Acquire(ctx, weight(it)); err != nil {
			return err
		}
		s.queued.Add(int64(len(it.Data)))
		s.judge.detect(ctx, it, s.mode == client.QualityMixed)
		if s.pressed.Load() {
			s.judge.reduce(ctx, it)
		}
		select {
		case s.queue <- it:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for {
		batch, next, err := feed.Next(ctx, nil)
		if err != nil {
			return err
		}
		d := client.StreamDelivery{Next: next}
		for r := range batch.Records() {
			if err := enqueue(s.judge.admit(r, d.After(r))); err != nil {
				return err
			}
		}
		if err := enqueue(&item{after: next, onlyCursor: true}); err != nil {
			return err
		}
	}
}

func (s *sender) run(ctx context.Context) error {
	for {
		it, err := await(ctx, s, s.queue)
		switch {
		case err != nil:
			return err
		case it == nil:
			return s.finish()
		}
		s.queued.Add(-int64(len(it.Data)))
		s.room.Release(weight(it))
		if !it.onlyCursor {
			if err := s.decide(ctx, it); err != nil {
				return err
			}
		}
		s.next.Next = it.after
		if size := len(s.next.Batch.Packed); size >= deliveryBytes || s.link.carrying(size) > s.bound/10 || s.link.bytes == 0 && size > 0 {
			if err := s.send(); err != nil {
				return err
			}
		}
	}
}

// await receives from a channel. Rather than wait, it sends the items that are ready, and heartbeats.
func await[T any](ctx context.Context, s *sender, from <-chan T) (value T, err error) {
	for err == nil {
		if s.next.Batch.Count > 0 {
			select {
			case value = <-from:
				return value, nil
			default:
				err = s.send()
				continue
			}
		}
		select {
		case value = <-from:
			return value, ctx.Err()
		case <-s.beat.C:
			err = s.send()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return value, err
}

// finish sends what is left, and then what is known of its latency.
func (s *sender) finish() error {
	for range 2 {
		if err := s.send(); err != nil {
			return err
		}
	}
	if errors.Is(s.ended, io.EOF) {
		return nil
	}
	return s.ended
}

func (s *sender) complete(ctx context.Context, role string, it *item, t *task) error {
	if !t.finished() {
		if _, err := await(ctx, s, t.done); err != nil {
			return err
		}
	}
	if t.failure != nil {
		s.tell(role, "the %s failed on record %d, which goes whole like any other that it fails on: %v", role, it.Position, t.failure)
	}
	return nil
}

// decide adds an item to the next delivery, whole or reduced, or drops it.
func (s *sender) decide(ctx context.Context, it *item) error {
	if err := s.complete(ctx, "detector", it, &it.detection); err != nil {
		return err
	}
	spare := it.dull
	if s.judge.Detect == nil {
		spare = s.wouldBeLate(it)
	}
	// With no detector, an item gives way only to a newer one.
	drop := spare && s.mode == client.QualityDrop && (it.dull || s.queued.Load() > 0) && s.drops.allows()
	if s.drops.count(drop); drop {
		s.next.Dropped++
		return nil
	}
	r := it.Record
	s.pressed.Store(spare && s.mode == client.QualityReduce)
	if spare && s.mode != client.QualityDrop && s.reductions.allows() {
		if !it.reduction.begun.Load() {
			s.judge.running.Go(func() { s.judge.reduce(ctx, it) })
		}
		if err := s.complete(ctx, "reducer", it, &it.reduction); err != nil {
			return err
		}
		if it.smaller != nil {
			r.Data, r.File, r.Reduced = it.smaller, nil, true
			s.shrinkage = float64(len(it.smaller)) / float64(len(it.Data))
		}
	}
	s.reductions.count(r.Reduced)
	s.next.Batch.Append(r)
	return nil
}

// wouldBeLate reports whether sending an item whole would make it late, or those behind it even if they are reduced.
func (s *sender) wouldBeLate(it *item) bool {
	bytes := len(s.next.Batch.Packed) + len(it.Data)
	if s.mode == client.QualityReduce {
		bytes += int(s.shrinkage * float64(s.queued.Load()))
	}
	return time.Since(it.Time)+s.link.base+s.link.carrying(bytes) > time.Duration(aim*float64(s.bound))
}

// tell adds a notice to the next delivery, unless one on the subject has been sent of late.
func (s *sender) tell(subject, format string, args ...any) bool {
	if last, ok := s.told[subject]; ok && time.Since(last) < noticeEvery || s.next.Notice != "" {
		return false
	}
	s.told[subject], s.next.Notice = time.Now(), fmt.Sprintf(format, args...)
	return true
}

// send hands over the next delivery. The one after it reports how late its items were.
func (s *sender) send() error {
	d, began := s.next, time.Now()
	if err := s.deliver(d); err != nil {
		return err
	}
	now := time.Now()
	s.beat.Reset(client.Heartbeat / 2)
	s.link.observe(len(d.Batch.Packed), now.Sub(began), now)
	s.next = client.StreamDelivery{Format: d.Format, Next: d.Next}
	for r := range d.Batch.Records() {
		latency := now.Sub(r.Time)
		if s.next.Worst = max(s.next.Worst, latency); latency > s.bound {
			s.next.Late++
		}
	}
	if s.next.Late > 0 && s.tell("bound", "the latency bound of %s is not being kept: record %d took %s; raise the bound, or accept a lower quality",
		s.bound, d.Batch.First, s.next.Worst.Round(time.Millisecond)) {
		return s.send()
	}
	return nil
}
