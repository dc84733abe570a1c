package recipe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
)

// draft is a recipe that the catalog may not have yet, with the contents of the folders that it pins.
type draft struct {
	journal.Recipe
	folders map[client.Path]*journal.Recipe
}

// liveAt lists the live records at or below a path.
func liveAt(r *metadb.Reader, path client.Path, limit int) []metadb.Record {
	return r.Page(metadb.Selection{Path: path, Shelves: []client.Shelf{client.Live}}, metadb.Position{}, limit)
}

// contents is liveAt for an input or output, which has to exist and be within the limit.
func contents(r *metadb.Reader, path client.Path) ([]metadb.Record, error) {
	switch records := liveAt(r, path, client.MaxRecipeFiles+1); {
	case len(records) == 0:
		return nil, archive.NotFound(path)
	case len(records) > client.MaxRecipeFiles:
		return nil, client.Errorf(client.CodeUsage, "%q holds more than %d files, which is the limit; name a part of it, or pack it with tar", path, client.MaxRecipeFiles)
	default:
		return records, nil
	}
}

// pin describes what a checked step would read now.
func (b *bench) pin(r *metadb.Reader, step client.Step) (*draft, error) {
	d := &draft{Recipe: journal.Recipe{Step: step, Programs: b.executor.ProgramStamp(step.Command, step.Program)}, folders: map[client.Path]*journal.Recipe{}}
	for _, path := range read(step) {
		records, err := contents(r, path)
		if err != nil {
			return nil, err
		}
		if f := records[0]; f.Path == path && f.Kind != client.KindFolder {
			d.Pins = append(d.Pins, pinOf(f))
			continue
		}
		folder, whole := &journal.Recipe{}, client.Pin{Path: path, Kind: client.KindFolder}
		inhabited := map[client.Path]bool{path: true}
		for _, f := range records {
			for up := f.Path.Parent(); f.Path != path && !inhabited[up]; up = up.Parent() {
				inhabited[up] = true
			}
		}
		for _, f := range records {
			// Only an empty folder needs a pin, and the outputs of an earlier run are no input to this one.
			if _, isOutput := enclosing(step.Outputs, f.Path); !isOutput && !inhabited[f.Path] && !holdsAny(f.Path, step.Outputs) {
				folder.Pins, whole.Size = append(folder.Pins, pinOf(f)), whole.Size+f.Size
			}
		}
		whole.SHA256 = folder.Key()
		d.Pins, d.folders[path] = append(d.Pins, whole), folder
	}
	return d, nil
}

// holdsAny reports whether one of some sorted paths lies inside a folder.
func holdsAny(folder client.Path, sorted []client.Path) bool {
	i, _ := slices.BinarySearch(sorted, folder+"/")
	return i < len(sorted) && strings.HasPrefix(string(sorted[i]), string(folder)+"/")
}

func pinOf(f metadb.Record) client.Pin {
	if f.Kind == client.KindFolder {
		return client.Pin{Path: f.Path, Kind: f.Kind}
	}
	return client.Pin{ID: f.ID, Path: f.Path, Kind: f.Kind, Size: f.Size, SHA256: f.SHA256, Executable: f.Kind == client.KindFile && f.Mode&0o111 != 0, Target: f.Target}
}

// draftOf reads a recipe's folders from the catalog.
func draftOf(r *metadb.Reader, recipe *journal.Recipe, folders map[client.FileID]*journal.Recipe) (*draft, error) {
	d := &draft{Recipe: *recipe, folders: map[client.Path]*journal.Recipe{}}
	for _, p := range recipe.Pins {
		if p.Kind != client.KindFolder {
			continue
		}
		if folders[p.ID] == nil {
			// An approval covers the digest, so the list has to match it.
			f, _ := r.Record(p.ID)
			if f.Recipe == nil || f.Recipe.Key() != p.SHA256 {
				return nil, inputGone(p.Path)
			}
			folders[p.ID] = f.Recipe
		}
		d.folders[p.Path] = folders[p.ID]
	}
	return d, nil
}

func inputGone(path client.Path) error {
	return fmt.Errorf("its input %q, as it was then, is no longer in the archive", path)
}

// everything lists all that stands in the scratch folder before the command runs.
func (d *draft) everything() []client.Pin {
	all := slices.Clone(d.Pins)
	for _, p := range d.Pins {
		if folder := d.folders[p.Path]; folder != nil {
			all = append(all, folder.Pins...)
		}
	}
	return all
}

func hasBytes(p client.Pin) bool { return p.Kind == client.KindFile && p.Size > 0 }

// inputs finds the records that hold the pinned bytes.
func (d *draft) inputs(r *metadb.Reader) ([]metadb.Record, error) {
	pins := slices.DeleteFunc(d.everything(), func(p client.Pin) bool { return !hasBytes(p) })
	ids := make([]client.FileID, len(pins))
	for i, p := range pins {
		ids[i] = p.ID
	}
	slices.Sort(ids)
	records := r.Records(slices.Compact(ids))
	for _, p := range pins {
		i, found := slices.BinarySearchFunc(records, p.ID, func(f metadb.Record, id client.FileID) int { return cmp.Compare(f.ID, id) })
		if !found || records[i].SHA256 != p.SHA256 || records[i].Size != p.Size {
			return nil, inputGone(p.Path)
		}
	}
	return records, nil
}

// told lists the paths that the recipe and its log may tell of.
func (d *draft) told(outputs []client.Path) []client.Path {
	paths := slices.Clone(outputs)
	for _, p := range d.everything() {
		if p.Kind != client.KindFolder {
			paths = append(paths, p.Path)
		}
	}
	return paths
}

// record writes the recipe into rec, with those of its folders that the catalog lacks.
func (d *draft) record(m *archive.Amendment, rec *metadb.Record, outputs []client.Path) (err error) {
	recipe := d.Recipe
	recipe.Pins = slices.Clone(d.Pins)
	for i, p := range recipe.Pins {
		if folder := d.folders[p.Path]; folder != nil {
			if recipe.Pins[i].ID, err = recordFolder(m, p, folder); err != nil {
				return err
			}
		}
	}
	if rec.ID == 0 {
		rec.ID = m.NewID()
	}
	return shelve(m, rec, &recipe, d.told(outputs))
}

func recordFolder(m *archive.Amendment, whole client.Pin, folder *journal.Recipe) (client.FileID, error) {
	for _, known := range m.Reader.RecipesWithKey(whole.SHA256) {
		if slices.Equal(known.Recipe.Pins, folder.Pins) {
			return known.ID, nil
		}
	}
	rec, told := metadb.Record{File: journal.File{ID: m.NewID()}}, archive.Told(folder, m.Record)
	if len(told) == 0 {
		told = []client.Path{whole.Path}
	}
	return rec.ID, shelve(m, &rec, folder, told)
}

func shelve(m *archive.Amendment, rec *metadb.Record, recipe *journal.Recipe, told []client.Path) (err error) {
	rec.Kind, rec.Shelf, rec.Recipe = client.KindFile, client.Recipes, recipe
	if rec.Added.IsZero() {
		rec.Added, rec.MTime = m.Now.UTC(), m.Now.UTC()
	}
	if rec.Path, rec.Rule, err = m.Anchor(told); err == nil {
		m.Write(*rec)
	}
	return err
}

// checkAcyclic refuses to make files from a recipe that is itself made from one of them.
func (d *draft) checkAcyclic(r *metadb.Reader, products []metadb.Record) error {
	made := map[client.FileID]client.Path{}
	for _, f := range products {
		if len(r.Consumers(f.ID)) > 0 {
			made[f.ID] = f.Path
		}
	}
	if len(made) == 0 {
		return nil
	}
	var queue []client.FileID
	for _, p := range d.everything() {
		queue = append(queue, p.ID)
	}
	for seen := map[client.FileID]bool{0: true}; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if path, closes := made[id]; closes {
			return client.Errorf(client.CodeUsage, "%q would be made from files that are made from it, which is a cycle; `gemsctl lineage` shows them, and the output needs another path", path)
		}
		if !seen[id] {
			seen[id] = true
			if f, _ := r.Record(id); f.Recipe != nil {
				queue = append(queue, f.Recipe.Needs()...)
			} else {
				queue = append(queue, f.Made.Recipe)
			}
		}
	}
	return nil
}
