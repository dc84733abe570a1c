package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Usage implements client.Service.
func (e *Engine) Usage(ctx context.Context, req client.UsageRequest) (usage client.Usage, err error) {
	if _, err := e.inspect(ctx); err != nil {
		return usage, err
	}
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		s, expiry := e.archive.SurveyIn(r), e.archive.Expiry()
		surplus := map[metadb.GroupID]policies.Set{}
		for _, g := range s.Groups {
			surplus[g.ID] = s.Trim(g.Holding, g.MeanSize()).All()
		}
		usage.Stores = storeUsage(r, s, expiry, surplus)
		usage.Rules, usage.Folders = fileUsage(r, req.Path, expiry, surplus)
	})
	if err == nil && req.Path != "" && len(usage.Folders) == 0 {
		_, err = e.archive.Browse(ctx, client.ListRequest{Path: req.Path, Limit: 1})
	}
	return usage, err
}

func storeUsage(r *metadb.Reader, s *archive.Survey, expiry metadb.Expiry, surplus map[metadb.GroupID]policies.Set) []client.StoreUsage {
	var rows [policies.MaxStores]client.StoreUsage
	for _, o := range r.Occupancies(expiry) {
		for id := range s.Group(o.Group).Present().All() {
			if surplus[o.Group].Has(id) {
				rows[id].SurplusBytes += o.Size
			} else {
				rows[id].LiveBytes += o.InUse
				rows[id].TrashBytes += o.Retained
			}
		}
	}
	for _, g := range s.Groups {
		for id := range g.Present().All() {
			if g.Journal {
				rows[id].JournalBytes += g.Bytes
			}
		}
	}
	usage := []client.StoreUsage{}
	for _, m := range s.Members {
		row := rows[m.ID]
		row.Name, row.UsedBytes, row.RoomBytes, row.GrowthPerDay = m.Name, m.Used, s.RoomOn(m.ID), r.Growth(m.ID)
		row.ReclaimableBytes = m.Used - row.LiveBytes - row.TrashBytes - row.SurplusBytes - row.JournalBytes
		if row.RoomBytes >= 0 && row.GrowthPerDay > 0 {
			row.DaysLeft = new(float64(row.RoomBytes) / float64(row.GrowthPerDay))
		}
		usage = append(usage, row)
	}
	return usage
}

// fileUsage starts from the sums of the live files, and corrects them for the exceptions.
func fileUsage(r *metadb.Reader, folder client.Path, expiry metadb.Expiry, surplus map[metadb.GroupID]policies.Set) (rules, folders []client.UsageRow) {
	byRule, byFolder := map[client.Path]client.UsageRow{}, map[client.Path]client.UsageRow{}
	add := func(rows map[client.Path]client.UsageRow, name client.Path, more client.UsageRow) {
		row := rows[name]
		rows[name] = client.UsageRow{
			Name: name, Files: row.Files + more.Files, LiveBytes: row.LiveBytes + more.LiveBytes, TrashBytes: row.TrashBytes + more.TrashBytes,
			SurplusBytes: row.SurplusBytes + more.SurplusBytes, ReclaimableBytes: row.ReclaimableBytes + more.ReclaimableBytes,
		}
	}
	addToChild := func(child client.Path, more client.UsageRow) {
		if child == metadb.Itself {
			add(byFolder, cmp.Or(folder, "."), more)
		} else if child != "" {
			add(byFolder, folder.Join(child), more)
		}
	}
	for _, t := range r.Totals() {
		if t.Shelf == client.Live {
			add(byRule, client.Path(t.Demand.Rule), client.UsageRow{Files: t.Files, LiveBytes: t.Bytes})
		}
	}
	for child, sum := range r.LiveByChild(folder) {
		addToChild(child, client.UsageRow{Files: sum.Files, LiveBytes: sum.Bytes})
	}
	overfull := slices.DeleteFunc(slices.Collect(maps.Keys(surplus)), func(id metadb.GroupID) bool { return surplus[id].Empty() })
	for _, share := range r.Exceptions(folder, expiry, overfull) {
		more := correction(share, r.ShapeOf(share.Unit), surplus)
		add(byRule, client.Path(share.Demand.Rule), more)
		addToChild(share.Child, more)
	}
	return sortedRows(byRule), sortedRows(byFolder)
}

// correction is what a share adds to a row that has counted the live files as stored.
func correction(share metadb.Share, shape metadb.Shape, surplus map[metadb.GroupID]policies.Set) (row client.UsageRow) {
	switch {
	case len(shape) == 0:
		// Evicted files take no space.
		if share.Class == metadb.InUse {
			row.LiveBytes = -share.Bytes
		}
	case share.Class == metadb.InUse:
		extra := policies.MaxStores
		for _, id := range shape {
			extra = min(extra, surplus[id].Len())
		}
		row.SurplusBytes = share.Bytes * int64(extra)
	case share.Class == metadb.Retained:
		row.TrashBytes = share.Bytes
	default:
		row.ReclaimableBytes = share.Bytes
	}
	return row
}

func sortedRows(rows map[client.Path]client.UsageRow) []client.UsageRow {
	return append([]client.UsageRow{}, slices.SortedFunc(maps.Values(rows), func(a, b client.UsageRow) int { return cmp.Compare(a.Name, b.Name) })...)
}
