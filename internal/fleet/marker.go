package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/internal/transfer"
)

// Marker identifies a store.
type Marker struct {
	Format   int    `json:"format"`
	Archive  string `json:"archive"`
	Store    string `json:"store"`
	Encoding string `json:"encoding"`
}

// ErrBadMarker: something stands under the marker's name, and it is not a marker.
var ErrBadMarker = errors.New("its " + store.MarkerName + " is damaged, or the address answers every request (a web console or a proxy?)")

// ReadMarker returns store.ErrNotFound if the store has none.
func ReadMarker(ctx context.Context, link *transfer.Link) (Marker, error) {
	var m Marker
	data, err := link.ReadSmall(ctx, store.MarkerName)
	switch {
	case err != nil:
		return m, err
	case json.Unmarshal(data, &m) != nil || m.Archive == "" || m.Store == "" || m.Format < 1:
		return m, ErrBadMarker
	case m.Encoding == crypt.Encrypted:
		// With a key, the store would have shown a plain marker.
		return m, fmt.Errorf("%w: it is encrypted; give it `encrypt: {key_file: FILE}`, or add --key-file to `gemsctl recover URL`", crypt.ErrMismatch)
	case m.Format > journal.Format || m.Encoding != crypt.Plain:
		return m, fmt.Errorf("it has format %d and encoding %.20q, which this release cannot read; upgrade gems", m.Format, m.Encoding)
	}
	return m, nil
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

// identify confirms that the member's address leads to that very store.
func identify(ctx context.Context, v *View, m Member, archive string) error {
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
	for _, other := range v.Members {
		if other.Marker == marker.Store {
			return fmt.Errorf("%s has the store id of %s; check the urls and whether mounts are swapped", m.Config.URL, other.Name)
		}
	}
	return fmt.Errorf("%s has another store id than before; check what is mounted there, or adopt it with `gemsctl store init %s`", m.Config.URL, m.Name)
}
