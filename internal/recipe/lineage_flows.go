package recipe

import (
	"hash/fnv"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// Flow is a run of a pipeline, as a lineage sees it.
type Flow struct {
	// Step lacks its IDs.
	Step client.LineageStep
	// It reads Streams, Files and Kit, and writes the stream Output, or with AsFiles those files there that it Made.
	Streams    []client.Path
	Files, Kit []client.Pin
	// Results, if each file is worked on by itself, has the place in Files of each result's source.
	Results map[client.Path]int
	Output  client.Path
	AsFiles bool
	Made    func(client.Meta) bool
}

// leadingTo is as much of the flow as one of its results depends on.
func (f Flow) leadingTo(result client.Path) Flow {
	for ; result != ""; result = result.Parent() {
		if i, known := f.Results[result]; known {
			f.Files, f.Output = f.Files[i:i+1], result
			break
		}
	}
	return f
}

// standIn is an ID for what has no record.
func standIn(kind, name string) client.FileID {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(kind + "\x00" + name)) // never fails
	return client.FileID(sum.Sum64()>>2 | 1<<62)
}

func isBelow(path, folder client.Path) bool {
	_, below := path.Below(folder)
	return below
}

// isNote reports whether a file is what gems keeps about a stream or a pipeline.
func isNote(path client.Path) bool { return strings.HasPrefix(path.Parent().Base(), ".gems-") }

// addStream adds a stream, which may have been removed and left its files.
func (t *tracer) addStream(name client.Path) client.FileID {
	f := client.LineageFile{ID: standIn("stream", string(name)), Path: name, Kind: client.KindStream, State: client.Healthy}
	if i := slices.IndexFunc(t.streams, func(s client.Stream) bool { return s.Name == name }); i < 0 {
		f.State, f.Gone = client.Unavailable, true
	} else if f.Size = t.streams[i].Bytes; t.streams[i].Trouble != "" {
		f.State = client.Degraded
	}
	t.add(f)
	return f.ID
}

// wrote reports whether a flow made a file or stream of the lineage.
func (t *tracer) wrote(flow Flow, f client.LineageFile) bool {
	if !flow.AsFiles || !isBelow(f.Path, flow.Output) {
		return isBelow(f.Path, flow.Output)
	}
	record, _ := t.reader.Record(f.ID)
	return flow.Made(record.Meta)
}

// addFlow adds a flow with what it reads, and returns its place and the files among those that a recipe made.
func (t *tracer) addFlow(flow Flow) (at int, made []metadb.Record) {
	step := flow.Step
	step.ID = standIn("pipeline", string(flow.Output)+string(step.Meta))
	if at, known := t.steps[step.ID]; known {
		return at, nil
	}
	for _, name := range flow.Streams {
		step.Inputs = append(step.Inputs, t.addStream(name))
	}
	for _, p := range slices.Concat(flow.Files, flow.Kit) {
		if f, exists := t.reader.Record(p.ID); !exists || f.SHA256 != p.SHA256 {
			t.add(client.LineageFile{ID: p.ID, Path: p.Path, Kind: p.Kind, Size: p.Size, State: client.Unavailable, Gone: true})
		} else if t.addFile(f) && f.Made.Recipe != 0 {
			made = append(made, f)
		}
		step.Inputs = append(step.Inputs, p.ID)
	}
	if !flow.AsFiles {
		step.Outputs = []client.FileID{t.addStream(flow.Output)}
	}
	left := func(id client.FileID) bool { _, shown := t.files[id]; return !shown }
	step.Inputs, step.Outputs = slices.DeleteFunc(step.Inputs, left), slices.DeleteFunc(step.Outputs, left)
	t.steps[step.ID], t.Steps = len(t.Steps), append(t.Steps, step)
	return len(t.Steps) - 1, made
}

// flowsUp adds the flows that made what the lineage has so far, and all before those.
func (t *tracer) flowsUp() {
	for i := 0; i < len(t.Files) && !t.Truncated; i++ {
		for _, flow := range t.flows {
			if f := t.Files[i]; t.wrote(flow, f) {
				at, made := t.addFlow(flow.leadingTo(f.Path))
				if t.up(made); flow.AsFiles {
					t.Steps[at].Outputs = append(t.Steps[at].Outputs, f.ID)
				}
			}
		}
	}
}

// flowsDown adds the flows that read some files and streams, and all after those.
func (t *tracer) flowsDown(queue []client.LineageFile) {
	// A part is a flow, or with a result just what leads to that.
	type part struct {
		flow   int
		result client.Path
	}
	readers, done := map[client.FileID][]part{}, map[part]bool{}
	for i, flow := range t.flows {
		results := make([]client.Path, len(flow.Files)+len(flow.Kit))
		for result, at := range flow.Results {
			results[at] = result
		}
		for at, p := range slices.Concat(flow.Files, flow.Kit) {
			readers[p.ID] = append(readers[p.ID], part{i, results[at]})
		}
	}
	for ; len(queue) > 0 && !t.Truncated; queue = queue[1:] {
		f := queue[0]
		parts := slices.Clip(readers[f.ID])
		for i, flow := range t.flows {
			if slices.ContainsFunc(flow.Streams, func(s client.Path) bool { return isBelow(f.Path, s) }) {
				parts = append(parts, part{flow: i})
			}
		}
		for _, p := range parts {
			if !done[p] {
				done[p], queue = true, append(queue, t.addResults(t.flows[p.flow].leadingTo(p.result))...)
			}
		}
	}
}

// addResults adds a flow, and returns what it made and what recipes made of that.
func (t *tracer) addResults(flow Flow) (results []client.LineageFile) {
	at, _ := t.addFlow(flow)
	known, files := len(t.Files), liveAt(t.reader, flow.Output, client.MaxBatch)
	// Of a stream's files, only those that a recipe reads are of interest.
	files = slices.DeleteFunc(files, func(f metadb.Record) bool {
		return f.Kind != client.KindFile || flow.AsFiles && !flow.Made(f.Meta) || !flow.AsFiles && len(t.reader.Consumers(f.ID)) == 0
	})
	for _, f := range files {
		t.addFile(f)
		if _, shown := t.files[f.ID]; shown && flow.AsFiles && !slices.Contains(t.Steps[at].Outputs, f.ID) {
			t.Steps[at].Outputs = append(t.Steps[at].Outputs, f.ID)
		}
	}
	t.down(files)
	return append(slices.Clone(t.Files[known:]), client.LineageFile{Path: flow.Output})
}

// linkStreams says which of the files are sealed parts of the streams.
func (t *tracer) linkStreams() {
	for i, s := range t.Files {
		for j := 0; s.Kind == client.KindStream && j < len(t.Files); j++ {
			if f := t.Files[j]; f.Kind != client.KindStream && isBelow(f.Path, s.Path) {
				t.Files[i].Members = append(t.Files[i].Members, f.ID)
			}
		}
	}
}
