package engine

import (
	"context"

	"github.com/gems-archive/gems/client"
)

var errStreamsNeedDaemon = client.Errorf(client.CodeUsage, "streams need gemsd; start it first")

// Streams implements client.Service.
func (e *Engine) Streams(context.Context, client.StreamsRequest) ([]client.Stream, error) {
	return nil, errStreamsNeedDaemon
}

// ChangeStream implements client.Service.
func (e *Engine) ChangeStream(context.Context, client.StreamRequest) (client.Stream, error) {
	return client.Stream{}, errStreamsNeedDaemon
}

// Publish implements client.Service.
func (e *Engine) Publish(context.Context, client.PublishRequest, client.Feed) error {
	return errStreamsNeedDaemon
}

// Subscribe implements client.Service.
func (e *Engine) Subscribe(context.Context, client.SubscribeRequest, client.DeliverFunc) error {
	return errStreamsNeedDaemon
}
