package web

import (
	"slices"

	"github.com/gems-archive/gems/client"
)

func (d *dashboard) streams(v *visit) (page, error) {
	streams, err := d.svc.Streams(v.ctx, client.StreamsRequest{})
	// Those in trouble must not be among the omitted.
	slices.SortStableFunc(streams, func(a, b client.Stream) int { return min(len(b.Trouble), 1) - min(len(a.Trouble), 1) })
	return page{Name: "streams", Section: "streams", Title: "Streams", Refresh: soon, Data: struct {
		Streams []client.Stream
		Omitted int
	}{firstRows(streams), max(len(streams)-maxRows, 0)}}, err
}
