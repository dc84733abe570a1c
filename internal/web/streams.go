package web

import (
	"slices"

	"github.com/gems-archive/gems/client"
)

func (d *dashboard) streams(v *visit) (page, error) {
	streams, err := d.svc.Streams(v.ctx, client.StreamsRequest{})
	if err != nil {
		return page{}, err
	}
	pipelines, err := d.svc.Pipelines(v.ctx, client.PipelinesRequest{})
	return page{Name: "streams", Section: "streams", Title: "Streams", Refresh: soon, Data: struct {
		Streams   shortlist[client.Stream]
		Pipelines shortlist[client.Pipeline]
	}{
		worstFirst(streams, func(s client.Stream) bool { return s.Trouble != "" }),
		worstFirst(pipelines, func(p client.Pipeline) bool { return p.State == client.PipelineFailed }),
	}}, err
}

// shortlist is the first rows of a list, and how many more it has.
type shortlist[T any] struct {
	Rows    []T
	Omitted int
}

// worstFirst keeps what is in trouble from being among the omitted.
func worstFirst[T any](all []T, troubled func(T) bool) shortlist[T] {
	fine := func(row T) bool { return !troubled(row) }
	sorted := slices.Concat(slices.DeleteFunc(slices.Clone(all), fine), slices.DeleteFunc(slices.Clone(all), troubled))
	return shortlist[T]{firstRows(sorted), max(len(all)-maxRows, 0)}
}
