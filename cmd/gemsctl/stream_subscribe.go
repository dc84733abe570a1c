package main

import (
	"cmp"
	"context"
	"errors"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream/view"
)

// absentBackoff spaces the looks for a stream that does not exist yet.
var absentBackoff = sleep.Backoff{First: 20 * time.Millisecond, Longest: 500 * time.Millisecond}

var errCounted = errors.New("the count is reached")

// subscriber is one run of stream subscribe.
type subscriber struct {
	*app
	req    client.SubscribeRequest
	follow client.FollowOptions
	name   string
	limit  int
	output recordOutput

	bookmark         *client.Bookmark
	begun            bool
	arrived, reduced int
	shortfall        client.Shortfall
}

func (a *app) streamSubscribeCommand() *cobra.Command {
	s := &subscriber{app: a, output: recordOutput{app: a}}
	var quality qualityFlags
	var topic string
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:   "subscribe NAME",
		Short: "Print a stream's records as they arrive",
		Long: `Print the records that the stream takes from now on, or from --from, until it is closed.
If there is no such stream yet, wait for it and begin at its start. Ctrl-C is a clean stop.

Filters, fields, samples and windows are computed next to the data. They name a record's JSON
fields, with dots for nested ones, or else its position, time, name, size or text.

Nothing is ever dropped, unless --latency comes with a detector, a reducer or --min-arriving.
It exits 3 if a latency bound was not kept.`,
		Example: `  gemsctl stream subscribe raw/probe --from start --no-follow
  gemsctl stream subscribe raw/probe --name logger --where 'T > 300' --fields time,T
  gemsctl stream subscribe raw/probe --window 1m --aggregate 'mean(T),max(T)'
  gemsctl stream subscribe raw/camera --out frames --latency 2s --reducer 'convert - -resize 30% -'`,
		Args: takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if s.req.Name, err = client.CleanPath(args[0]); err != nil {
				return err
			}
			if s.req.Quality, err = quality.take(); err != nil {
				return err
			}
			if err := cmp.Or(view.Check(s.req.View), checkNotEmpty(cmd, "name", "out", "kafka")); err != nil {
				return err
			}
			if topic != "" {
				if err := s.forwardToKafka(ctx, topic); err != nil {
					return err
				}
				defer s.output.topic.Close()
			}
			return a.withService(ctx, reading, s.run)
		}),
	}
	parsedFlag(cmd, &s.req.From, "from", "begin at `PLACE`: start, now (the default), a position, or a time such as 2027-01-03 or 10m", a.parseStart)
	parsedFlag(cmd, &s.limit, "count", "stop after `N` records", parsePositive)
	cmd.Flags().BoolVar(&s.req.NoFollow, "no-follow", false, "stop after the records that the stream has now; without --from, begin at its start")
	cmd.Flags().StringVar(&s.name, "name", "", "continue where your subscription of this `NAME` stopped; --from counts only the first time")
	cmd.Flags().BoolVar(&s.output.annotate, "annotate", false, "print each record as a line of JSON, with its position, time, name and marks")
	cmd.Flags().StringVar(&s.output.folder, "out", "", "write each record as a file in `FOLDER`, and print its path")
	cmd.Flags().StringVar(&s.follow.Site, "site", "", "read from the nodes of `SITE`, instead of working out the nearest")
	cmd.Flags().BoolVar(&s.follow.Direct, "direct", false, "read from gemsd alone")
	cmd.Flags().StringVar(&topic, "kafka", "", "publish each record to the `TOPIC` kafka://HOST:PORT/NAME, and continue there when run again")
	cmd.MarkFlagsMutuallyExclusive("site", "direct")
	cmd.MarkFlagsMutuallyExclusive("kafka", "out")
	cmd.MarkFlagsMutuallyExclusive("kafka", "annotate")
	viewFlags(cmd, &s.req.View)
	quality.define(cmd)
	cmd.PreRun = func(*cobra.Command, []string) {
		if s.req.NoFollow && !cmd.Flags().Changed("from") {
			s.req.From.Kind = client.FromStart
		}
	}
	return cmd
}

func (s *subscriber) run(ctx context.Context, svc client.Service) (err error) {
	// A reader that has gone then shows as an error, and the place can still be saved.
	signal.Ignore(syscall.SIGPIPE)
	s.follow.Notice = func(text string) { s.warn("%s", text) }
	if s.name != "" {
		if s.bookmark, err = client.OpenBookmark(ctx, svc, s.name, &s.req); err != nil {
			return err
		}
	}
	s.output.open(svc)
	err = s.read(ctx, svc)
	if errors.Is(err, errCounted) || errors.Is(err, syscall.EPIPE) || ctx.Err() != nil {
		err = nil
	}
	if client.CodeOf(err) == client.CodeNotFound && s.name != "" && s.req.Resume != nil {
		s.warn("To begin anew, run `gemsctl stream subscription rm %s`.", commandLine([]string{string(s.req.Name), s.name}))
	}
	if s.bookmark != nil {
		err = errors.Join(err, s.bookmark.Close())
	}
	s.output.close(err == nil)
	if q := s.req.Quality; q != nil && s.begun {
		s.outcome.degraded = s.shortfall.Late > 0
		s.warn("%s arrived, %s of them reduced and %s later than %s; %s dropped. The longest latency was %s.",
			count(s.arrived, "record"), number(s.reduced), number(s.shortfall.Late), q.Latency, number(s.shortfall.Dropped), s.shortfall.Worst.Round(time.Millisecond))
	}
	if err != nil && ctx.Err() != nil {
		// An interruption would otherwise hide it.
		s.fail(err)
		return nil
	}
	return err
}

// read waits for a stream that does not exist yet, since people start the subscriber first.
func (s *subscriber) read(ctx context.Context, svc client.Service) error {
	for looks := 1; ; looks++ {
		err := client.Follow(ctx, svc, s.req, s.follow, func(d client.StreamDelivery) error { return s.receive(ctx, &d) })
		if client.CodeOf(err) != client.CodeNotFound || s.begun || s.req.NoFollow || s.req.Resume != nil {
			return err
		}
		if looks == 1 {
			if err := s.awaitStream(); err != nil {
				return err
			}
		}
		if err := sleep.For(ctx, absentBackoff.After(looks)); err != nil {
			return err
		}
	}
}

func (s *subscriber) awaitStream() (err error) {
	if s.req.From.Kind == client.FromNow {
		s.req.From.Kind = client.FromStart
	}
	if s.req.From.Kind == client.FromStart {
		err = s.move(client.Cursor{})
	}
	s.warn("Waiting for the stream %s, which does not exist yet; `gemsctl stream ls` lists those that do.", name(s.req.Name))
	return err
}

func (s *subscriber) move(to client.Cursor) error {
	if s.bookmark == nil {
		return nil
	}
	return s.bookmark.Move(to)
}

func (s *subscriber) counted() bool { return s.limit > 0 && s.arrived == s.limit }

func (s *subscriber) receive(ctx context.Context, d *client.StreamDelivery) error {
	s.begun = true
	if d.Notice != "" {
		s.warn("%s", d.Notice)
	}
	if s.counted() {
		d.Dropped = 0
		s.shortfall.Add(d.Shortfall)
		return errCounted
	}
	s.shortfall.Add(d.Shortfall)
	var failure error
	// One r for all, since it is on the heap.
	var r, last client.Record
	before := s.arrived
	for r = range d.Batch.Records() {
		if failure = s.output.write(ctx, d.Format, &r); failure != nil {
			break
		}
		if last, s.arrived = r, s.arrived+1; r.Reduced {
			s.reduced++
		}
		if s.counted() {
			break
		}
	}
	err := s.output.flush(ctx, d.Batch.Count == 0)
	switch {
	case err != nil:
	case failure == nil && !s.counted():
		err = s.move(d.Next)
	case s.arrived > before:
		err = s.move(d.After(last))
	}
	// Under a latency bound, the next delivery says whether this one kept it.
	if s.counted() && s.req.Quality == nil {
		return cmp.Or(err, errCounted)
	}
	return cmp.Or(failure, err)
}
