package archive

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
)

// GetMeta returns the metadata of a file or folder.
func (a *Archive) GetMeta(ctx context.Context, path client.Path) (client.Meta, error) {
	var found map[client.Path]metadb.Record
	err := a.DB.View(ctx, func(r *metadb.Reader) { found = a.recordsAt(r, []client.Path{path}) })
	f, exists := found[path]
	if err == nil && !exists {
		err = NotFound(path)
	}
	return f.Meta, err
}

// recordsAt finds live records with their extents. For a folder that is only
// implied it makes one up, with no id, that is as private as its first file.
func (a *Archive) recordsAt(r *metadb.Reader, paths []client.Path) map[client.Path]metadb.Record {
	n := namesAround(r, len(paths), func(i int) *client.FileInfo { return &client.FileInfo{Path: paths[i]} })
	var records []metadb.Record
	for _, path := range paths {
		if f := n.live[path]; f != nil {
			records = append(records, *f)
		} else if n.occupied[path] {
			first := r.Page(metadb.Selection{Path: path, Shelves: liveOnly}, metadb.Position{}, 1)
			for _, inside := range first {
				readers := inside.Mode & 0o044
				f := metadb.Record{Rule: ruleOf(a.Fleet.Config().Rules, path, client.KindFolder)}
				f.FileInfo = client.FileInfo{Path: path, Kind: client.KindFolder, Mode: 0o700 | readers | readers>>2, UID: inside.UID, GID: inside.GID, MTime: a.Now().UTC()}
				f.Added, f.Meta = f.MTime, n.inherited(path)
				records = append(records, f)
			}
		}
	}
	r.Locate(records)
	found := make(map[client.Path]metadb.Record, len(records))
	for _, f := range records {
		found[f.Path] = f
	}
	return found
}

// SetMeta checks every change and then commits them, which for a large folder
// takes several commits. Running an interrupted one again finishes it.
func (a *Archive) SetMeta(ctx context.Context, req client.SetMetaRequest) (report client.SetMetaReport, err error) {
	t := &tagging{Archive: a, override: req.Override, changes: map[client.Path]*tagChange{}}
	for _, c := range req.Changes {
		if err := checkChange(c); err != nil {
			return report, err
		}
		if t.changes[c.Path] != nil {
			return report, client.Errorf(client.CodeUsage, "%q is named twice; give each path one change", c.Path)
		}
		t.changes[c.Path] = &tagChange{MetaChange: c}
	}
	err = a.changing(ctx, func(w *writer) error {
		if report, err = t.run(ctx, func([]metadb.Record) error { return nil }); err != nil || req.DryRun || len(report.Refused) > 0 {
			return err
		}
		_, err := t.run(ctx, func(records []metadb.Record) error {
			return w.commitAll(records, client.Event{Action: "tagged", Path: commonFolder(records), Reason: "new metadata for " + fleet.Count(int64(len(records)), "path", "paths")})
		})
		if err != nil {
			return fmt.Errorf("%w; run the same command again to finish it", err)
		}
		return nil
	})
	if len(report.Refused) > 0 {
		report = client.SetMetaReport{Refused: report.Refused}
	}
	return report, err
}

func checkChange(c client.MetaChange) error {
	if c.Path == "" {
		return client.Errorf(client.CodeUsage, "the archive's root has no metadata; name a file or folder inside it")
	}
	err := cmp.Or(c.Path.Validate(), c.Set.Validate())
	for _, key := range c.Unset {
		err = cmp.Or(err, client.ValidateKey(key))
	}
	return err
}

// tagging is one request to change metadata.
type tagging struct {
	*Archive
	override bool
	changes  map[client.Path]*tagChange
}

type tagChange struct {
	client.MetaChange
	// old is what its path has once the changes of the folders around it are made.
	old client.Meta
}

// run visits each record that the changes reach once, and commits those that change.
func (t *tagging) run(ctx context.Context, commit func([]metadb.Record) error) (report client.SetMetaReport, err error) {
	paths := slices.Sorted(maps.Keys(t.changes))
	var named map[client.Path]metadb.Record
	var last client.FileID
	if err := t.DB.View(ctx, func(r *metadb.Reader) { named, last = t.recordsAt(r, paths), lastID(r, t.Now()) }); err != nil {
		return report, err
	}
	refuse := func(path client.Path, reason string) {
		if len(report.Refused) < client.MaxBatch {
			report.Refused = append(report.Refused, client.FileError{Path: path, Reason: reason})
		}
	}
	var changed []metadb.Record
	visit := func(f metadb.Record) {
		meta, kept := t.fromFolders(f.Path, f.Meta)
		if c := t.changes[f.Path]; c != nil {
			meta, _ = c.apply(meta, true)
		} else if kept && f.Kind != client.KindFolder {
			report.KeptFiles++
		}
		switch {
		case meta == f.Meta:
			return
		case len(meta) > client.MaxMetaSize:
			refuse(f.Path, meta.Validate().Error())
		case f.Kind == client.KindFolder:
			report.Folders++
		default:
			report.Files++
		}
		if f.Meta = meta; f.ID == 0 {
			last++
			f.ID = last
		}
		changed = append(changed, f)
	}
	flush := func(least int) (err error) {
		if len(changed) >= least {
			err, changed = commit(changed), nil
		}
		return err
	}
	for _, path := range paths {
		if _, exists := named[path]; !exists {
			refuse(path, "it is not in the archive; `gemsctl ls` shows what is")
		}
		t.changes[path].old, _ = t.fromFolders(path, named[path].Meta)
	}
	for _, path := range paths {
		if named[path].Kind != client.KindFolder || len(t.around(path)) > 0 {
			continue
		}
		if _, err := t.walk(ctx, metadb.Selection{Path: path, Shelves: liveOnly}, func(page []metadb.Record) error {
			for _, f := range page {
				if t.changes[f.Path] == nil {
					visit(f)
				}
			}
			return flush(batchFiles)
		}); err != nil {
			return report, err
		}
	}
	// A folder goes after what it holds, so that a second attempt still finds its old values.
	for _, path := range slices.Backward(paths) {
		if f, exists := named[path]; exists {
			visit(f)
		}
	}
	return report, flush(1)
}

// around lists the changes of the folders around a path, the nearest first.
func (t *tagging) around(path client.Path) (changes []*tagChange) {
	for up := path.Parent(); up != ""; up = up.Parent() {
		if c := t.changes[up]; c != nil {
			changes = append(changes, c)
		}
	}
	return changes
}

func (t *tagging) fromFolders(path client.Path, meta client.Meta) (_ client.Meta, kept bool) {
	for _, c := range slices.Backward(t.around(path)) {
		var own bool
		meta, own = c.apply(meta, t.override)
		kept = kept || own
	}
	return meta, kept
}

// apply changes meta. Without force, a value that differs from the old one is its owner's, and is kept.
func (c *tagChange) apply(meta client.Meta, force bool) (_ client.Meta, kept bool) {
	isOwn := func(key string, wanted client.Value) bool {
		value, has := meta.Get(key)
		old, had := c.old.Get(key)
		own := !force && has && (!had || value != old)
		kept = kept || own && value != wanted
		return own
	}
	set, rest := c.Set.Without(isOwn), meta
	if len(c.Unset) > 0 {
		rest = meta.Without(func(key string, _ client.Value) bool {
			return slices.Contains(c.Unset, key) && !isOwn(key, client.Value{})
		})
	}
	return set.Over(rest), kept
}
