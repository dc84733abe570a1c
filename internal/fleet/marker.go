package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/marker"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/internal/transfer"
)

// Marker identifies a store.
type Marker = marker.Marker

// ErrBadMarker: something stands under the marker's name, and it is not a marker.
var ErrBadMarker = marker.ErrBad

// ReadMarker returns store.ErrNotFound if the store has none.
func ReadMarker(ctx context.Context, link *transfer.Link) (Marker, error) {
	return marker.Read(ctx, link)
}

// Mark makes a store part of an archive under the id, once it has shown that it works.
func Mark(ctx context.Context, link *transfer.Link, archive, id string) error {
	if err := link.Prepare(ctx); err != nil {
		return err
	}
	if _, err := Exercise(ctx, link, SmallProbe, ""); err != nil {
		return err
	}
	data, err := json.Marshal(Marker{Format: journal.Format, Archive: archive, Store: id, Encoding: crypt.Plain})
	if err != nil {
		return err
	}
	return link.PutSmall(ctx, store.MarkerName, append(data, '\n'))
}

// identify confirms that the member's address leads to that very store. The
// others are asked for only if it does not.
func identify(ctx context.Context, m Member, archive string, others func() *View) error {
	marker, err := ReadMarker(ctx, m.Link)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return noMarker(m)
	case errors.Is(err, ErrBadMarker):
		return fmt.Errorf("%v; if the address is right, run `gemsctl store init %s`", err, m.Name)
	case err != nil:
		return err
	case marker.Archive != archive:
		return fmt.Errorf("%s belongs to another archive; check its url and what is mounted there", m.Config.URL)
	case marker.Store == m.Marker:
		return nil
	}
	for _, other := range others().Members {
		if other.Marker == marker.Store {
			return fmt.Errorf("%s has the store id of %s; check the urls and whether mounts are swapped", m.Config.URL, other.Name)
		}
	}
	return fmt.Errorf("%s has another store id than before; check what is mounted there, or adopt it with `gemsctl store init %s`", m.Config.URL, m.Name)
}
