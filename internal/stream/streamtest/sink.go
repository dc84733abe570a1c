package streamtest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/gems-archive/gems/client"
)

// Sink is one stream in memory for one publisher, with the archive's files beside it.
// It has only the methods of a Service that publishing needs.
type Sink struct {
	client.Service
	Format client.StreamFormat
	// Before and After, if set, run around the storing of each parcel. An error ends the call with no Ack.
	Before, After func(client.Parcel) error

	mu      sync.Mutex
	ack     client.Ack
	records []client.Record
	paths   []client.Path
	files   [][]byte
}

// Records returns what has been stored, with the Data of large records too.
func (s *Sink) Records() []client.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.records)
}

// Forget drops what the stream knows of its publisher.
func (s *Sink) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ack.Sequence, s.ack.Checkpoint = 0, ""
}

// Publish implements client.Service.
func (s *Sink) Publish(ctx context.Context, _ client.PublishRequest, feed client.Feed) error {
	for {
		s.mu.Lock()
		ack := s.ack
		s.mu.Unlock()
		ack.Format = s.Format
		if err := feed.Acknowledged(ack); err != nil {
			return err
		}
		parcel, err := feed.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for _, step := range []func(client.Parcel) error{s.Before, s.store, s.After} {
			if err == nil && step != nil {
				err = step(parcel)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *Sink) store(parcel client.Parcel) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if parcel.Sequence != s.ack.Sequence || parcel.Batch.Check() != nil ||
		len(parcel.Batch.Packed) > client.MaxParcel || len(parcel.Checkpoint) > client.MaxCheckpoint {
		return client.Errorf(client.CodeUsage, "a bad parcel at %d, after %d records", parcel.Sequence, s.ack.Sequence)
	}
	for r := range parcel.Batch.Records() {
		if r.File != nil {
			r.Data = s.files[slices.Index(s.paths, r.File.Path)]
		}
		s.records = append(s.records, r)
	}
	s.ack.Sequence += int64(parcel.Batch.Count)
	s.ack.End, s.ack.Checkpoint = int64(len(s.records)), cmp.Or(parcel.Checkpoint, s.ack.Checkpoint)
	return nil
}

// Offer implements client.Service.
func (s *Sink) Offer(_ context.Context, req client.OfferRequest) (reply client.OfferReply, _ error) {
	for range req.Files {
		reply.Verdicts = append(reply.Verdicts, client.Verdict{Action: client.Send})
	}
	return reply, nil
}

// Put implements client.Service.
func (s *Sink) Put(_ context.Context, _ client.PutOptions, src client.Source, _ client.ProgressFunc) (client.PutReply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for info, err := src.Next(); err == nil; info, err = src.Next() {
		data, err := io.ReadAll(src)
		if err != nil {
			return client.PutReply{}, err
		}
		s.paths, s.files = append(s.paths, info.Path), append(s.files, data)
	}
	return client.PutReply{}, nil
}

// Where implements client.Service.
func (s *Sink) Where(_ context.Context, req client.WhereRequest) (found client.Retrieval, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.paths, req.Path)
	if i < 0 {
		return found, client.Errorf(client.CodeNotFound, "no file %q", req.Path)
	}
	found.ID, found.Size = client.FileID(i), int64(len(s.files[i]))
	return found, nil
}

// Fetch implements client.Service.
func (s *Sink) Fetch(_ context.Context, req client.FetchRequest, sink client.Sink) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var pieces []client.Piece
	for _, wanted := range req.Files {
		pieces = append(pieces, client.Piece{ID: wanted.ID, Data: s.files[wanted.ID]})
	}
	return sink(pieces)
}
