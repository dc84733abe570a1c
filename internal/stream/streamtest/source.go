// Package streamtest has a stream in memory, for tests of what reads streams.
package streamtest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sort"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
)

// Source is a stream.Source that a test appends to.
type Source struct {
	mu      sync.Mutex
	about   client.Stream
	batches []client.Batch
	files   map[client.Path][]byte
	// changed is closed, and replaced, whenever there is news for readers.
	changed chan struct{}
	settled time.Time
	reads   int
}

// New returns an empty stream whose ID is its name.
func New(name client.Path, format client.StreamFormat) *Source {
	return &Source{
		about: client.Stream{Name: name, ID: string(name), Format: format},
		files: map[client.Path][]byte{}, changed: make(chan struct{}),
	}
}

// Lines appends one batch, with a record for each line.
func (s *Source) Lines(lines ...string) {
	records := make([]client.Record, len(lines))
	for i, line := range lines {
		records[i].Data = []byte(line)
	}
	s.Append(records...)
}

// Append adds one batch and sets its positions. A record with no time gets the present,
// and one over client.MaxInline becomes a file.
func (s *Source) Append(records ...client.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var batch client.Batch
	now := time.Now().Round(0)
	for _, r := range records {
		if r.Time.IsZero() {
			r.Time = now
		}
		for _, floor := range []time.Time{s.about.Last, s.settled} {
			if r.Time.Before(floor) {
				r.Time = floor
			}
		}
		r.Position = s.about.Records
		s.about.Records, s.about.Bytes, s.about.Last = r.Position+1, s.about.Bytes+int64(len(r.Data)), r.Time
		if len(r.Data) > client.MaxInline {
			path := client.Path(fmt.Sprintf("%s/%d", s.about.Name, r.Position))
			s.files[path] = r.Data
			r.File, r.Data = &client.RecordFile{Path: path, Size: int64(len(r.Data)), SHA256: sha256.Sum256(r.Data)}, nil
		}
		batch.Append(r)
	}
	if batch.Count > 0 {
		s.batches = append(s.batches, batch)
		s.announce()
	}
}

// Close ends the stream.
func (s *Source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.about.Closed = true
	s.announce()
}

func (s *Source) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// Reads counts the calls of Read so far.
func (s *Source) Reads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reads
}

// Describe implements stream.Source.
func (s *Source) Describe() client.Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.about
}

// Settle promises that no later record is older than a time.
func (s *Source) Settle(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settled = at
}

// Settled implements stream.Settler.
func (s *Source) Settled() (int64, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.about.Records, s.settled
}

// Locate implements stream.Source.
func (s *Source) Locate(_ context.Context, start client.Start) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch start.Kind {
	case client.FromStart:
		return 0, nil
	case client.FromPosition:
		return start.Position, nil
	case client.FromTime:
		for _, batch := range s.batches {
			for r := range batch.Records() {
				if !r.Time.Before(start.Time) {
					return r.Position, nil
				}
			}
		}
	}
	return s.about.Records, nil
}

// Read implements stream.Source.
func (s *Source) Read(ctx context.Context, from int64, yield func(client.Batch) error) error {
	s.mu.Lock()
	s.reads++
	s.mu.Unlock()
	for {
		s.mu.Lock()
		batches, closed, changed := s.batches, s.about.Closed, s.changed
		s.mu.Unlock()
		for _, batch := range batches[sort.Search(len(batches), func(i int) bool { return batches[i].End() > from }):] {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := yield(batch.From(from)); err != nil {
				return err
			}
			from = batch.End()
		}
		if closed {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Load implements stream.Source.
func (s *Source) Load(_ context.Context, file client.RecordFile) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data, ok := s.files[file.Path]
	if !ok {
		return nil, client.Errorf(client.CodeNotFound, "%s is not in the archive", file.Path)
	}
	return data, nil
}
