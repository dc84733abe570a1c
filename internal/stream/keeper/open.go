package keeper

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/metadb"
)

// open joins a stream's files and its live log. No position is ever used again under the same ID.
func (k *Keeper) open(ctx context.Context, name client.Path) (_ *Stream, err error) {
	f, changed, err := k.shelf.load(ctx, name)
	if client.CodeOf(err) == client.CodeNotFound {
		// A recovery has shown that it was removed, and its folder too.
		if failure := k.shelf.DB.Update(ctx, func(tx *metadb.Tx) { tx.RemoveStream(name) }); failure != nil {
			return nil, failure
		}
	}
	if err != nil {
		return nil, err
	}
	if f.Definition.Removed {
		if err := k.forget(ctx, &f.Definition); err != nil {
			return nil, err
		}
		return nil, notFound(name)
	}
	noted, err := metadb.Get(ctx, k.shelf.DB, func(r *metadb.Reader) client.Stream { return r.StreamsAt([]client.Path{name})[name] })
	if err != nil {
		return nil, err
	}
	s := &Stream{
		keeper: k, shelf: k.shelf, name: name, format: f.Definition.Format, filed: f,
		filing: semaphore.NewWeighted(1), room: semaphore.NewWeighted(queueBytes),
		writeWake: make(chan struct{}, 1), sealWake: make(chan struct{}, 1), changed: make(chan struct{}),
		publishers: publishersOf(f.State.Publishers), sessions: map[string]*session{},
	}
	if s.rest, err = f.State.rest(); err != nil {
		return nil, err
	}
	s.end, s.last.number, s.oldest, s.latest, s.floor = s.rest.To, s.rest.number, f.State.Last, f.State.Last, f.State.Last
	if err := s.attach(ctx, noted); err != nil {
		return nil, err
	}
	if changed || f.Outside != k.outside || s.filed.Unused {
		s.filed.Outside, s.filed.Unused = k.outside, false
		if err := s.save(ctx); err != nil {
			return nil, err
		}
	}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	return s, nil
}

// attach finds the live log and reads what is not sealed, or makes a new one.
func (s *Stream) attach(ctx context.Context, noted client.Stream) error {
	k, d, sealed := s.keeper, s.filed.Definition, s.rest.number
	log, extent, err := k.logs.Open(ctx, d.origin())
	missing := errors.Is(err, stream.ErrNoLog)
	gone := missing || extent.Last < sealed
	switch {
	case err != nil && !missing:
		return fmt.Errorf("its live log: %w", err)
	case gone && s.filed.Outside != k.outside && noted.UnsealedRecords > 0:
		return errors.New("its unsealed records are in the live log that streams.nats named before; undo that change, run `gemsctl stream seal`, and make it again")
	case gone:
	case extent.First > sealed+1:
		return s.gapError("its live log begins after its last file; run `gemsctl recover` once every store is back")
	default:
		s.log = log
		if err := s.replay(ctx, extent); err != nil {
			return err
		}
	}
	if !d.Closed && !s.filed.Unused && (gone || noted.ID == d.ID && s.end.Position < noted.Records) {
		d.renew(s.end.Position, s.shelf.Now())
		s.filed.Unused = true
		why := fmt.Sprintf("its live log was missing or cut short, so it goes on from position %d under a new id", s.end.Position)
		if err := s.redefine(ctx, d, why); err != nil {
			return err
		}
		s.shelf.Log.Warn().Str("stream", string(s.name)).Msg(why)
	}
	if gone && !missing {
		if err := k.logs.Delete(ctx, d.origin()); err != nil {
			return fmt.Errorf("deleting its outdated live log: %w", err)
		}
	}
	if gone {
		if s.log, err = k.logs.Create(ctx, d.origin(), sealed); err != nil {
			return fmt.Errorf("creating its live log: %w", err)
		}
	}
	return nil
}

// gapError leaves it to a person to give up the records behind a gap.
func (s *Stream) gapError(what string) error {
	return fmt.Errorf("%s. To go on from position %d and lose what follows, stop gemsd and move JetStream's stream gems-%s away", what, s.rest.To.Position, s.filed.Definition.origin())
}

func (s *Stream) replay(ctx context.Context, extent stream.Extent) error {
	if sealed := &s.filed.State; extent.First <= sealed.Message {
		// The files of what is still in the log may be below their rule.
		first := s.rest
		if messages, err := s.readLog(ctx, extent.First); err == nil {
			first = messages[0]
		} else if !errors.Is(err, stream.ErrLogChanged) {
			return err
		}
		s.unsafe = []stretch{{from: first.From, since: first.Time, to: sealed.Sealed.Position, message: sealed.Message}}
	}
	for s.last.number < extent.Last {
		messages, err := s.readLog(ctx, s.last.number+1)
		if errors.Is(err, stream.ErrLogChanged) || errors.Is(err, errBadMessage) {
			return s.gapError(fmt.Sprintf("its live log is damaged at position %d", s.end.Position))
		} else if err != nil {
			return fmt.Errorf("its live log: %w", err)
		}
		for _, m := range messages {
			if m.From != s.end {
				return s.gapError("its live log does not continue its files")
			}
			s.take(m)
		}
	}
	return nil
}

func (s *Stream) readLog(ctx context.Context, from uint64) ([]*message, error) {
	encoded, err := s.log.Read(ctx, from)
	messages := make([]*message, len(encoded))
	for i := 0; i < len(encoded) && err == nil; i++ {
		messages[i], err = decodeMessage(from+uint64(i), encoded[i])
	}
	return messages, err
}
