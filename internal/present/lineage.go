package present

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/drawing"
)

// FileDetail says how a file of a lineage stands.
func FileDetail(f client.LineageFile) string {
	detail := Size(f.Size) + ", " + string(f.State)
	switch {
	case f.Kind == client.KindStream && f.Gone:
		return "a stream that has been removed"
	case f.Kind == client.KindStream:
		return "stream of " + Size(f.Size)
	case f.Gone:
		return "no longer in the archive"
	case f.Kind == client.KindFolder:
		return "folder of " + detail
	case f.Shelf == client.Trash:
		return detail + ", in the trash"
	case f.Shelf == client.Version:
		return detail + ", an earlier version"
	case f.Proof == client.Differs:
		return detail + ", irreplaceable by its trial"
	}
	return detail
}

// StepLabel is a step's command, or a pipeline's name and commands.
func StepLabel(s client.LineageStep) string {
	if s.Pipeline == "" {
		return CommandLine(s.Command)
	}
	commands := make([]string, len(s.Stages))
	for i, command := range s.Stages {
		commands[i] = CommandLine(command)
	}
	return "pipeline " + Name(s.Pipeline) + ": " + strings.Join(commands, " | ")
}

// StepDetail gives a step's parameters and run time.
func StepDetail(s client.LineageStep) string {
	var parts []string
	for key, value := range s.Meta.Pairs() {
		parts = append(parts, key+"="+value)
	}
	if s.Seconds > 0 {
		parts = append(parts, RunTime(s.Seconds))
	}
	if !s.Approved {
		parts = append(parts, "waits for approval")
	}
	return cmp.Or(strings.Join(parts, ", "), "not run yet")
}

// Lineage draws the graph around a path.
func Lineage(path client.Path, lineage client.Lineage) *drawing.Graph {
	states := []client.State{client.Healthy, client.Degraded, client.Evicted, client.Unavailable}
	g := &drawing.Graph{Title: "Lineage of " + string(cmp.Or(path, "the archive")), Classes: []drawing.Class{
		{Name: "stored", Color: drawing.Green}, {Name: "below its rule", Color: drawing.Orange}, {Name: "evicted", Color: drawing.Blue, Dashed: true},
		{Name: "unavailable", Color: drawing.Red, Dashed: true}, {Name: "step", Color: drawing.Grey, Round: true},
	}}
	at := map[client.FileID]int{}
	for i, f := range lineage.Files {
		at[f.ID] = i
		g.Nodes = append(g.Nodes, drawing.Node{Label: string(f.Path), Detail: FileDetail(f), Class: slices.Index(states, f.State), Bold: f.Asked})
	}
	for i, f := range lineage.Files {
		for _, member := range f.Members {
			g.Edges = append(g.Edges, drawing.Edge{From: at[member], To: i})
		}
	}
	for _, s := range lineage.Steps {
		for _, id := range append(slices.Clone(s.Inputs), s.Tools) {
			if id != 0 {
				g.Edges = append(g.Edges, drawing.Edge{From: at[id], To: len(g.Nodes)})
			}
		}
		for _, id := range s.Outputs {
			g.Edges = append(g.Edges, drawing.Edge{From: len(g.Nodes), To: at[id]})
		}
		g.Nodes = append(g.Nodes, drawing.Node{Label: StepLabel(s), Detail: StepDetail(s), Class: len(states)})
	}
	return g
}
