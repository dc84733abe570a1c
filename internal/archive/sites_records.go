package archive

import (
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// KeepAtBytes returns about how many bytes of journal entries KeepAt would write
// to each store. For small files on a narrow link, that is a good part of the work.
func (a *Archive) KeepAtBytes(ctx context.Context, v *fleet.View, path client.Path, sites []string) (map[policies.StoreID]int64, error) {
	written := map[policies.StoreID]int64{}
	_, err := a.walk(ctx, metadb.Selection{Path: path, Shelves: liveOnly}, func(page []metadb.Record) error {
		byRule := map[string][]journal.File{}
		for _, f := range page {
			if f.Size > 0 && !f.Evicted && slices.ContainsFunc(sites, func(site string) bool { return !slices.Contains(f.Sites, site) }) {
				f.Sites = slices.Concat(f.Sites, sites)
				byRule[f.Rule] = append(byRule[f.Rule], f.File)
			}
		}
		for rule, files := range byRule {
			data, err := (&journal.Entry{Files: files}).Encode()
			if err != nil {
				return err
			}
			for id := range v.Need(policies.Demand{Rule: rule}).Allowed.Intersect(v.Writable()).All() {
				written[id] += int64(len(data))
			}
		}
		return nil
	})
	return written, err
}
