package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gems-archive/gems/internal/sleep"
)

// failuresInARow is how often gemsd itself may fail a call, as it does when it stops, with nothing gained between.
const failuresInARow = 5

var publisherBackoff = sleep.Backoff{First: 20 * time.Millisecond, Longest: time.Second}

// run keeps a Publish call going until the publisher is closed or fails.
func (p *Publisher) run(ctx context.Context) {
	defer close(p.done)
	defer p.stop()
	retry, failures := p.newRetry(), 0
	var err error
	for err == nil {
		feed, before := &publisherFeed{p: p}, p.Acknowledged().Sequence
		err = p.svc.Publish(ctx, p.req, feed)

		p.mu.Lock()
		feed.ended = true
		err = cmp.Or(feed.failure, err, errors.New("gemsd ended the call early"))
		if p.closing && p.drained() {
			err = errPublisherClosed
		}
		over := !p.begun || errors.Is(err, errPublisherClosed)
		if p.acked.Sequence > before || feed.began && time.Since(feed.since) > publisherBackoff.Longest {
			retry, failures = p.newRetry(), 0
		}
		p.changed.Broadcast()
		p.mu.Unlock()

		if errors.As(err, new(*Error)) && CodeOf(err) != CodeBusy {
			failures++
		}
		if feed.began {
			retry.since = time.Now()
		}
		if !over && failures < failuresInARow {
			err = retry.after(ctx, err)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = err
	p.changed.Broadcast()
}

// publisherRetry paces the attempts during one outage.
type publisherRetry struct {
	p     *Publisher
	since time.Time
	tries int
}

func (p *Publisher) newRetry() *publisherRetry {
	return &publisherRetry{p: p, since: time.Now()}
}

// after returns nil when it is time to try again, or the reason not to.
func (r *publisherRetry) after(ctx context.Context, err error) error {
	switch code, limit := CodeOf(err), r.p.opts.GiveUp; {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case code != CodeFailed && code != CodeBusy, errors.Is(err, errRemoteClosed):
		return err
	case limit > 0 && time.Since(r.since) >= limit:
		return fmt.Errorf("gave up after %v: %w", limit, err)
	}
	reason := err.Error()
	if errors.Is(err, ErrNoDaemon) || r.tries == 0 && !errors.As(err, new(*Error)) {
		reason = "the connection to gemsd is lost"
	}
	r.p.setWaiting(reason)
	if r.tries++; sleep.For(ctx, publisherBackoff.After(r.tries)) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (p *Publisher) setWaiting(reason string) {
	p.mu.Lock()
	news := reason != p.waiting
	p.waiting = reason
	p.mu.Unlock()
	if news && p.opts.Waiting != nil {
		p.opts.Waiting(reason)
	}
}

// publisherFeed is the Feed of one Publish call. Its fields need the publisher's lock.
type publisherFeed struct {
	p            *Publisher
	began, ended bool
	since        time.Time
	failure      error
}

// Next implements Feed.
func (f *publisherFeed) Next(ctx context.Context) (Parcel, error) {
	p := f.p
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.await(ctx, func() bool {
		return f.ended || p.sent < len(p.queue) || p.mayCut() || p.closing && p.open.empty()
	})
	switch {
	case err != nil:
		return Parcel{}, err
	case f.ended:
		return Parcel{}, errPublisherClosed
	case p.sent == len(p.queue) && p.open.empty():
		return Parcel{}, io.EOF
	case p.sent == len(p.queue):
		p.cut()
	}
	parcel := p.queue[p.sent]
	parcel.Sequence -= p.forgotten
	p.sent++
	return parcel, nil
}

// Acknowledged implements Feed.
func (f *publisherFeed) Acknowledged(ack Ack) error {
	p := f.p
	p.mu.Lock()
	first := !p.begun
	err := f.admit(&ack)
	p.mu.Unlock()
	if err != nil {
		return err
	}
	p.setWaiting(ack.Waiting)
	// The caller hears before Flush returns.
	if !first && p.opts.Acknowledged != nil {
		p.opts.Acknowledged(ack)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release(ack)
	return nil
}

// admit checks an Ack, and puts its numbers in the publisher's terms.
func (f *publisherFeed) admit(ack *Ack) error {
	p := f.p
	switch {
	case f.ended:
		return errPublisherClosed
	case !p.begun:
		p.resumed, p.acked, p.checkpoint, p.open.Sequence = *ack, *ack, ack.Checkpoint, ack.Sequence
	case !f.began && p.req.Transient && ack.Sequence == 0 && p.sent == 0 && ack.End >= p.acked.End:
		p.forgotten = p.acked.Sequence
	}
	ack.Sequence += p.forgotten
	ack.Refused = slices.Clone(ack.Refused)
	for i := range ack.Refused {
		ack.Refused[i].Sequence += p.forgotten
	}
	if !f.began {
		f.failure = p.checkResumption(*ack)
		f.began, f.since, p.sent = true, time.Now(), 0
	}
	return f.failure
}

// checkResumption refuses to go on unless the stream holds exactly a part of what was sent.
func (p *Publisher) checkResumption(ack Ack) error {
	end, checkpoint := p.acked.Sequence, p.acked.Checkpoint
	if ack.Sequence < end {
		return Errorf(CodeNotFound, "stream %q no longer has %d records that it acknowledged, so it was removed or its live log was lost; see `gemsctl stream ls`, and publish again",
			p.req.Name, end-ack.Sequence)
	}
	for i := 0; ack.Sequence != end || ack.Checkpoint != checkpoint && !p.req.Transient; i++ {
		if i == len(p.queue) {
			return Errorf(CodeReplaced, "another publisher has gone on with stream %q under the same name; run only one", p.req.Name)
		}
		end, checkpoint = p.queue[i].end(), cmp.Or(p.queue[i].Checkpoint, checkpoint)
	}
	return nil
}

// release drops the parcels that an Ack covers.
func (p *Publisher) release(ack Ack) {
	covered := 0
	for _, parcel := range p.queue {
		if end := parcel.end(); end > ack.Sequence || end == ack.Sequence && parcel.Batch.Count == 0 && parcel.Checkpoint != ack.Checkpoint {
			break
		}
		p.held -= len(parcel.Batch.Packed)
		covered++
	}
	p.queue, p.sent = slices.Delete(p.queue, 0, covered), max(p.sent-covered, 0)
	p.refused += int64(len(ack.Refused))
	p.acked, p.begun = ack, true
	p.changed.Broadcast()
}
