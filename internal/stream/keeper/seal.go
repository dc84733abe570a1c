package keeper

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
)

const (
	// sealMessages bounds the messages of one file, and the work of opening a stream.
	sealMessages = 1 << 17
	// lookEvery is how soon a change of the configuration, or a repair, is noticed.
	lookEvery = time.Second
)

func (s *Stream) keepSealing() {
	for failures := 0; s.ctx.Err() == nil; {
		var wait time.Duration
		if err := s.exclusively(s.ctx, func(ctx context.Context) (err error) {
			wait, err = s.sealDue(ctx)
			return err
		}); err != nil {
			failures++
			_ = sleep.For(s.ctx, backoff.After(failures))
			continue
		}
		failures = 0
		select {
		case <-s.sealWake:
		case <-time.After(wait):
		case <-s.ctx.Done():
		}
	}
}

// ripe reports whether there is a whole file to seal. It needs mu.
func (s *Stream) ripe(usualSize int64) bool {
	sealing, sealed := s.filed.Definition.Sealing, &s.filed.State
	return s.end.Filed-sealed.Sealed.Filed > cmp.Or(sealing.Size, usualSize) || sealing.AtLandmarks && s.landmark > max(sealed.Sealed.Position, s.searched)
}

// sealDue seals what is due, trims what is safe, and says how long nothing more will be due.
func (s *Stream) sealDue(ctx context.Context) (wait time.Duration, _ error) {
	settings, now := s.keeper.settings(), s.shelf.Now()
	s.mu.Lock()
	_, after := s.filed.Definition.sealing(settings)
	messages, records := s.last.number-s.filed.State.Message, s.end != s.filed.State.Sealed
	if wait = lookEvery; records {
		wait = min(wait, after-now.Sub(s.oldest))
	}
	// A log with only checkpoints is sealed when it grows large, and not on the clock.
	all := wait <= 0 || messages >= sealMessages || messages > 0 && (s.full || !records && len(s.posts) > 1)
	due := all || s.ripe(settings.SealSize)
	s.mu.Unlock()
	s.dropStale(now)
	var err error
	if due {
		wait, err = 0, s.seal(ctx, all)
	}
	return wait, cmp.Or(err, s.trim(ctx))
}

// sealAll seals what has been acknowledged so far. It needs filing.
func (s *Stream) sealAll(ctx context.Context) error {
	s.mu.Lock()
	last, end := s.last.number, s.end.Position
	s.mu.Unlock()
	for s.filed.State.Message < last || s.filed.State.Sealed.Position < end {
		if err := s.seal(ctx, true); err != nil {
			return fmt.Errorf("sealing stream %q: %w", s.name, err)
		}
	}
	if err := s.trim(ctx); err != nil {
		return err
	}
	s.keeper.note(atRest(s.Describe()))
	return nil
}

// seal makes one commit of the whole files that it can cut, or with all of everything. It needs filing.
func (s *Stream) seal(ctx context.Context, all bool) (err error) {
	defer func() {
		if ctx.Err() == nil {
			s.setTrouble(&s.unsealable, "it cannot be sealed: ", err)
		}
	}()
	if err := s.keeper.sealing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer s.keeper.sealing.Release(1)
	d, old := s.filed.Definition, s.filed.State
	c := &cutter{def: &d, at: old.Sealed, last: old.Last, open: index{First: old.Sealed.Position}}
	c.size, _ = d.sealing(s.keeper.settings())
	defer c.release()
	if err := s.feed(ctx, c, all); err != nil || len(c.done) == 0 {
		return err
	}
	held := publishersOf(old.Publishers)
	next, err := c.state(held)
	if err != nil {
		return err
	}
	s.mu.Lock()
	held.forget(s.shelf.Now(), s.sessions)
	s.mu.Unlock()
	next.Publishers = held.list()
	rest, err := next.rest()
	if err != nil {
		return err
	}
	data, indexes, err := c.files(&next)
	if err != nil {
		return err
	}
	sum, err := s.shelf.write(ctx, &d, data, indexes, client.Event{})
	if err != nil {
		return cmp.Or(s.checkFiles(ctx), err)
	}
	s.mu.Lock()
	s.unsafe = append(s.unsafe, stretch{from: old.Sealed, since: s.oldest, to: next.Sealed.Position, message: next.Message})
	s.filed.State, s.filed.IndexSum, s.rest = next, sum, rest
	s.oldest = s.timeAfter(c)
	s.posts = slices.Delete(s.posts, 0, max(s.postAt(func(p signpost) bool { return p.number > next.Message+1 }), 0))
	s.mu.Unlock()
	return s.save(ctx)
}

// feed gives a cutter the messages that are not sealed.
func (s *Stream) feed(ctx context.Context, c *cutter, all bool) error {
	s.mu.Lock()
	last := s.last.number
	c.end = s.end
	s.mu.Unlock()
	c.add(s.rest)
	for next := s.rest.number + 1; next <= last && !c.enough() && (all || !c.spent()); {
		messages, err := s.messages(ctx, next)
		if err != nil {
			return err
		}
		for _, m := range messages {
			if next <= last {
				c.add(m)
				next++
			}
		}
	}
	if c.enough() {
		return nil
	} else if all {
		c.flush()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(c.done) == 0 {
		s.searched = c.end.Position
	}
	return nil
}

// timeAfter is about the time of the first record that a cutter left, and never later. It needs mu.
func (s *Stream) timeAfter(c *cutter) time.Time {
	if len(c.open.Times) > 0 {
		return c.open.Time
	}
	if m := s.tailFrom(c.cutAt.Position); len(m) > 0 {
		return m[0].Time
	}
	return c.cutIn.Time
}

// checkFiles has the stream reopened if a write that failed has changed its files after all.
func (s *Stream) checkFiles(ctx context.Context) error {
	if f, _, err := s.shelf.load(ctx, s.name); err == nil && f.IndexSum != s.filed.IndexSum {
		s.fail(errReopened)
		return errReopened
	}
	return nil
}

// trim drops from the log what is in files that meet their rule. It needs filing.
func (s *Stream) trim(ctx context.Context) error {
	safe, reason := 0, ""
	for ; safe < len(s.unsafe); safe++ {
		var err error
		if reason, err = s.shelf.shortfall(ctx, &s.filed.Definition, s.unsafe[safe].from.Position, s.unsafe[safe].to); err != nil {
			return err
		} else if reason != "" {
			break
		}
	}
	var err error
	if safe > 0 {
		if err = s.log.Trim(ctx, s.unsafe[safe-1].message); err != nil {
			safe, reason = 0, ""
		}
	}
	s.mu.Lock()
	s.unsafe = slices.Delete(s.unsafe, 0, safe)
	s.mu.Unlock()
	if reason != "" {
		s.setTrouble(&s.belowRule, "its sealed files are below their rule, so the live log keeps their records: ", client.Errorf(client.CodeFailed, "%s", reason))
	} else if ctx.Err() == nil {
		s.setTrouble(&s.belowRule, "its live log cannot be trimmed: ", err)
	}
	return err
}

// setTrouble sets or clears one of the stream's troubles, and logs it when it is new.
func (s *Stream) setTrouble(trouble *string, what string, cause error) {
	text := ""
	if cause != nil {
		text = what + cause.Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if *trouble == text {
		return
	} else if text != "" {
		s.shelf.Log.Warn().Str("stream", string(s.name)).Msg(text)
	}
	*trouble = text
	s.announce()
}
