package pipeline

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// mostInBatch is the size at which a batch takes no more.
const mostInBatch = 4 << 20

// unit is what one process of a stateless stage is given. Without input, it only passes on its mark.
type unit struct {
	in, out *stage.Pile
	first   entry
	// before and after are places in the input.
	before, after     *mark
	landmark, reduced bool
	done              chan error
}

// stateless is the flow of a group whose copies take turns on units. Their output keeps its order.
func (r *run) stateless(g *group, up flow) flow {
	return func(ctx context.Context, from mark, emit emitFunc) error {
		var workers sync.WaitGroup
		defer workers.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		if from.Up == nil {
			from.Up = &mark{}
		}
		units, slots := make(chan *unit, 2*g.Copies), make(chan struct{}, g.Copies)
		c := &unitCutter{group: g, scratch: r.scratch, at: from.Up, start: func(u *unit) error {
			if u.done = make(chan error, 1); u.in == nil {
				u.done <- nil
			} else if err := sleep.Send(ctx, slots, struct{}{}); err != nil {
				return err
			} else {
				workers.Go(func() {
					u.done <- r.work(ctx, g, u)
					<-slots
				})
			}
			return sleep.Send(ctx, units, u)
		}}
		var upErr error
		workers.Go(func() {
			defer close(units)
			// A quality has to see the backlog, so then a batch is what it delivers at once.
			if g.Each == client.EachBatch && r.Spec.Quality == nil {
				upErr = gathered(ctx, up, *from.Up, c.take)
			} else {
				upErr = up(ctx, *from.Up, c.take)
			}
			if upErr == nil {
				upErr = c.cut()
			}
		})
		o := &orderer{group: g, had: from.Done, emit: emit}
		for u := range units {
			if err := <-u.done; err != nil {
				return err
			}
			if err := o.pass(ctx, u); err != nil {
				return err
			}
		}
		return upErr
	}
}

// unitCutter makes units of a flow.
type unitCutter struct {
	*group
	scratch stage.Scratch
	start   func(*unit) error
	open    *unit
	at      *mark
}

func (c *unitCutter) take(entries []entry) error {
	for len(entries) > 0 {
		n := 1
		for c.Each != client.EachItem && n < len(entries) && !entries[n-1].Landmark {
			n++
		}
		some, last := entries[:n], entries[n-1]
		if entries = entries[n:]; c.open == nil {
			c.open = &unit{before: c.at}
		}
		u := c.open
		if err := c.add(u, some); err != nil {
			return err
		}
		u.after, u.landmark = new(last.after), last.Landmark
		if c.at = u.after; u.in == nil || last.Landmark || c.Each == client.EachItem || c.Each == client.EachBatch && (len(entries) == 0 || u.in.Bytes > mostInBatch) {
			if err := c.cut(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *unitCutter) add(u *unit, entries []entry) error {
	items := itemsOf(entries)
	if len(items) == 0 {
		return nil
	}
	for i := 0; u.in == nil; i++ {
		if u.first = entries[i]; u.first.tick {
			continue
		}
		// A result takes its name from here, and the lines of a file all have the same.
		if u.in = stage.NewPile(c.scratch); items[0].Name == "" || c.Each != client.EachSpan && c.chain[0].In != client.FormatBytes {
			items[0].Name = path.Join(items[0].Name, fmt.Sprintf("%012d", u.first.position))
		}
	}
	u.reduced = u.reduced || slices.ContainsFunc(entries, func(e entry) bool { return e.reduced })
	return u.in.Add(items)
}

func (c *unitCutter) cut() error {
	u := c.open
	if c.open = nil; u == nil {
		return nil
	}
	return c.start(u)
}

// work makes a unit's output. Nothing of a failed attempt is kept.
func (r *run) work(ctx context.Context, g *group, u *unit) error {
	for failures, breaks := 0, 0; ; {
		out := stage.NewPile(r.scratch)
		host, err := r.attempt(ctx, g, u.in.Feed, func(_ string, items []stage.Item) error { return out.Add(items) }, r.log.write)
		failure, failed := errors.AsType[*stage.Failure](err)
		switch where := fmt.Sprintf("position %d of %q", u.first.position, u.first.from); {
		case err == nil:
			u.out = out
			r.placer.working(g, host)
			return nil
		case errors.Is(err, errHost):
			breaks++
		case !failed:
			return err
		case failures < g.Retries:
			failures++
			r.log.note(failure.Stage, fmt.Sprintf("trying %s again: %s", where, failure.Reason))
		case g.SetAside:
			r.log.note(failure.Stage, fmt.Sprintf("set aside %s: %s", where, failure.Reason))
			return r.setAside(ctx, u.after, client.SetAsideItem{Stage: failure.Stage, From: u.first.from, Position: u.first.position, Items: u.in.Count, Reason: failure.Reason})
		default:
			return fmt.Errorf("stage %s failed on %s: %s", failure.Stage, where, failure.Reason)
		}
		if err := sleep.For(ctx, backoff.After(failures+breaks-1)); err != nil {
			return err
		}
	}
}

// orderer emits the units' output, but for what had been emitted before the flow was resumed.
type orderer struct {
	*group
	had, skipped tally
	emit         emitFunc
}

func (o *orderer) pass(ctx context.Context, u *unit) error {
	var made tally
	if u.out != nil {
		if err := u.out.Feed(ctx, func(items []stage.Item) error { return o.passSome(u, &made, items) }); err != nil {
			return err
		}
	}
	// Batches are cut anew, so what was emitted may come from several.
	if o.skipped.Count < o.had.Count && u.in != nil && o.Each != client.EachBatch {
		if o.skipped = o.had; !o.Varies {
			return errDiverged(o.Name)
		}
	}
	if made.Count > 0 || o.skipped.Count < o.had.Count {
		return nil
	}
	return o.emit([]entry{{Item: stage.Item{Landmark: u.landmark}, tick: true, after: mark{Up: u.after}}})
}

func (o *orderer) passSome(u *unit, made *tally, items []stage.Item) error {
	entries := make([]entry, 0, len(items))
	for _, item := range items {
		e := entry{Item: item, after: mark{Up: u.after}, reduced: u.reduced, from: u.first.from, position: u.first.position}
		if e.Landmark = u.landmark; made.Count+1 == u.out.Count {
			made.Count++
		} else if err := made.add(item); err != nil {
			return err
		} else {
			e.Landmark, e.after = false, mark{Up: u.before, Done: *made}
		}
		if o.skipped.Count >= o.had.Count {
			entries = append(entries, e)
		} else if err := o.skipped.add(item); err != nil {
			return err
		} else if o.skipped.Count == o.had.Count && o.skipped != o.had && !o.Varies {
			return errDiverged(o.Name)
		}
	}
	return o.emit(entries)
}
