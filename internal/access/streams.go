package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
)

// Streams implements client.Service.
func (g *Guard) Streams(ctx context.Context, req client.StreamsRequest) ([]client.Stream, error) {
	c := g.caller(ctx)
	streams, err := pass(ctx, c, c.mayBrowse(req.Path), g.archive.Streams, req)
	return slices.DeleteFunc(streams, func(s client.Stream) bool { return !c.read.covers(s.Name) }), err
}

// ChangeStream implements client.Service. Mirrors take others' room, as more copies do.
func (g *Guard) ChangeStream(ctx context.Context, req client.StreamRequest) (client.Stream, error) {
	c := g.caller(ctx)
	refusal := c.mayWrite(req.Name)
	if req.Mirrors != nil {
		refusal = cmp.Or(refusal, c.mayOperate())
	}
	return pass(ctx, c, refusal, g.archive.ChangeStream, req)
}

// Publish implements client.Service.
func (g *Guard) Publish(ctx context.Context, req client.PublishRequest, feed client.Feed) error {
	c := g.caller(ctx)
	_, err := pass(ctx, c, c.mayWrite(req.Name), func(ctx context.Context, req client.PublishRequest) (none, error) {
		return none{}, g.archive.Publish(ctx, req, veiledFeed{feed, c})
	}, req)
	return err
}

// veiledFeed hides the stores' addresses in the reason why a stream waits.
type veiledFeed struct {
	client.Feed
	caller *caller
}

func (f veiledFeed) Acknowledged(ack client.Ack) error {
	if ack.Waiting != "" && !f.caller.operator {
		ack.Waiting = f.caller.veil.text(ack.Waiting)
	}
	return f.Feed.Acknowledged(ack)
}

// Subscribe implements client.Service.
func (g *Guard) Subscribe(ctx context.Context, req client.SubscribeRequest, deliver client.DeliverFunc) error {
	c := g.caller(ctx)
	_, err := pass(ctx, c, cmp.Or(c.mayRead(req.Name), c.mayImprove(req.Quality)), func(ctx context.Context, req client.SubscribeRequest) (none, error) {
		return none{}, g.archive.Subscribe(ctx, req, deliver)
	}, req)
	return err
}
