package archive

import (
	"cmp"
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/metadb"
)

// Withdraw takes back what KeepAt asked of each site, for the files at a path that
// have a part in one of the blobs that it still lacks.
func (a *Archive) Withdraw(ctx context.Context, path client.Path, lacking map[string]map[blob.Hash]bool, cause string) (client.ChangeReport, error) {
	event := client.Event{Action: "released", Path: path, Reason: "the copies were not made: " + cause}
	return a.changeSites(ctx, metadb.Selection{Path: path, Shelves: liveOnly}, event, false, func(f *metadb.Record) []string {
		return slices.DeleteFunc(slices.Clone(f.Sites), func(site string) bool {
			for _, x := range f.Extents {
				if lacking[site][x.Blob] {
					return true
				}
			}
			return false
		})
	})
}

// CheckSites refuses the name of a site that has no store.
func (a *Archive) CheckSites(ctx context.Context, sites []string) error {
	unknown, err := metadb.Get(ctx, a.DB, func(r *metadb.Reader) error { return a.SurveyIn(r).checkSites(sites) })
	return cmp.Or(err, unknown)
}
