// Package view serves subscriptions from a stream.Source, on gemsd and on nodes alike.
package view

import (
	"context"
	"errors"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream"
)

// Options are what a host lends to its subscriptions. The zero value serves all that runs no command.
type Options struct{}

// Server serves one host's subscriptions. It needs no closing.
type Server struct{ opts Options }

// New returns a Server.
func New(opts Options) *Server { return &Server{opts: opts} }

var errEnough = errors.New("the subscription has what it asked for")

// Serve is client.StreamService.Subscribe for one source.
func (s *Server) Serve(ctx context.Context, src stream.Source, req client.SubscribeRequest, deliver client.DeliverFunc) (err error) {
	about := src.Describe()
	at := client.Cursor{Stream: about.ID}
	if req.Resume != nil {
		at = *req.Resume
	} else if at.Position, err = src.Locate(ctx, req.From); err != nil {
		return err
	}
	if at.Stream != about.ID {
		return client.Errorf(client.CodeNotFound, "the stream %s has been removed and made anew; subscribe again from its start", about.Name)
	}
	if err := deliver(client.StreamDelivery{Format: about.Format, Next: at}); err != nil || req.NoFollow && at.Position >= about.Records {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	batches, ended := make(chan client.Batch), make(chan error, 1)
	go func(from int64) {
		ended <- src.Read(ctx, from, func(b client.Batch) error {
			var loaded client.Batch
			for r := range b.Records() {
				if r.File != nil && r.File.Size <= client.MaxLoaded {
					var err error
					if r.Data, err = src.Load(ctx, *r.File); err != nil {
						return err
					}
				}
				loaded.Append(r)
			}
			select {
			case batches <- loaded:
			case <-ctx.Done():
				return ctx.Err()
			}
			if req.NoFollow && b.End() >= about.Records {
				return errEnough
			}
			return nil
		})
	}(at.Position)
	beat := time.NewTicker(client.Heartbeat / 2)
	defer beat.Stop()
	for {
		d := client.StreamDelivery{Format: about.Format}
		select {
		case d.Batch = <-batches:
			at.Position = d.Batch.End()
		case <-beat.C:
		case err := <-ended:
			if errors.Is(err, errEnough) {
				return nil
			}
			return err
		}
		d.Next = at
		if err := deliver(d); err != nil {
			return err
		}
	}
}
