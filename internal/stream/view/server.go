// Package view serves subscriptions from a stream.Source, on gemsd and on nodes alike. It
// filters, samples and aggregates next to the data, once for all who ask for the same.
package view

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/quality"
)

// beatEvery leaves half of client.Heartbeat for a busy host.
const beatEvery = client.Heartbeat / 2

// Options are what a host lends to its subscriptions. The zero value serves all that runs no command.
type Options struct {
	// Prepare makes a detector or a reducer ready to run, confined, until release is called.
	Prepare func(ctx context.Context, command Command) (run quality.Command, release func(), err error)
}

// Command is a detector or a reducer for items of a format.
type Command struct {
	Args   []string
	Tools  client.Path
	Format client.StreamFormat
}

// Server serves one host's subscriptions. It needs no closing.
type Server struct {
	opts Options
	// commands shares the runs of one command on one item.
	commands singleflight.Group

	mu sync.Mutex
	// runs has the computations of each reader.key, oldest first.
	runs map[string][]*run
	// kept is the bytes that all runs hold.
	kept int
}

// New returns a Server.
func New(opts Options) *Server { return &Server{opts: opts, runs: map[string][]*run{}} }

// Serve is client.StreamService.Subscribe for one source. With a Quality, deliver must
// return only once the subscriber has the delivery.
func (s *Server) Serve(ctx context.Context, src stream.Source, req client.SubscribeRequest, deliver client.DeliverFunc) error {
	r, err := s.open(ctx, src, req)
	if err != nil {
		return err
	}
	defer r.close()
	first := client.StreamDelivery{Format: FormatOf(req.View, r.format), Next: r.at}
	if req.Quality != nil {
		return s.serveWithin(ctx, r, *req.Quality, first, deliver)
	}
	settler, _ := src.(stream.Settler)
	beat := time.NewTicker(beatEvery)
	defer beat.Stop()
	for d := first; ; {
		if err := deliver(d); err != nil {
			return err
		}
		d = client.StreamDelivery{Format: first.Format}
		if d.Batch, d.Next, err = r.nextDue(ctx, beat); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if settler != nil && d.Batch.Count == 0 {
			if position, at := settler.Settled(); position <= d.Next.Position {
				d.Settled = at
			}
		}
	}
}

// nextDue is Next, but passes over what a view has left nothing of until a heartbeat is due.
func (r *reader) nextDue(ctx context.Context, beat *time.Ticker) (client.Batch, client.Cursor, error) {
	for from := r.at; ; {
		before := r.at
		batch, next, err := r.Next(ctx, beat.C)
		switch {
		case err != nil && ctx.Err() == nil && !sameCursor(from, next):
			return batch, next, nil // the next call meets the end again
		case err != nil, batch.Count > 0, sameCursor(before, next):
			return batch, next, err
		}
		select {
		case <-beat.C:
			return batch, next, nil
		default:
		}
	}
}

func (s *Server) open(ctx context.Context, src stream.Source, req client.SubscribeRequest) (r *reader, err error) {
	if err := Check(req.View); err != nil {
		return nil, err
	}
	about := src.Describe()
	r = &reader{server: s, src: src, format: about.Format, view: req.View, until: math.MaxInt64, at: client.Cursor{Stream: about.ID}}
	switch {
	case req.Resume != nil:
		r.at = *req.Resume
	case req.From.Kind != client.FromNow && req.From.Kind != client.FromStart && req.From.Kind != client.FromPosition && req.From.Kind != client.FromTime:
		return nil, client.Errorf(client.CodeUsage, "a subscription cannot begin at %.40q; choose the start, a position, a time or now", req.From.Kind)
	default:
		if r.at.Position, err = src.Locate(ctx, req.From); err != nil {
			return nil, err
		}
	}
	switch {
	case r.at.Stream != about.ID:
		return nil, client.Errorf(client.CodeNotFound, "the stream %q has lost the records before this place, or was removed and made anew; `gemsctl stream ls` says what is left, so begin again from there", about.Name)
	case r.at.Position < 0 || r.at.Position == math.MaxInt64:
		return nil, client.Errorf(client.CodeUsage, "there is no position %d; they count from 0", r.at.Position)
	case req.NoFollow && req.Until != nil:
		r.until = *req.Until
	case req.NoFollow:
		r.until = about.Records
	}
	if req.View.Every == 0 {
		r.at.Sampled = time.Time{}
	}
	v := req.View
	r.key = fmt.Sprintf("%q %d %q %q %d %d %q %q", about.ID, r.until, v.Where, v.Fields, v.Every, v.Window, v.Aggregates, v.Having)
	return r, nil
}

func (s *Server) serveWithin(ctx context.Context, r *reader, q client.Quality, first client.StreamDelivery, deliver client.DeliverFunc) error {
	if err := q.Validate(); err != nil {
		return err
	}
	var commands quality.Commands
	for into, command := range map[*quality.Command][]string{&commands.Detect: q.Detector, &commands.Reduce: q.Reducer} {
		if len(command) == 0 {
			continue
		}
		if s.opts.Prepare == nil {
			return client.Errorf(client.CodeUsage, "this host runs no detector or reducer; subscribe at gemsd")
		}
		run, release, err := s.opts.Prepare(ctx, Command{command, q.Tools, first.Format})
		if err != nil {
			return err
		}
		defer release()
		*into = s.shared(fmt.Sprintf("%q %q %q", first.Next.Stream, command, q.Tools), run)
	}
	return quality.Serve(ctx, q, commands, r, first, deliver)
}

// shared lets subscribers that run one command on one item at the same time do so once.
func (s *Server) shared(key string, run quality.Command) quality.Command {
	return func(ctx context.Context, item client.Record) ([]byte, error) {
		own := false
		output, err, _ := s.commands.Do(fmt.Sprintf("%s %d %x", key, item.Position, sha256.Sum256(item.Data)), func() (any, error) {
			own = true
			return run(ctx, item)
		})
		if err != nil && !own {
			// The subscriber that ran it may have left meanwhile.
			return run(ctx, item)
		}
		return output.([]byte), err
	}
}
