package pipeline

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// Records returns the records that the archive holds. Complete is false if some cannot be read now.
func Records(ctx context.Context, svc client.Service) (records []Record, complete bool, err error) {
	var pins []client.Pin
	if keys, err := svc.MetaKeys(ctx); err != nil || !slices.Contains(keys, recordKey) {
		return nil, true, err
	}
	err = eachFile(ctx, svc, "", recordKey+` != ""`, func(f client.File) error {
		if f.Path.Parent().Base() == recordFolder && f.Size <= client.MaxLoaded {
			pins = append(pins, client.Pin{ID: f.ID, Path: f.Path, Size: f.Size})
		}
		return nil
	})
	complete = true
	for _, pin := range pins {
		var r Record
		if item, err := fetch(ctx, svc, stage.Scratch(os.TempDir()), pin); err != nil || json.UnmarshalRead(item.Open(), &r) != nil {
			complete = false
			continue
		}
		// It follows a move of the results, and says nothing of any other folder.
		r.Spec.Output = pin.Path.Parent().Parent()
		records = append(records, r)
	}
	return records, complete, cmp.Or(err, ctx.Err())
}

// Step describes the run for a lineage, which fills in the IDs.
func (r *Record) Step() client.LineageStep {
	step := client.LineageStep{Pipeline: r.Spec.Name, Approved: true}
	for _, s := range r.Spec.Stages {
		step.Stages = append(step.Stages, s.Command)
	}
	values := map[string]client.Value{"started": client.TextValue(r.Started.Format(time.RFC3339))}
	if source := r.Spec.Source; source.Stream != "" && len(r.Streams) == 1 {
		part := r.Streams[0]
		if values["from"] = placeValue(part.From.Position, part.Since); part.To != nil {
			values["to"] = placeValue(part.To.Position, part.To.Time)
		}
	}
	if where := cmp.Or(r.Spec.Source.View.Where, r.Spec.Source.Match); where != "" {
		values["where"] = client.TextValue(where)
	}
	step.Meta, _ = client.NewMeta(values) // what is too long is left out
	return step
}

func placeValue(position int64, t time.Time) client.Value {
	if t.IsZero() {
		return client.ParseValue(strconv.FormatInt(position, 10))
	}
	return client.TextValue(t.Format(time.RFC3339))
}

// Made reports whether a file in the output folder is one of the run's results.
func (r *Record) Made(meta client.Meta) bool {
	run, _ := meta.Get(RunKey)
	return run.Text == r.ID
}

// Results returns the place in Files of each result's source, if every file is worked on by itself.
// A result may be a folder.
func (r *Record) Results() map[client.Path]int {
	results, _ := r.results() // a clash says nothing of any source
	return results
}

// results is Results, and refuses two sources whose results would have one name.
func (r *Record) results() (map[client.Path]int, error) {
	mixes := func(s client.Stage) bool { return s.Each != client.EachItem && s.Each != client.EachSpan }
	if !r.Spec.AsFiles || r.Format != client.FormatBytes || slices.ContainsFunc(r.Spec.Stages, mixes) {
		return nil, nil
	}
	results := map[client.Path]int{}
	for i, pin := range r.Files {
		name := r.itemName(pin.Path)
		for _, s := range r.Spec.Stages {
			// Lines are numbered by the stage that takes them, so their names say nothing.
			if s.Format != "" && s.Format != client.FormatBytes {
				return nil, nil
			}
			name = stage.Command{Suffix: s.Suffix}.Renamed(name)
		}
		result := r.Spec.Output.Join(client.Path(name))
		if other, taken := results[result]; taken {
			return nil, usagef("the results of %q and %q would both be %q; name a folder that holds both under files, leave out suffix, or choose one with match",
				r.Files[other].Path, pin.Path, result)
		}
		results[result] = i
	}
	return results, nil
}
