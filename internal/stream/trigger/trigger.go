// Package trigger acts on the records of a stream that meet a condition, by a run or a
// notification. A trigger is a subscriber like any other, with the rights of its owner.
package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
)

const (
	// lookEvery is how soon a new stream is noticed, and retryAfter how long a trigger in trouble rests.
	lookEvery, retryAfter = time.Second, 10 * time.Second
	// saveEvery bounds the records without a match that are read again after a crash.
	saveEvery = 5 * time.Second
	// shown is how much of a record a notification has, in characters.
	shown = 500
)

// Archive is the part of a guarded client.Service that a trigger calls.
type Archive interface {
	Streams(ctx context.Context, req client.StreamsRequest) ([]client.Stream, error)
	Subscribe(ctx context.Context, req client.SubscribeRequest, deliver client.DeliverFunc) error
	Make(ctx context.Context, req client.RunRequest, progress client.ProgressFunc) ([]client.RunResult, error)
}

// Host is what gemsd lends to one trigger.
type Host struct {
	Archive Archive
	// AsOwner returns a context with the rights that the trigger's owner has now.
	AsOwner func(context.Context) (context.Context, error)
	Notify  func(ctx context.Context, text string) error
	Save    func(context.Context, client.TriggerProgress) error
}

// Run carries a trigger on from its progress until ctx ends.
//
// Progress is saved after each act. So a crash in between repeats the one act that was under way: a run,
// which is then reused if it had finished, or a notification.
func Run(ctx context.Context, t client.Trigger, host Host) {
	w := &worker{Trigger: t, Host: host, saved: t.TriggerProgress}
	for {
		rest, err := lookEvery, w.follow(ctx)
		if err == nil {
			w.Trouble = ""
		} else if ctx.Err() == nil {
			rest, w.Trouble = retryAfter, err.Error()
		}
		_ = w.save(ctx) // What could not be saved is still known, and the next save has it.
		if sleep.For(ctx, rest) != nil {
			return
		}
	}
}

type worker struct {
	client.Trigger
	Host
	template *template
	saved    client.TriggerProgress
	savedAt  time.Time
}

func (w *worker) save(ctx context.Context) error {
	if w.TriggerProgress == w.saved {
		return nil
	}
	err := w.Save(context.WithoutCancel(ctx), w.TriggerProgress)
	if err == nil {
		w.saved, w.savedAt = w.TriggerProgress, time.Now()
	}
	return err
}

// look returns the owner's context, and the stream, whose ID is empty if there is none. It fails if the owner may not read it.
func (w *worker) look(ctx context.Context) (_ context.Context, found client.Stream, err error) {
	if ctx, err = w.AsOwner(ctx); err != nil {
		return nil, found, err
	}
	streams, err := w.Archive.Streams(ctx, client.StreamsRequest{Path: w.Stream})
	if i := slices.IndexFunc(streams, func(s client.Stream) bool { return s.Name == w.Stream }); i >= 0 {
		found = streams[i]
	}
	return ctx, found, err
}

func (w *worker) follow(ctx context.Context) error {
	owner, found, err := w.look(ctx)
	if err != nil {
		return err
	}
	if found.ID == "" {
		return w.tell(ctx)
	}
	if w.Run != nil {
		if w.template, err = newTemplate(w.TriggerRule); err != nil {
			return err
		}
	}
	w.Cursor = placeIn(found, w.Cursor)
	from, begun := w.Cursor, false
	return w.Archive.Subscribe(owner, client.SubscribeRequest{Name: w.Stream, Resume: &from, View: w.View}, func(d client.StreamDelivery) error {
		if d.Batch.Count > 0 {
			if err := w.act(ctx, &d); err != nil {
				return err
			}
		}
		w.Cursor = d.Next
		if err := w.tell(ctx); err != nil {
			return err
		}
		// The first delivery has no records, so it proves nothing.
		if begun {
			w.Trouble = ""
		}
		begun = true
		if time.Since(w.savedAt) > saveEvery || w.Trouble != w.saved.Trouble {
			return w.save(ctx)
		}
		return nil
	})
}

// placeIn is the first record that a cursor has not passed, in a stream that may have been made anew or have lost its tail.
func placeIn(s client.Stream, c client.Cursor) client.Cursor {
	if s.Continues(c) {
		c.Stream = s.ID
		return c
	}
	if i := slices.IndexFunc(s.Earlier, func(e client.Cursor) bool { return e.Stream == c.Stream }); i >= 0 {
		return client.Cursor{Stream: s.ID, Position: s.Earlier[i].Position}
	}
	return client.Cursor{Stream: s.ID}
}

// ask is look for a stream that is being read.
func (w *worker) ask(ctx context.Context) (context.Context, error) {
	owner, found, err := w.look(ctx)
	if err == nil && found.ID == "" {
		err = fmt.Errorf("the stream has been removed, or %s may no longer read it", w.Owner)
	}
	return owner, err
}

func (w *worker) act(ctx context.Context, d *client.StreamDelivery) error {
	for r := range d.Batch.Records() {
		if w.Run != nil {
			if err := w.make(ctx, d.Format, r); err != nil {
				return err
			}
			w.Cursor, w.Matches, w.Acted, w.Trouble = d.After(r), w.Matches+1, time.Now(), ""
			if err := w.save(ctx); err != nil {
				return err
			}
			continue
		}
		if w.Untold == 0 {
			if _, err := w.ask(ctx); err != nil {
				return err
			}
			w.FirstUntold = describe(d.Format, r)
		}
		w.Matches, w.Untold = w.Matches+1, w.Untold+1
	}
	return nil
}

// make fails only for what trying again may cure. A fault of the record or the command is counted.
func (w *worker) make(ctx context.Context, format client.StreamFormat, r client.Record) error {
	owner, err := w.ask(ctx)
	if err != nil {
		return err
	}
	step, failure := w.template.step(w.Stream, format, r)
	if failure == nil {
		results, err := w.Archive.Make(owner, client.RunRequest{Steps: []client.Step{step}}, client.NoProgress)
		switch code := client.CodeOf(err); {
		case ctx.Err() != nil:
			return ctx.Err()
		case code == client.CodeUsage || code == client.CodeNotFound:
			failure = err
		case err != nil:
			return err
		case results[0].Unavailable:
			return errors.New(results[0].Error)
		case results[0].Error != "":
			failure = errors.New(results[0].Error)
		}
	}
	if failure != nil {
		w.Failures, w.LastFailure = w.Failures+1, fmt.Sprintf("record %d: %v", r.Position, failure)
	}
	return nil
}

func describe(format client.StreamFormat, r client.Record) string {
	if format == client.FormatBytes || len(r.Data) == 0 {
		return fmt.Sprintf("record %d %.*s", r.Position, shown, r.Name)
	}
	return fmt.Sprintf("record %d: %.*s", r.Position, shown, r.Data)
}

// tell sends the notification that is due, if any.
func (w *worker) tell(ctx context.Context) error {
	if w.Untold == 0 || time.Since(w.Acted).Abs() < cmp.Or(time.Duration(w.Quiet), DefaultQuiet) {
		return nil
	}
	text := fmt.Sprintf("%s: %s, %s", cmp.Or(w.Message, "trigger "+w.Name), w.Stream, w.FirstUntold)
	if w.Untold > 1 {
		text += fmt.Sprintf(" (and %d more)", w.Untold-1)
	}
	if _, _, err := w.look(ctx); err != nil {
		return err
	}
	if err := w.Notify(ctx, text); err != nil {
		return err
	}
	w.Untold, w.FirstUntold, w.Acted, w.Trouble = 0, "", time.Now(), ""
	return w.save(ctx)
}
