package fleet

import (
	"context"
	"errors"

	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

// Verdict is what an error from a store proves.
type Verdict struct {
	// Copy is what it shows about the object, or empty if it shows nothing.
	Copy metadb.CopyState
	// Passing says that the store is well, and the call is worth one more try.
	Passing bool
}

// Judge works out what an error proves, and records what it shows about the
// store. Nothing is believed of an object until the marker confirms that the
// right store answered.
func (f *Fleet) Judge(ctx context.Context, link *transfer.Link, cause error) Verdict {
	if ctx.Err() != nil {
		return Verdict{}
	}
	if errors.Is(cause, transfer.ErrStalled) {
		f.note(f.Down(ctx, link, cause))
		return Verdict{}
	}
	if !f.Confirm(ctx, link) {
		return Verdict{}
	}
	switch {
	case errors.Is(cause, store.ErrNotFound):
		return Verdict{Copy: metadb.Missing}
	case errors.Is(cause, transfer.ErrCorrupt):
		return Verdict{Copy: metadb.Corrupt}
	case errors.Is(cause, store.ErrUnreadable):
		return Verdict{Copy: metadb.Unreadable}
	case errors.Is(cause, store.ErrNoRoom):
		f.log.Warn().Str("store", link.Name).Err(cause).Msg("store takes no more data")
		f.note(f.setRefusal(ctx, link.ID, cause.Error()))
		return Verdict{}
	}
	return Verdict{Passing: !errors.Is(cause, store.ErrRefused)}
}

// Confirm checks a store's marker now. A store that fails becomes unreachable.
func (f *Fleet) Confirm(ctx context.Context, link *transfer.Link) bool {
	var v *View
	var archive string
	if f.db.View(ctx, func(r *metadb.Reader) {
		// Every store is confirmed in turn, so this reads only the one.
		if row, known := r.Store(link.ID); known {
			facts := r.Facts()
			v, archive = f.viewOf([]metadb.Store{row}, facts.Seals), facts.Archive
		}
	}) != nil || v == nil || !v.Reachable.Has(link.ID) {
		return false
	}
	down := identify(ctx, v.Member(link.ID), archive, func() *View {
		if all, err := f.View(ctx); err == nil {
			return all
		}
		return v
	})
	if down != nil && ctx.Err() == nil {
		f.note(f.markDown(ctx, link.ID, down))
	}
	return down == nil
}

// note logs a failure to record something that the next look will find again.
func (f *Fleet) note(err error) {
	if err != nil {
		f.log.Error().Err(err).Msg("could not record a store's state")
	}
}
