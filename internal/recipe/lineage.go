package recipe

import (
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
)

// tracer gathers a lineage.
type tracer struct {
	client.Lineage
	reader *metadb.Reader
	survey *archive.Survey
	// files and steps have each one's place in the lineage.
	files, steps map[client.FileID]int
	streams      []client.Stream
	flows        []Flow
}

// Lineage returns what the files at a path were made from, and what was made from them.
func (w *Workshop) Lineage(ctx context.Context, path client.Path, streams []client.Stream, flows []Flow) (client.Lineage, error) {
	t := &tracer{Lineage: client.Lineage{Steps: []client.LineageStep{}}, files: map[client.FileID]int{}, steps: map[client.FileID]int{}, streams: streams, flows: flows}
	err := w.archive.DB.View(ctx, func(r *metadb.Reader) {
		t.reader, t.survey = r, w.archive.SurveyIn(r)
		var asked []metadb.Record
		for _, s := range streams {
			if isBelow(s.Name, path) {
				if at, shown := t.files[t.addStream(s.Name)]; shown {
					t.Files[at].Asked = true
				}
			}
		}
		for _, f := range liveAt(r, path, client.MaxBatch+1) {
			if f.Kind != client.KindFolder && !isNote(f.Path) && t.addFile(f) {
				t.Files[t.files[f.ID]].Asked, asked = true, append(asked, f)
			}
		}
		named := slices.Clone(t.Files)
		t.up(asked)
		t.flowsUp()
		earlier := len(t.Files)
		t.down(asked)
		t.flowsDown(append(named, t.Files[earlier:]...))
		t.linkFolders()
		t.linkStreams()
	})
	if err == nil && len(t.Files) == 0 {
		err = archive.NotFound(path)
	}
	return t.Lineage, err
}

// add reports whether a file is new to the lineage, and there was room for it.
func (t *tracer) add(f client.LineageFile) bool {
	if _, known := t.files[f.ID]; known {
		return false
	}
	if t.Truncated = len(t.Files) >= client.MaxBatch; t.Truncated {
		return false
	}
	t.files[f.ID], t.Files = len(t.Files), append(t.Files, f)
	return true
}

func (t *tracer) addFile(f metadb.Record) bool {
	return t.add(client.LineageFile{ID: f.ID, Path: f.Path, Kind: f.Kind, Size: f.Size, State: t.survey.GradeOf(t.reader, &f).State, Shelf: f.Shelf, Proof: f.Made.Proof})
}

// addStep adds a recipe with its inputs, and returns the files among them, or
// inside them, that a recipe made.
func (t *tracer) addStep(rec metadb.Record) (made []metadb.Record) {
	if _, known := t.steps[rec.ID]; known || !isCommand(rec) {
		return nil
	}
	step := client.LineageStep{ID: rec.ID, Command: rec.Recipe.Command, Meta: rec.Recipe.Meta, Seconds: rec.Recipe.Seconds, Approved: !t.reader.IsPending(rec.ID)}
	for i, p := range rec.Recipe.Pins {
		f, exists := t.reader.Record(p.ID)
		pinned := client.LineageFile{ID: p.ID, Path: p.Path, Kind: p.Kind, Size: p.Size, State: client.Unavailable, Gone: !exists}
		switch {
		case !exists:
			t.add(pinned)
		case f.Recipe == nil:
			t.addFile(f)
			made = append(made, f)
		case t.add(pinned):
			made = append(made, t.gradeFolder(f)...)
		}
		if _, shown := t.files[p.ID]; shown && rec.Recipe.Tools != "" && i == len(rec.Recipe.Pins)-1 {
			step.Tools = p.ID
		} else if shown {
			step.Inputs = append(step.Inputs, p.ID)
		}
	}
	t.steps[rec.ID], t.Steps = len(t.Steps), append(t.Steps, step)
	return slices.DeleteFunc(made, func(f metadb.Record) bool { return f.Made.Recipe == 0 })
}

// gradeFolder gives a pinned folder the state of its worst file, and returns its files.
func (t *tracer) gradeFolder(folder metadb.Record) []metadb.Record {
	order, needs := []client.State{client.Healthy, client.Evicted, client.Degraded, client.Unavailable}, folder.Recipe.Needs()
	members, worst := t.reader.Records(needs), 0
	for i := range members {
		worst = max(worst, slices.Index(order, t.survey.GradeOf(t.reader, &members[i]).State))
	}
	shown := &t.Files[t.files[folder.ID]]
	if shown.Gone = len(members) < len(needs); !shown.Gone {
		shown.State = order[worst]
	}
	return members
}

func (t *tracer) addOutput(f metadb.Record) {
	_, shown := t.files[f.ID]
	if at, known := t.steps[f.Made.Recipe]; known && shown && !slices.Contains(t.Steps[at].Outputs, f.ID) {
		t.Steps[at].Outputs = append(t.Steps[at].Outputs, f.ID)
	}
}

func (t *tracer) up(queue []metadb.Record) {
	for queue = slices.Clone(queue); len(queue) > 0 && !t.Truncated; queue = queue[1:] {
		f := queue[0]
		t.addFile(f)
		if _, known := t.steps[f.Made.Recipe]; !known {
			rec, _ := t.reader.Record(f.Made.Recipe)
			queue = append(queue, t.addStep(rec)...)
		}
		t.addOutput(f)
	}
}

func (t *tracer) down(files []metadb.Record) {
	var queue []client.FileID
	for _, f := range files {
		queue = append(queue, t.reader.Consumers(f.ID)...)
	}
	for seen := map[client.FileID]bool{}; len(queue) > 0 && !t.Truncated; queue = queue[1:] {
		id := queue[0]
		if seen[id] {
			continue
		}
		seen[id], queue = true, append(queue, t.reader.Consumers(id)...)
		for _, f := range t.reader.Products(id) {
			if _, known := t.steps[id]; f.Shelf != client.Live && len(t.reader.Consumers(f.ID)) == 0 {
				continue
			} else if !known {
				rec, _ := t.reader.Record(id)
				t.addStep(rec)
			}
			t.addFile(f)
			t.addOutput(f)
			queue = append(queue, t.reader.Consumers(f.ID)...)
		}
	}
}

// linkFolders says which of the files lie in the pinned folders.
func (t *tracer) linkFolders() {
	for _, f := range slices.Clone(t.Files) {
		for _, id := range t.reader.Consumers(f.ID) {
			if at, shown := t.files[id]; shown {
				t.Files[at].Members = append(t.Files[at].Members, f.ID)
			}
		}
	}
}
