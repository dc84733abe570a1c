package keeper

import (
	"context"
	"errors"
	"fmt"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
)

// Restore enters the streams whose definitions a recovery has found, and says what it could not do.
func (s Shelf) Restore(ctx context.Context) (notes []string, _ error) {
	var paths []client.Path
	known := map[client.Path]client.Stream{}
	if err := s.DB.View(ctx, func(r *metadb.Reader) {
		paths = r.LiveEndingIn("/" + definitionName)
		for _, one := range r.Streams("") {
			known[one.Name] = one
		}
	}); err != nil {
		return nil, err
	}
	for _, path := range paths {
		name := path.Parent().Parent()
		old, listed := known[name]
		f, changed, err := s.load(ctx, name)
		switch {
		case errors.Is(err, errForeign) && !listed, err == nil && (!changed || f.Definition.Removed && !listed):
		case archive.Fatal(ctx, err):
			return notes, err
		case err != nil:
			notes = append(notes, fmt.Sprintf("Stream %q could not be restored: %v.", name, err))
		case !listed && len(known) >= MaxStreams:
			notes = append(notes, fmt.Sprintf("Stream %q was not restored, as there are %d already.", name, MaxStreams))
		default:
			summary := f.summary()
			known[name] = old
			if old.ID == summary.ID && old.Records > summary.Records {
				summary = old
			}
			if !summary.Closed {
				summary.Trouble = "its live log may hold more records, which are counted once gemsd runs"
			}
			if err := s.save(ctx, summary, &f); err != nil {
				return notes, err
			}
		}
	}
	return notes, nil
}
