package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// idleCheckpoint is how often progress is stored while there are no results.
const idleCheckpoint = 5 * time.Second

// checkpoint is what the catalog keeps of a pipeline's progress.
type checkpoint struct {
	// After follows the last of Written files. Those in Begun may be stored too.
	After   mark                `json:"after,omitzero"`
	Written int64               `json:"written,omitzero"`
	Begun   []client.Pin        `json:"begun,omitempty"`
	Cost    client.PipelineCost `json:"cost,omitzero"`
	// Complete says that all results are stored.
	Complete bool `json:"complete,omitzero"`
}

// publish sends a flow to the output stream, which keeps the mark of its last record.
func (r *run) publish(ctx context.Context, results flow, format client.StreamFormat) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p, err := client.NewPublisher(ctx, r.svc, client.PublishRequest{Name: r.Spec.Output, Format: format, Publisher: "pipeline-" + r.ID}, client.PublisherOptions{
		Acknowledged: func(ack client.Ack) {
			if r.written.Store(ack.Sequence); len(ack.Refused) > 0 {
				stop(fmt.Errorf("the output refused result %d: %s", ack.Refused[0].Sequence, ack.Refused[0].Reason))
			}
		},
		Waiting: func(reason string) { r.waiting.Store(&reason) },
	})
	if err != nil {
		return err
	}
	var from mark
	if r.written.Store(p.Resumed().Sequence); p.Resumed().Checkpoint != "" {
		err = json.Unmarshal([]byte(p.Resumed().Checkpoint), &from)
	}
	if err == nil {
		s := &sender{Publisher: p, format: format}
		err = gathered(ctx, results, from, func(entries []entry) error { return s.take(ctx, entries) })
	}
	// What was made before a failure is kept.
	closeErr := p.Close(ctx)
	return cmp.Or(context.Cause(ctx), err, closeErr)
}

// sender packs entries into parcels.
type sender struct {
	*client.Publisher
	format client.StreamFormat
	last   string
	sent   time.Time
}

func (s *sender) take(ctx context.Context, entries []entry) error {
	var records []client.Record
	size := 0
	for i, e := range entries {
		if e.tick {
			if n := len(records); n > 0 && e.Landmark {
				records[n-1].Landmark = true
			}
			continue
		}
		record, err := s.recordOf(ctx, e.Item)
		record.Reduced = e.reduced
		if size += record.PackedSize(); err == nil && size > client.MaxParcel {
			err, records, size = s.parcel(ctx, entries[i-1].after, records), nil, record.PackedSize()
		}
		if records = append(records, record); err != nil {
			return err
		}
	}
	return s.parcel(ctx, entries[len(entries)-1].after, records)
}

func (s *sender) recordOf(ctx context.Context, item stage.Item) (client.Record, error) {
	record := client.Record{Data: item.Data, Landmark: item.Landmark}
	if s.format == client.FormatBytes {
		record.Name = item.Name
	}
	if item.Size() <= client.MaxInline {
		return record, nil
	}
	files, err := s.Attach(ctx, client.Payload{Name: record.Name, Content: item.Open()})
	if err == nil {
		record.Data, record.File = nil, &files[0]
	}
	return record, err
}

func (s *sender) parcel(ctx context.Context, after mark, records []client.Record) error {
	text, err := json.Marshal(after)
	if err != nil || len(records) == 0 && (string(text) == s.last || time.Since(s.sent) < idleCheckpoint) {
		return err
	}
	s.last, s.sent = string(text), time.Now()
	return s.SendAt(ctx, s.last, records...)
}
