package client

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/gems-archive/gems/internal/wire"
)

// Streams implements Service.
func (r *Remote) Streams(ctx context.Context, req StreamsRequest) ([]Stream, error) {
	return callRemote[[]Stream](ctx, r, "Streams", req, nil)
}

// ChangeStream implements Service.
func (r *Remote) ChangeStream(ctx context.Context, req StreamRequest) (Stream, error) {
	return callRemote[Stream](ctx, r, "ChangeStream", req, nil)
}

// Publish implements Service. It sends parcels without waiting for their acknowledgements.
func (r *Remote) Publish(ctx context.Context, req PublishRequest, feed Feed) error {
	c, err := r.begin(ctx, "Publish", wire.Protocol(req, Parcel{}, Ack{}), &req, cancelResultWait)
	if err != nil {
		return err
	}
	var senders sync.WaitGroup
	defer senders.Wait()
	defer c.end()
	senders.Go(c.flushRegularly)
	startSending := sync.OnceFunc(func() { senders.Go(func() { c.sendParcels(feed) }) })
	_, err = awaitResult[wire.None](c, wire.KindAck, func() error {
		var ack Ack
		if err := c.in.Decode(&ack, wire.MaxRecord); err != nil {
			return err
		}
		if err := feed.Acknowledged(ack); err != nil {
			c.cancel(err)
			return err
		}
		startSending()
		return nil
	})
	return err
}

// sendParcels runs until the feed or the call ends. A failure to send shows in the result, or in the lack of one.
func (c *remoteCall) sendParcels(feed Feed) {
	for c.sending() {
		parcel, err := feed.Next(c.ctx)
		switch {
		case errors.Is(err, io.EOF):
			_ = c.out.Send(wire.KindEnd, &wire.None{})
			return
		case err != nil:
			c.cancel(err)
			return
		}
		_ = c.out.Send(wire.KindParcel, &parcel)
	}
}

// Subscribe implements Service.
func (r *Remote) Subscribe(ctx context.Context, req SubscribeRequest, deliver DeliverFunc) error {
	c, err := r.begin(ctx, "Subscribe", wire.Protocol(req, StreamDelivery{}), &req, 0)
	if err != nil {
		return err
	}
	defer c.end()
	return c.relayDeliveries(func(d StreamDelivery) error {
		err := deliver(d)
		if err == nil && req.Quality != nil {
			_ = c.out.Send(wire.KindAck, &wire.None{}) // A failure shows in the result, or in the lack of one.
		}
		return err
	})
}

func (c *remoteCall) relayDeliveries(deliver DeliverFunc) error {
	_, err := awaitResult[wire.None](c, wire.KindDelivery, func() error {
		var d StreamDelivery
		if err := c.in.Decode(&d, wire.MaxDelivery); err != nil {
			return err
		}
		if d.Batch.Check() != nil {
			return wire.ErrMalformed
		}
		err := c.ctx.Err()
		if err == nil {
			err = deliver(d)
		}
		if err != nil {
			c.cancel(err)
		}
		return err
	})
	return err
}
