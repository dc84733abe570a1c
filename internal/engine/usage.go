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

func fileUsage(r *metadb.Reader, folder client.Path, expiry metadb.Expiry, surplus map[metadb.GroupID]policies.Set) (rules, folders []client.UsageRow) {
	byRule, byFolder := map[client.Path]client.UsageRow{}, map[client.Path]client.UsageRow{}
	for _, share := range r.Shares(folder, expiry) {
		shape, extra := r.ShapeOf(share.Unit), policies.MaxStores
		if len(shape) == 0 {
			// Evicted files take no space.
			share.Bytes = 0
		}
		for _, id := range shape {
			extra = min(extra, surplus[id].Len())
		}
		add := func(rows map[client.Path]client.UsageRow, name client.Path) {
			row := rows[name]
			switch row.Name = name; share.Class {
			case metadb.InUse:
				row.Files, row.LiveBytes = row.Files+share.Files, row.LiveBytes+share.Bytes
				row.SurplusBytes += share.Bytes * int64(extra)
			case metadb.Retained:
				row.TrashBytes += share.Bytes
			case metadb.Lapsed:
				row.ReclaimableBytes += share.Bytes
			}
			rows[name] = row
		}
		add(byRule, client.Path(share.Demand.Rule))
		if share.Child == "." {
			add(byFolder, cmp.Or(folder, "."))
		} else if share.Child != "" {
			add(byFolder, folder.Join(share.Child))
		}
	}
	return sortedRows(byRule), sortedRows(byFolder)
}

func sortedRows(rows map[client.Path]client.UsageRow) []client.UsageRow {
	return append([]client.UsageRow{}, slices.SortedFunc(maps.Values(rows), func(a, b client.UsageRow) int { return cmp.Compare(a.Name, b.Name) })...)
}
