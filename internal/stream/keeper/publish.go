package keeper

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
)

// ackRefusals bounds the refused records in one Ack, and those that wait for one.
const ackRefusals = 1024

// session is one call of Publish. Its stream's mu guards what changes.
type session struct {
	name      string
	transient bool
	end       context.CancelCauseFunc
	// ack is the next to send, if news is set.
	ack  client.Ack
	news bool
	// unsynced counts its parcels in the queue or with the writer, and refusals those that it has not been told of.
	unsynced, refusals int
	// fed says that its feed has ended, and fault why if not at its end.
	fed   bool
	fault error
}

func (c *session) synced(p *parcel) {
	c.ack.Sequence, c.ack.End, c.ack.Checkpoint = p.sequence, p.end, cmp.Or(p.checkpoint, c.ack.Checkpoint)
	c.ack.Refused = append(c.ack.Refused, p.refused...)
	c.unsynced, c.news = c.unsynced-1, true
}

// Publish is client.StreamService.Publish.
func (k *Keeper) Publish(ctx context.Context, req client.PublishRequest, feed client.Feed) error {
	if err := checkPublisher(req.Publisher); err != nil {
		return err
	}
	s, err := k.ensure(ctx, client.StreamRequest{Name: req.Name, Format: req.Format, Meta: req.Meta})
	if err != nil {
		return err
	}
	ctx, stop := s.within(ctx)
	defer stop()
	c := &session{name: req.Publisher, transient: req.Transient}
	ctx, c.end = context.WithCancelCause(ctx)
	defer c.end(nil)
	defer s.leave(c)
	if err := s.join(ctx, c, req); err != nil {
		return err
	}
	first := c.ack
	if err := feed.Acknowledged(first); err != nil {
		return err
	}
	received := make(chan struct{})
	defer func() { c.end(nil); <-received }()
	go func() {
		defer close(received)
		err := s.receive(ctx, c, first.Sequence, feed)
		s.mu.Lock()
		defer s.mu.Unlock()
		if c.fed, c.fault = true, err; err != nil {
			c.fault = cmp.Or(context.Cause(ctx), err)
		}
		s.announce()
	}()
	return s.acknowledge(ctx, c, first, feed)
}

func (s *Stream) closedError() error {
	return client.Errorf(client.CodeUsage, "stream %q is closed and takes no more records; publish to another", s.name)
}

// join takes a publisher's name, and waits for what an earlier call under it has left with the writer.
func (s *Stream) join(ctx context.Context, c *session, req client.PublishRequest) error {
	if err := s.admit(c, req); err != nil {
		return err
	}
	return s.await(ctx, func() bool {
		held := s.publishers[c.name]
		c.ack = client.Ack{Format: s.format, Sequence: held.Sequence, Checkpoint: string(held.Checkpoint), End: s.end.Position}
		return !slices.ContainsFunc(s.writing, func(p *parcel) bool { return p.session.name == c.name })
	})
}

func (s *Stream) admit(c *session, req client.PublishRequest) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := s.sessions[c.name]
	switch {
	case s.filed.Definition.Closed:
		return s.closedError()
	case earlier != nil:
		earlier.end(client.Errorf(client.CodeReplaced, "another publisher has taken the name %q on stream %q; give each its own", c.name, s.name))
		s.withdraw(earlier)
	case len(s.sessions) >= MaxPublishers:
		return client.Errorf(client.CodeBusy, "stream %q has %d publishers at once, which is the limit; try again later", s.name, MaxPublishers)
	default:
		if len(s.publishers) > maxTransient+2*MaxPublishers {
			s.publishers.forget(s.shelf.Now(), s.sessions)
		}
		if err := s.publishers.admit(req); err != nil {
			return err
		}
	}
	s.sessions[c.name] = c
	return nil
}

// withdraw takes a session's parcels out of the queue. It needs mu.
func (s *Stream) withdraw(c *session) {
	s.queue = slices.DeleteFunc(s.queue, func(p *parcel) bool {
		if p.session == c {
			s.room.Release(int64(p.weight()))
		}
		return p.session == c
	})
}

func (s *Stream) leave(c *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.withdraw(c); s.sessions[c.name] == c {
		delete(s.sessions, c.name)
	}
}

// receive checks the feed's parcels and queues them, from a number of its sequence on.
func (s *Stream) receive(ctx context.Context, c *session, next int64, feed client.Feed) error {
	for {
		offered, err := feed.Next(ctx)
		if err == io.EOF { //nolint:errorlint // only the feed's own end is a clean one
			return nil
		} else if err != nil {
			return err
		}
		p, err := s.inspect(ctx, offered, next)
		if err != nil {
			return err
		} else if p == nil {
			continue
		}
		p.session, next = c, p.sequence
		if err := s.await(ctx, func() bool { return c.refusals < ackRefusals }); err != nil {
			return err
		}
		if err := s.enqueue(ctx, p); err != nil {
			return err
		}
	}
}

func (s *Stream) enqueue(ctx context.Context, p *parcel) error {
	c := p.session
	s.mu.Lock()
	if c.unsynced, c.refusals = c.unsynced+1, c.refusals+len(p.refused); s.waiting != "" {
		s.announce()
	}
	s.mu.Unlock()
	if err := s.room.Acquire(ctx, int64(p.weight())); err != nil {
		return context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queue = append(s.queue, p); s.sessions[c.name] != c {
		s.withdraw(c)
	}
	sleep.Wake(s.writeWake)
	return nil
}

// acknowledge tells a publisher of all that is synced, and of why it has to wait.
func (s *Stream) acknowledge(ctx context.Context, c *session, told client.Ack, feed client.Feed) error {
	for {
		var ack client.Ack
		var news, over bool
		var fault error
		if err := s.await(ctx, func() bool {
			ack = c.ack
			if c.unsynced > 0 {
				ack.Waiting = s.whyWaiting()
			}
			news, over, fault = c.news || ack.Waiting != told.Waiting, c.fed && c.unsynced == 0, c.fault
			if !over && s.filed.Definition.Closed {
				over, fault = true, s.closedError()
			}
			if c.news, c.ack.Refused = false, nil; len(ack.Refused) > 0 {
				c.refusals -= len(ack.Refused)
				s.announce()
			}
			return news || over
		}); err != nil {
			return err
		}
		for ; len(ack.Refused) > ackRefusals; ack.Refused = ack.Refused[ackRefusals:] {
			told.Refused = ack.Refused[:ackRefusals]
			if err := feed.Acknowledged(told); err != nil {
				return err
			}
		}
		if told = ack; news {
			if err := feed.Acknowledged(ack); err != nil {
				return err
			}
		}
		if over {
			return fault
		}
	}
}
