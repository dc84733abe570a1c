// Package marker reads the object that says which store a place is. Nodes need
// that too, and have no catalog.
package marker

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

// ErrBad: something stands under the marker's name, and it is not a marker.
var ErrBad = errors.New("its " + store.MarkerName + " is damaged, or the address answers every request (a web console or a proxy?)")

// Read returns store.ErrNotFound if the store has none.
func Read(ctx context.Context, link *transfer.Link) (Marker, error) {
	var m Marker
	data, err := link.ReadSmall(ctx, store.MarkerName)
	switch {
	case err != nil:
		return m, err
	case json.Unmarshal(data, &m) != nil || m.Archive == "" || m.Store == "" || m.Format < 1:
		return m, ErrBad
	case m.Encoding == crypt.Encrypted:
		// With a key, the store would have shown a plain marker.
		return m, fmt.Errorf("%w: it is encrypted; give it `encrypt: {key_file: FILE}`, or add --key-file to `gemsctl recover URL`", crypt.ErrMismatch)
	case m.Format > journal.Format || m.Encoding != crypt.Plain:
		return m, fmt.Errorf("it has format %d and encoding %.20q, which this release cannot read; upgrade gems", m.Format, m.Encoding)
	}
	return m, nil
}
