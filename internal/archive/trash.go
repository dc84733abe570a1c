package archive

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
)

// walk visits a selection a page at a time, with the extents filled in and the
// records of one path kept together.
func (a *Archive) walk(ctx context.Context, s metadb.Selection, visit func([]metadb.Record) error) (found bool, err error) {
	for after := (metadb.Position{}); ; found = true {
		page, err := metadb.Get(ctx, a.DB, func(r *metadb.Reader) []metadb.Record {
			page := r.Page(s, after, batchFiles)
			for len(page) >= batchFiles {
				next := r.Page(s, positionOf(page[len(page)-1]), 1)
				if len(next) == 0 || next[0].Path != page[len(page)-1].Path {
					break
				}
				page = append(page, next...)
			}
			r.Locate(page)
			return page
		})
		if err != nil || len(page) == 0 {
			return found, err
		}
		after = positionOf(page[len(page)-1])
		if err := visit(page); err != nil {
			return true, err
		}
	}
}

// tally adds the live files among records to a report, and describes them.
func tally(report *client.ChangeReport, records []metadb.Record) string {
	var files, bytes int64
	for _, f := range records {
		if f.Kind != client.KindFolder && f.Shelf == client.Live {
			files, bytes = files+1, bytes+f.Size
		}
	}
	report.Files, report.Bytes = report.Files+files, report.Bytes+bytes
	return amount(files, bytes)
}

// Remove moves files to the trash.
func (a *Archive) Remove(ctx context.Context, req client.RemoveRequest) (report client.ChangeReport, err error) {
	if req.Path == "" {
		return report, client.Errorf(client.CodeUsage, "the archive's root cannot be removed; name a path inside it")
	}
	now := a.Now().UTC()
	report.Expires = now.Add(a.Fleet.Config().GC.Trash)
	err = a.changing(ctx, func(w *writer) error {
		if err := a.checkLeaving(ctx, req.Path, true); err != nil {
			return err
		}
		if err := a.DB.View(ctx, func(r *metadb.Reader) { report.HeldFiles = r.CountHeld(req.Path) }); err != nil {
			return err
		}
		found, err := a.walk(ctx, metadb.Selection{Path: req.Path, Shelves: liveOnly}, func(page []metadb.Record) error {
			if !req.Recursive && (len(page) > 1 || page[0].Path != req.Path || page[0].Kind == client.KindFolder) {
				return client.Errorf(client.CodeUsage, "%q is a folder; use -r to remove it with all that it holds", req.Path)
			}
			what := tally(&report, page)
			if req.DryRun {
				return nil
			}
			for i := range page {
				page[i].Shelf, page[i].Retired = client.Trash, now
			}
			return w.commitAll(page, client.Event{Action: "removed", Path: req.Path, Reason: "rm of " + what})
		})
		if err == nil && !found {
			return NotFound(req.Path)
		}
		return err
	})
	return report, err
}

// Undelete brings back what was last removed from each path.
func (a *Archive) Undelete(ctx context.Context, req client.UndeleteRequest) (report client.ChangeReport, err error) {
	err = a.changing(ctx, func(w *writer) error {
		found, err := a.walk(ctx, metadb.Selection{Path: req.Path, Shelves: trashOnly}, func(page []metadb.Record) error {
			n, err := metadb.Get(ctx, a.DB, func(r *metadb.Reader) names {
				return namesAround(r, len(page), func(i int) *client.FileInfo { return &page[i].FileInfo })
			})
			if err != nil {
				return err
			}
			var restored []metadb.Record
			for _, f := range latestOfEach(page) {
				reason, old := cmp.Or(n.streams.refusal(f.Path, f.Added), n.clashOfKinds(&f.FileInfo)), n.live[f.Path]
				if reason == "" && old != nil && !sameContent(&old.FileInfo, &f.FileInfo) {
					reason = "the archive has other content at this path now; mv that away first"
				}
				if reason != "" && len(report.Failed) < client.MaxBatch {
					report.Failed = append(report.Failed, client.FileError{Path: f.Path, Reason: reason})
				} else if reason == "" && old == nil {
					f.Shelf, f.Retired = client.Live, time.Time{}
					n.take(&f)
					restored = append(restored, f)
				}
			}
			return w.commitAll(restored, client.Event{Action: "restored", Path: req.Path, Reason: "undelete of " + tally(&report, restored)})
		})
		if err == nil && !found {
			return client.Errorf(client.CodeNotFound, "%q is not in the trash; `gemsctl ls --trash` shows what is", req.Path)
		}
		return err
	})
	return report, err
}

// latestOfEach keeps, of records in order of path, the last removed from each path.
func latestOfEach(page []metadb.Record) []metadb.Record {
	var latest []metadb.Record
	for _, f := range page {
		if n := len(latest) - 1; n < 0 || latest[n].Path != f.Path {
			latest = append(latest, f)
		} else if !f.Retired.Before(latest[n].Retired) {
			latest[n] = f
		}
	}
	return latest
}

// Expire removes for good the records whose time in the trash, or as a version,
// is up, except what evicted files are made from. It returns how many were files.
func (a *Archive) Expire(ctx context.Context) (files int64, err error) {
	expiry := a.Expiry()
	err = a.changing(ctx, func(w *writer) error {
		for {
			var c change
			var records []metadb.Record
			if err := a.DB.View(ctx, func(r *metadb.Reader) {
				c.removals = r.Expired(client.Trash, expiry.Trash, batchFiles)
				c.removals = append(c.removals, r.Expired(client.Version, expiry.Versions, batchFiles)...)
				records = r.Records(c.removals)
				c.removals = append(c.removals, r.Unheld(orphanedVersions(r, records))...)
			}); err != nil {
				return err
			}
			if len(records) == 0 {
				return w.expireRecipes()
			}
			if err := w.amend(func(m *Amendment) error { return disprove(m, c.removals) }); err != nil {
				return err
			}
			slices.Sort(c.removals)
			c.removals = slices.Compact(c.removals)
			count := int64(len(slices.DeleteFunc(slices.Clone(records), func(f metadb.Record) bool { return f.Kind == client.KindFolder })))
			c.event = client.Event{Action: "deleted", Path: commonFolder(records), Reason: "the time in the trash, or as a version, was up for " + fleet.Count(count, "file", "files")}
			if err := w.commit(c); err != nil {
				return err
			}
			files += count
		}
	})
	return files, err
}

// disprove makes the files irreplaceable again whose inputs are leaving for good.
func disprove(m *Amendment, leaving []client.FileID) error {
	for _, f := range m.Reader.MadeFrom(leaving) {
		if f.Made.Proof.Holds() {
			f.Made.Proof = client.Untried
			m.Write(f)
		}
	}
	return nil
}

// expireRecipes removes the recipes whose files are gone, and the floors that no
// evicted file relies on.
func (w *writer) expireRecipes() error {
	for removed := false; ; removed = true {
		var c change
		if err := w.DB.View(w.ctx, func(r *metadb.Reader) {
			c.removals, c.files = r.IdleRecipes(batchFiles), r.IdleFloors(batchFiles)
			r.Locate(c.files)
		}); err != nil {
			return err
		}
		if len(c.removals)+len(c.files) == 0 && removed {
			return w.update((*metadb.Tx).ForgetGone)
		} else if len(c.removals)+len(c.files) == 0 {
			return nil
		}
		for i := range c.files {
			c.files[i].Floor = 0
		}
		if err := w.commitAll(c.files, client.Event{}); err != nil {
			return err
		}
		if err := w.commit(change{removals: c.removals}); err != nil {
			return err
		}
	}
}

// orphanedVersions finds the earlier versions of files that are leaving the
// trash. Removed means removed, so they go too, unless the path is in use again.
func orphanedVersions(r *metadb.Reader, expired []metadb.Record) []client.FileID {
	var paths []client.Path
	leaving := map[client.FileID]bool{}
	for _, f := range expired {
		if leaving[f.ID] = true; f.Shelf == client.Trash {
			paths = append(paths, f.Path)
		}
	}
	others, inUse := r.VersionedAt(paths), map[client.Path]bool{}
	for _, f := range others {
		inUse[f.Path] = inUse[f.Path] || f.Shelf != client.Version && !leaving[f.ID]
	}
	var ids []client.FileID
	for _, f := range others {
		if !inUse[f.Path] {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

// commonFolder is the deepest path that every record is at or below.
func commonFolder(records []metadb.Record) client.Path {
	common := records[0].Path
	for _, f := range records {
		for _, inside := f.Path.Below(common); !inside; _, inside = f.Path.Below(common) {
			common = common.Parent()
		}
	}
	return common
}
