package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/metadb"
)

const (
	// visitBytes is about what a reader takes at a time, and so what a slow one holds.
	visitBytes = 2 << 20
	// Batches under smallBatch are joined for a reader that is catching up.
	smallBatch = 16 << 10
)

// oneVisit copies the first few messages.
func oneVisit(messages []*message) []*message {
	count := 0
	for size := 0; count < len(messages) && size < visitBytes; count++ {
		size += messages[count].size
	}
	return slices.Clone(messages[:count])
}

// postAt finds the last signpost that is not past something, or -1. It needs mu.
func (s *Stream) postAt(past func(signpost) bool) int {
	return sort.Search(len(s.posts), func(i int) bool { return past(s.posts[i]) }) - 1
}

// messages returns some, from a number on that is in the log.
func (s *Stream) messages(ctx context.Context, from uint64) ([]*message, error) {
	var messages []*message
	s.mu.Lock()
	if len(s.tail) > 0 && s.tail[0].number <= from {
		messages = oneVisit(s.tail[from-s.tail[0].number:])
	}
	last := s.last.number
	s.mu.Unlock()
	if len(messages) > 0 {
		return messages, nil
	}
	messages, err := s.readLog(ctx, from)
	if err != nil {
		return nil, err
	}
	// One that the writer has not been told of may not be synced.
	return messages[:min(uint64(len(messages)), last-from+1)], nil
}

// Read implements stream.Source.
func (s *Stream) Read(ctx context.Context, from int64, yield func(client.Batch) error) error {
	if err := s.checkPosition(from); err != nil {
		return err
	}
	for ctx.Err() == nil {
		var over bool
		if err := s.await(ctx, func() bool {
			over = from == s.end.Position && s.filed.Definition.Closed
			return over || from < s.end.Position
		}); err != nil || over {
			return err
		}
		batches, err := s.visit(ctx, from)
		if err != nil {
			return err
		}
		for _, b := range joinSmall(batches) {
			if err := yield(b); err != nil {
				return err
			}
			from = b.End()
		}
	}
	return context.Cause(ctx)
}

// visit returns some records from a position on that is before the end: from memory, a file or the log.
func (s *Stream) visit(ctx context.Context, from int64) (batches []client.Batch, err error) {
	for next := uint64(0); len(batches) == 0; {
		s.mu.Lock()
		messages, rest, d := oneVisit(s.tailFrom(from)), s.rest, s.filed.Definition
		if at := s.postAt(func(p signpost) bool { return p.position > from }); at >= 0 {
			next = max(next, s.posts[at].number)
		}
		s.mu.Unlock()
		switch next = max(next, rest.number+1); {
		case len(messages) > 0:
		case from < rest.From.Position:
			return s.keeper.history.visit(ctx, s.shelf, &d, from)
		case from < rest.To.Position:
			messages = []*message{rest}
		default:
			if messages, err = s.messages(ctx, next); errors.Is(err, stream.ErrLogChanged) && s.isSealed(next) {
				continue
			} else if err != nil {
				return nil, cmp.Or(context.Cause(s.ctx), fmt.Errorf("reading stream %q: %w", s.name, err))
			}
			next += uint64(len(messages))
		}
		for _, m := range messages {
			batches = append(batches, batchesFrom(m.batches, from)...)
		}
	}
	return batches, nil
}

func (s *Stream) isSealed(number uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return number <= s.rest.number
}

// joinSmall saves a reader that is behind a delivery for every message.
func joinSmall(batches []client.Batch) []client.Batch {
	joined := batches[:1]
	for _, b := range batches[1:] {
		last := &joined[len(joined)-1]
		if len(b.Packed) >= smallBatch || len(last.Packed) >= historyBatch {
			joined = append(joined, b)
			continue
		}
		// A shared batch has no spare capacity, so the first Append copies it.
		for r := range b.Records() {
			last.Append(r)
		}
	}
	return joined
}

func (s *Stream) checkPosition(position int64) error {
	if end := s.Describe().Records; position < 0 || position > end {
		return client.Errorf(client.CodeUsage, "stream %q has no position %d; begin from 0 to %d", s.name, position, end)
	}
	return nil
}

// Locate implements stream.Source.
func (s *Stream) Locate(ctx context.Context, start client.Start) (int64, error) {
	switch start.Kind {
	case client.FromNow:
		return s.Describe().Records, nil
	case client.FromStart:
		return 0, nil
	case client.FromPosition:
		return start.Position, s.checkPosition(start.Position)
	case client.FromTime:
		return s.locateTime(ctx, start.Time)
	}
	return 0, client.Errorf(client.CodeUsage, "%.20q is not a place to begin; use start, now, a position or a time", start.Kind)
}

func (s *Stream) locateTime(ctx context.Context, at time.Time) (from int64, err error) {
	s.mu.Lock()
	end, latest, sealed, sealedLast := s.end.Position, s.latest, s.rest.From.Position, s.filed.State.Last
	if i := s.postAt(func(p signpost) bool { return !p.time.Before(at) }); i >= 0 {
		from = s.posts[i].position
	}
	s.mu.Unlock()
	switch {
	case latest.Before(at):
		return end, nil
	case sealedLast.Before(at):
		from = max(from, sealed)
	default:
		if from, err = s.shelf.firstFileAfter(ctx, s.name, at, sealed); err != nil {
			return 0, err
		}
	}
	for from < end {
		batches, err := s.visit(ctx, from)
		if err != nil {
			return 0, err
		}
		for _, b := range batches {
			for r := range b.Records() {
				if !r.Time.Before(at) {
					return r.Position, nil
				}
			}
			from = b.End()
		}
	}
	return end, nil
}

// Load implements stream.Source. It also finds a file that has been replaced.
func (s *Stream) Load(ctx context.Context, file client.RecordFile) ([]byte, error) {
	if !s.holds(file.Path) {
		return nil, client.Errorf(client.CodeUsage, "%q is not below the folder of stream %q", file.Path, s.name)
	}
	records, err := metadb.Get(ctx, s.shelf.DB, func(r *metadb.Reader) []metadb.Record { return r.RecordsAt(file.Path) })
	if err != nil {
		return nil, err
	}
	removed := !slices.ContainsFunc(records, func(f metadb.Record) bool { return f.Shelf == client.Live })
	at := slices.IndexFunc(records, func(f metadb.Record) bool { return f.Shelf != client.Trash && isFile(&f, file) })
	if removed || at < 0 {
		return nil, client.Errorf(client.CodeNotFound, "%q, which holds a record of stream %q, was removed or moved; bring it back with `gemsctl undelete` or `gemsctl mv`", file.Path, s.name)
	}
	return s.shelf.read(ctx, &records[at], client.MaxLoaded)
}
