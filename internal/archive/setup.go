package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
)

// PublicConfig reads the configuration in a setup record.
func PublicConfig(setup *journal.Setup) (public config.Public, err error) {
	if err = json.Unmarshal(setup.Config, &public); err != nil {
		err = fmt.Errorf("the configuration in the journal cannot be read: %w", err)
	}
	return public, err
}

// LatestSetup reads the latest setup record on one store.
func LatestSetup(ctx context.Context, link *transfer.Link, archive string) (*journal.Setup, error) {
	var objects []store.Object
	if err := link.List(ctx, journal.Folder, func(o store.Object) { objects = append(objects, o) }); err != nil {
		return nil, err
	}
	slices.SortFunc(objects, func(a, b store.Object) int { return cmp.Compare(b.Name, a.Name) })
	for _, o := range objects {
		name, ok := journal.ParseName(o.Name)
		if !ok {
			continue
		}
		// Only entries without a rule hold a setup, and the first line tells.
		head, err := link.ReadSmall(ctx, o.Name)
		if first, _, _ := strings.Cut(string(head), "\n"); err == nil && strings.Contains(first, `"rule":`) {
			continue
		}
		entry, err := ReadEntry(ctx, link, name, o.Size)
		if err != nil && (!errors.Is(err, errRefused) || errors.Is(err, journal.ErrNewer)) {
			return nil, err
		}
		if err == nil && entry.Setup != nil && entry.Archive == archive {
			return entry.Setup, nil
		}
	}
	return nil, errors.New("it has no intact record of the configuration; try another store, or write the configuration by hand and run `gemsctl recover`")
}
