package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/gc"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/metadb"
)

const (
	// The daemon looks at a scratch store's ages this many times in a copy's life.
	looksPerLife = 1000
	// ageBatch is how many copies are dated, or marked, in one transaction.
	ageBatch = 1024
)

// relieve marks the copies that have to leave their stores: the old and, where room is short, others.
func (e *Engine) relieve(ctx context.Context) error {
	if err := e.ageScratch(ctx); err != nil {
		return err
	}
	return gc.Relieve(ctx, e.archive)
}

func (e *Engine) ageScratch(ctx context.Context) error {
	v, err := e.archive.Fleet.View(ctx)
	if err != nil {
		return err
	}
	for id := range v.Scratch.All() {
		m := v.Member(id)
		if last, seen := e.aged.Load(m.Marker); seen && v.Now.Sub(last.(time.Time)).Abs() < m.Config.PurgeAfter/looksPerLife && e.mode == Daemon && isBackground(ctx) {
			continue
		}
		// A store that cannot be asked now is asked the next time.
		if err := e.age(ctx, v, m); archive.Fatal(ctx, err) {
			return err
		}
		e.aged.Store(m.Marker, v.Now)
	}
	return nil
}

// age marks a scratch store's old copies to leave. No copy outlasts the marker,
// without which none counts, so an old marker makes them all old.
func (e *Engine) age(ctx context.Context, v *fleet.View, m fleet.Member) error {
	var undated error
	if v.Reachable.Has(m.ID) {
		undated = errors.Join(e.dateMarker(ctx, v, &m), e.dateCopies(ctx, m))
	}
	due := v.DueBefore(m)
	expiring := !m.Marked.IsZero() && m.Marked.Before(due)
	old, err := metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []metadb.Copy {
		if expiring {
			return append(r.Undated(m.ID), r.WrittenBefore(m.ID, v.Now.Add(m.Config.PurgeAfter))...)
		}
		return r.WrittenBefore(m.ID, due)
	})
	for chunk := range slices.Chunk(old, ageBatch) {
		if err != nil {
			break
		}
		err = e.archive.DB.Update(ctx, func(tx *metadb.Tx) {
			for _, c := range chunk {
				tx.MarkLeaving(c.Blob, c.Store)
			}
		})
	}
	return errors.Join(err, undated)
}

// dateMarker finds out how old the marker is. An old one is written anew only when
// no data is left, so that nothing stays on the store for longer than the site allows.
func (e *Engine) dateMarker(ctx context.Context, v *fleet.View, m *fleet.Member) error {
	if !m.Marked.IsZero() && !v.Expiring.Has(m.ID) {
		return nil
	}
	idle, err := metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) bool {
		return r.Facts().Behind == "" && !slices.ContainsFunc(r.Groups(), func(g metadb.Group) bool { return !g.Journal && g.Present().Has(m.ID) })
	})
	if err != nil {
		return err
	}
	if idle && v.Expiring.Intersect(v.Writable()).Has(m.ID) && e.archive.Fleet.Confirm(ctx, m.Link) {
		text, err := m.Link.ReadSmall(ctx, store.MarkerName)
		if err == nil {
			err = m.Link.PutSmall(ctx, store.MarkerName, text)
		}
		if err != nil {
			return err
		}
	}
	marker, err := m.Link.Stat(ctx, store.MarkerName)
	if err != nil || marker.Modified.Equal(m.Marked) {
		return err
	}
	m.Marked = writtenBy(marker, v.Now)
	return e.archive.DB.Update(ctx, func(tx *metadb.Tx) { tx.ChangeStore(m.ID, func(s *metadb.Store) { s.Marked = m.Marked }) })
}

// writtenBy is when an object was written, which was no later than latest.
func writtenBy(o store.Object, latest time.Time) time.Time {
	if o.Modified.Unix() > 0 && o.Modified.Before(latest) {
		return o.Modified
	}
	return latest
}

// dateCopies asks the store how old its files are, since that is what the purge goes by.
func (e *Engine) dateCopies(ctx context.Context, m fleet.Member) error {
	undated, err := metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []metadb.Copy { return r.Undated(m.ID) })
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(undated, ageBatch) {
		times := make([]time.Time, len(chunk))
		stats, asking := errgroup.WithContext(ctx)
		stats.SetLimit(m.Link.Transfers)
		for i, c := range chunk {
			stats.Go(func() error {
				b, err := metadb.Get(asking, e.archive.DB, func(r *metadb.Reader) metadb.Blob { b, _ := r.Blob(c.Blob); return b })
				if err != nil {
					return err
				}
				object, err := m.Link.Stat(asking, b.Object())
				if err == nil {
					times[i] = writtenBy(object, c.Verified)
				} else if !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrUnreadable) {
					return err
				}
				return nil
			})
		}
		if err := errors.Join(stats.Wait(), e.archive.DB.Update(ctx, func(tx *metadb.Tx) {
			for i, c := range chunk {
				tx.DateCopy(c, times[i])
			}
		})); err != nil {
			return err
		}
	}
	return nil
}

// scratchNotes warns of old copies that nothing has marked yet, as happens without the daemon.
func scratchNotes(s *archive.Survey) (notes []string) {
	for id := range s.Scratch.All() {
		m := s.Member(id)
		unmarked := func(g metadb.Group) bool {
			return !g.Journal && len(g.Demands) > 0 && g.Good.Without(g.Leaving).Has(id)
		}
		if !slices.ContainsFunc(s.Groups, unmarked) {
			continue
		}
		if s.PastPurge(m) {
			notes = append(notes, m.Name+" is past its purge_after, so its copies no longer count; run `gemsctl repair`, or keep gemsd running.")
		} else if cmp.Or(m.Marked, m.History.Since).Before(s.DueBefore(m)) {
			notes = append(notes, m.Name+" has copies that its site will soon purge; run `gemsctl repair`, or keep gemsd running.")
		}
	}
	return notes
}
