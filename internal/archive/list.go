package archive

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

var (
	liveOnly     = []client.Shelf{client.Live}
	withVersions = []client.Shelf{client.Live, client.Version}
	trashOnly    = []client.Shelf{client.Trash}
)

// NotFound is the error for a path that holds nothing.
func NotFound(path client.Path) error {
	return client.Errorf(client.CodeNotFound, "%q is not in the archive; `gemsctl ls` shows what is, and `gemsctl ls --trash` what was removed", path)
}

// Browse returns one page of files, in byte order of their paths.
func (a *Archive) Browse(ctx context.Context, req client.ListRequest) (page client.ListPage, err error) {
	var after metadb.Position
	if req.Cursor != "" && json.Unmarshal([]byte(req.Cursor), &after) != nil {
		return page, client.Errorf(client.CodeUsage, "the cursor is not one that a listing gave")
	}
	selection := metadb.Selection{Path: req.Path, Shelves: liveOnly, At: req.At}
	if req.Trash {
		selection.Shelves = trashOnly
	} else if req.Versions {
		selection.Shelves = withVersions
	}
	limit := min(max(cmp.Or(req.Limit, client.MaxBatch), 1), client.MaxBatch)
	var records []metadb.Record
	more, found := false, true
	err = a.DB.View(ctx, func(r *metadb.Reader) {
		shallow := !req.Recursive && !req.Trash && !req.Versions && req.At.IsZero()
		if shallow {
			records, after, more = children(r, selection, after, limit)
		} else if records = r.Page(selection, after, limit); len(records) == limit {
			after, more = positionOf(records[limit-1]), true
		}
		found = len(records) > 0 || req.Path == "" || req.Cursor != "" || len(r.Page(selection, metadb.Position{}, 1)) > 0
		s := a.SurveyIn(r)
		page.Files = make([]client.File, 0, len(records))
		for i := range records {
			if f := &records[i]; shallow || req.Folders || f.Kind != client.KindFolder {
				page.Files = append(page.Files, s.describe(r, f))
				page.TotalBytes += f.Size
			}
		}
		if !req.Folders || req.Cursor != "" {
			page.TotalBytes = 0
		} else if more {
			page.TotalBytes = r.Size(selection)
		}
	})
	switch {
	case err == nil && !found && !req.At.IsZero():
		err = client.Errorf(client.CodeNotFound, "the archive has nothing that was at %q at that time; `gemsctl ls --versions` shows what it has", req.Path)
	case err == nil && !found && !req.Trash:
		err = NotFound(req.Path)
	case err == nil && more:
		var cursor []byte
		cursor, err = json.Marshal(after)
		page.Next = string(cursor)
	}
	return page, err
}

func positionOf(f metadb.Record) metadb.Position { return metadb.Position{Path: f.Path, ID: f.ID} }

// children lists a folder without descending: it leaps over each subfolder's contents.
func children(r *metadb.Reader, s metadb.Selection, after metadb.Position, limit int) (rows []metadb.Record, next metadb.Position, more bool) {
	for step := 16; ; {
		page := r.Page(s, after, step)
		if len(page) == 0 {
			return rows, after, false
		}
		step = min(2*step, 1024)
		for _, f := range page {
			if len(rows) == limit {
				return rows, after, true
			}
			if f.Path < after.Path {
				continue
			}
			rel, _ := f.Path.Below(s.Path)
			name, _, deeper := strings.Cut(string(rel), "/")
			if after = positionOf(f); deeper {
				folder := s.Path.Join(client.Path(name))
				after, step = metadb.Position{Path: folder + "0"}, 16
				if r.LiveAt([]client.Path{folder})[folder] == nil {
					f = metadb.Record{}
					f.Path, f.Kind = folder, client.KindFolder
					rows = append(rows, f)
				}
			} else if rel != "" || f.Kind != client.KindFolder {
				rows = append(rows, f)
			}
		}
	}
}

func (s *Survey) describe(r *metadb.Reader, f *metadb.Record) client.File {
	file := client.File{FileInfo: f.FileInfo, ID: f.ID, Rule: f.Rule, State: client.Healthy, Added: f.Added, Shelf: f.Shelf, Retired: f.Retired,
		Meta: f.Meta, Recipe: f.Made.Recipe, Pinned: f.Pinned}
	if f.ID != 0 {
		grade := s.GradeOf(r, f)
		file.Copies, file.State = grade.Copies, grade.State
	}
	switch f.Shelf {
	case client.Trash:
		file.Expires = f.Retired.Add(s.Config.GC.Trash)
	case client.Version:
		file.Expires = f.Retired.Add(s.Config.GC.Versions)
	}
	return file
}

// Where returns the retrieval plan of one file.
func (a *Archive) Where(ctx context.Context, req client.WhereRequest) (plan client.Retrieval, err error) {
	var records []metadb.Record
	err = a.DB.View(ctx, func(r *metadb.Reader) {
		if req.ID != 0 {
			records = slices.DeleteFunc(r.Records([]client.FileID{req.ID}), func(f metadb.Record) bool { return f.Recipe != nil })
		} else if records = r.Page(metadb.Selection{Path: req.Path, Shelves: liveOnly}, metadb.Position{}, 1); len(records) == 0 {
			return
		}
		s, blobs := a.SurveyIn(r), r.Locate(records)
		for i := range records {
			plan = client.Retrieval{File: s.describe(r, &records[i]), Extents: []client.Location{}}
			for _, x := range records[i].Extents {
				stores := s.copyInfos(a.sources(ctx, s.View, blobs[x.Blob], s.Known), r.Copies(blobs[x.Blob].ID))
				plan.Extents = append(plan.Extents, client.Location{Blob: x.Blob, Offset: x.Offset, Length: x.Length, Stores: stores})
				if good := blobs[x.Blob].Good; plan.Unread == "" && !good.Overlaps(s.Reachable) {
					plan.Unread = s.MayBeOn(good)
				}
			}
		}
	})
	switch {
	case err == nil && len(records) == 0:
		err = NotFound(req.Path)
	case err == nil && req.ID == 0 && (plan.Path != req.Path || plan.Kind == client.KindFolder):
		err = client.Errorf(client.CodeUsage, "%q is a folder; name one of its files, which `gemsctl ls -r` lists", req.Path)
	}
	return plan, err
}

func (s *Survey) copyInfos(sources transfer.Sources, copies []metadb.Copy) []client.CopyInfo {
	order := slices.Concat(transfer.ByPromise(sources.Good), transfer.ByPromise(sources.Doubtful))
	rank := func(c metadb.Copy) uint { // one that cannot be contacted comes last
		return uint(slices.IndexFunc(order, func(l *transfer.Link) bool { return l.ID == c.Store }))
	}
	slices.SortFunc(copies, func(a, b metadb.Copy) int { return cmp.Compare(rank(a), rank(b)) })
	infos := []client.CopyInfo{}
	for _, c := range copies {
		if m := s.Member(c.Store); c.State != metadb.Missing && c.State != metadb.Unsure {
			info := client.CopyInfo{Store: m.Name, URL: m.Config.URL, State: string(c.State), Verified: c.Verified.Truncate(time.Second)}
			if !s.Reachable.Has(m.ID) {
				info.State = string(client.StoreUnreachable)
			}
			infos = append(infos, info)
		}
	}
	return infos
}
