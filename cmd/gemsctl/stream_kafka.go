package main

import (
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/kafka"
	"github.com/gems-archive/gems/internal/stream/source"
)

func openKafka(ctx context.Context, _ *app, f *publishFlags, address string) (source.Source, error) {
	topic, err := kafka.Parse(address)
	if err != nil {
		return nil, err
	}
	return topic.Source(ctx, f.stream)
}

// forwardToKafka makes the subscriber a named one, so that running it again continues.
func (s *subscriber) forwardToKafka(ctx context.Context, address string) error {
	topic, err := kafka.Parse(address)
	if err != nil {
		return err
	}
	if s.output.topic, err = topic.Producer(ctx, s.req.Name); err == nil && s.name == "" {
		s.name = "kafka-" + source.Digest(s.output.topic.Identity)
	}
	return err
}

// forward returns once Kafka has the records that were written since the last call.
func (o *recordOutput) forward(ctx context.Context) error {
	records := o.unsent
	o.unsent = o.unsent[:0]
	return o.topic.Send(ctx, records)
}

func (o *recordOutput) queue(format client.StreamFormat, r client.Record) {
	if format != client.FormatBytes && !r.Unloaded() {
		r.Data = marked(format, &r)
	}
	o.unsent = append(o.unsent, r)
}
