package engine

import (
	"context"
	"errors"

	"github.com/gems-archive/gems/client"
)

var errBegun = errors.New("the subscription has begun")

// StreamHosts implements client.Service.
func (e *Engine) StreamHosts(ctx context.Context, req client.StreamHostsRequest) (hosts client.StreamHosts, err error) {
	// A first delivery has no records, and shows that the request is good.
	if err := e.Subscribe(ctx, req.Subscribe, func(d client.StreamDelivery) error {
		hosts.Start = d.Next
		return errBegun
	}); !errors.Is(err, errBegun) {
		return hosts, err
	}
	streams, err := e.Streams(ctx, client.StreamsRequest{Path: req.Subscribe.Name})
	if len(streams) > 0 {
		hosts.Hosts, hosts.Records = []client.StreamHost{{}}, streams[0].Records
	}
	return hosts, err
}
