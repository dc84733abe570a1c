package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/stream/view"
)

const (
	// recordFolder lies in a pipeline's output, and has its Record.
	recordFolder = ".gems-pipeline"
	// recordKey is the metadata by which records are found.
	recordKey = "pipeline_record"
	// RunKey is the metadata that has the ID of the pipeline that made a stream or a file.
	RunKey = "pipeline_run"
)

// Record is a pipeline with its source and tools as they were at the start. It is stored as a
// file beside the results, where only lineage reads it: gemsd runs the copy in its state folder.
type Record struct {
	ID      string              `json:"id"`
	Spec    client.PipelineSpec `json:"pipeline"`
	Started time.Time           `json:"started"`
	// Format is that of the source's items.
	Format  client.StreamFormat `json:"format"`
	Streams []Range             `json:"streams,omitempty"`
	Files   []client.Pin        `json:"files,omitempty"`
	Kit     []client.Pin        `json:"kit,omitempty"`

	// leaders is set by adopt.
	leaders []int
}

// Range is a part of a stream. To is nil, a position or a time.
type Range struct {
	Name client.Path   `json:"name"`
	From client.Cursor `json:"from"`
	// Since is set if the range begins at a time.
	Since time.Time     `json:"since,omitzero"`
	To    *client.Start `json:"to,omitzero"`
}

func usagef(format string, args ...any) error {
	return client.Errorf(client.CodeUsage, format, args...)
}

// resolve fixes what a pipeline reads.
func resolve(ctx context.Context, svc client.Service, r *Record) (err error) {
	source := r.Spec.Source
	if err := view.Check(source.View); err != nil {
		return err
	}
	if t := r.Spec.Trigger; t != nil {
		if err := view.Check(client.View{Where: t.When}); err != nil {
			return err
		}
	}
	if r.Kit, err = pinsOf(ctx, svc, r.Spec.Kit(), ""); err != nil {
		return err
	}
	if source.Stream != "" {
		return r.addStream(ctx, svc, source.Stream, source.From, source.To)
	}
	for _, name := range source.Streams {
		if err := r.addStream(ctx, svc, name, client.Start{Kind: client.FromStart}, &client.Start{}); err != nil {
			return err
		}
	}
	if len(source.Streams) > 0 {
		return nil
	}
	if len(source.Files) == 0 {
		source.Files = []client.Path{""}
	}
	r.Format = cmp.Or(source.Format, client.FormatBytes)
	if r.Files, err = pinsOf(ctx, svc, source.Files, source.Match); err == nil && len(r.Files) == 0 {
		return usagef("the source has no files; check it with `gemsctl ls -r` or `gemsctl match`")
	} else if err == nil {
		_, err = r.results()
	}
	return err
}

func (r *Record) addStream(ctx context.Context, svc client.Service, name client.Path, from client.Start, to *client.Start) error {
	now, found, err := findStream(ctx, svc, name)
	if err != nil || !found {
		return cmp.Or(err, client.Errorf(client.CodeNotFound, "there is no stream %q; publish to it first, or make it with `gemsctl stream create`", name))
	}
	format := view.FormatOf(r.Spec.Source.View, now.Format)
	if r.Format != "" && (r.Format == client.FormatBytes) != (format == client.FormatBytes) {
		return usagef("the stream %q has %s, and those before it %s; give each kind a pipeline of its own", name, format, r.Format)
	}
	part := Range{Name: name, From: client.Cursor{Stream: now.ID}, To: to}
	if from.Kind == client.FromTime {
		part.Since = from.Time
	}
	switch from.Kind {
	case client.FromNow:
		part.From.Position = now.Records
	case client.FromPosition:
		part.From.Position = from.Position
	case client.FromStart, client.FromTime:
	}
	if to != nil && to.Kind != client.FromTime && to.Kind != client.FromPosition {
		if to.Kind != client.FromNow {
			return usagef("a range cannot end at the start; end it at now, a position or a time")
		}
		part.To = &client.Start{Kind: client.FromPosition, Position: now.Records}
	}
	r.Format, r.Streams = format, append(r.Streams, part)
	return nil
}

func findStream(ctx context.Context, svc client.Service, name client.Path) (client.Stream, bool, error) {
	streams, err := svc.Streams(ctx, client.StreamsRequest{Path: name})
	if i := slices.IndexFunc(streams, func(s client.Stream) bool { return s.Name == name }); i >= 0 {
		return streams[i], true, err
	}
	return client.Stream{}, false, err
}

// eachFile visits the files at and below a path for which an expression holds, if there is one.
func eachFile(ctx context.Context, svc client.Service, path client.Path, expr string, visit func(client.File) error) error {
	for cursor, more := "", true; more; more = cursor != "" {
		var files []client.File
		var err error
		if expr == "" {
			page, listErr := svc.List(ctx, client.ListRequest{Path: path, Recursive: true, Cursor: cursor})
			files, cursor, err = page.Files, page.Next, listErr
		} else {
			page, matchErr := svc.Match(ctx, client.MatchRequest{Path: path, Expr: expr, Cursor: cursor})
			files, cursor, err = page.Files, page.Next, matchErr
		}
		for i := 0; i < len(files) && err == nil; i++ {
			if files[i].Kind == client.KindFile {
				err = visit(files[i])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func pinsOf(ctx context.Context, svc client.Service, paths []client.Path, expr string) (pins []client.Pin, err error) {
	seen := map[client.FileID]bool{}
	for i := 0; i < len(paths) && err == nil; i++ {
		err = eachFile(ctx, svc, paths[i], expr, func(f client.File) error {
			if folder := f.Path.Parent().Base(); !seen[f.ID] && folder != recordFolder && folder != archive.StreamNotes {
				seen[f.ID], pins = true, append(pins, client.Pin{ID: f.ID, Path: f.Path, Kind: f.Kind, Size: f.Size, SHA256: f.SHA256})
			}
			if len(pins) > client.MaxRecipeFiles {
				return usagef("%q holds more than %d files, which is the limit; name a part of it", paths[i], client.MaxRecipeFiles)
			}
			return nil
		})
	}
	return pins, err
}

func (r *Record) encode() ([]byte, error) {
	return json.Marshal(r, jsontext.Multiline(true), jsontext.AllowInvalidUTF8(true))
}

func (r *Record) meta(key string) client.Meta {
	meta, _ := client.NewMeta(map[string]client.Value{"pipeline": client.TextValue(r.Spec.Name), key: client.TextValue(r.ID)}) // both are short text
	return meta
}

// store puts the record beside the results.
func (r *Record) store(ctx context.Context, svc client.Service, file string) error {
	return upload(ctx, svc, file, client.PutOptions{Root: r.Spec.Output.Join(recordFolder).Join(client.Path(r.ID + ".json")), Meta: r.meta(recordKey)})
}

func upload(ctx context.Context, svc client.Service, local string, opts client.PutOptions) error {
	opts.Checksum = true
	report, err := client.Upload(ctx, svc, local, client.UploadOptions{PutOptions: opts, Progress: client.NoProgress})
	switch {
	case err != nil:
		return err
	case len(report.Failed) > 0:
		return fmt.Errorf("store %q: %s", report.Failed[0].Path, report.Failed[0].Reason)
	case report.Stopped != "":
		return fmt.Errorf("store %q: %s", opts.Root, report.Stopped)
	}
	return nil
}

func loadRecord(dir string) (*Record, error) {
	data, err := os.ReadFile(filepath.Join(dir, recordFile))
	if err != nil {
		return nil, err
	}
	var r Record
	return &r, json.Unmarshal(data, &r)
}

// sameWork reports whether two pipelines make the same results, however and wherever they run.
func sameWork(a, b client.PipelineSpec) bool {
	bare := func(s client.PipelineSpec) []byte {
		s.OnDemand, s.Stages = false, slices.Clone(s.Stages)
		for i := range s.Stages {
			st := &s.Stages[i]
			st.Copies, st.NoStandby, st.Varies, st.Timeout, st.Retries, st.SetAside, st.OKExit = 0, false, false, 0, 0, false, nil
			st.On, st.Reduces = nil, false
		}
		text, _ := json.Marshal(s, jsontext.AllowInvalidUTF8(true)) // it has no value that JSON lacks
		return text
	}
	return slices.Equal(bare(a), bare(b))
}
