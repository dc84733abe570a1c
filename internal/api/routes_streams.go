package api

import (
	"context"
	"io"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

// maxParcelFrame leaves room for a parcel's numbers.
const maxParcelFrame = client.MaxParcel + client.MaxCheckpoint + 1<<10

func (s *server) routeStreams(svc client.Service) {
	unary(s, "StreamHosts", svc.StreamHosts)
	unary(s, "Streams", svc.Streams)
	unary(s, "ChangeStream", svc.ChangeStream)
	s.handle("Publish", wire.Protocol(client.PublishRequest{}, client.Parcel{}, client.Ack{}), func(c *call) {
		conduct(c, 0, func(req client.PublishRequest) (wire.None, error) {
			return wire.None{}, svc.Publish(c.ctx, req, feed{c})
		})
	})
	s.handle("Subscribe", wire.Protocol(client.SubscribeRequest{}, client.StreamDelivery{}), func(c *call) {
		conduct(c, 0, func(req client.SubscribeRequest) (wire.None, error) {
			return wire.None{}, svc.Subscribe(c.ctx, req, c.deliverer(req))
		})
	})
}

func (c *call) send(kind wire.Kind, value any) error {
	if err := c.out.Send(kind, value); err != nil {
		return c.streamError(err)
	}
	return nil
}

// feed is the client.Feed of a Publish, read from the call's frames.
type feed struct{ *call }

func (f feed) Acknowledged(ack client.Ack) error { return f.send(wire.KindAck, &ack) }

func (f feed) Next(ctx context.Context) (parcel client.Parcel, err error) {
	defer context.AfterFunc(ctx, func() { _ = f.conn.SetReadDeadline(time.Now()) })()
	kind, err := f.in.Next()
	switch {
	case err != nil:
	case kind == wire.KindEnd:
		return parcel, io.EOF
	case kind == wire.KindParcel:
		err = f.in.Decode(&parcel, maxParcelFrame)
	default:
		err = wire.Unexpected(kind)
	}
	if ctx.Err() != nil {
		return parcel, context.Cause(ctx)
	}
	if err != nil {
		return parcel, f.streamError(err)
	}
	return parcel, nil
}
