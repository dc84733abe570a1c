package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/present"
)

const stepsHidden = "Some steps are not shown, as they use files outside your paths."

func (a *app) lineageCommand() *cobra.Command {
	var svg string
	cmd := &cobra.Command{
		Use:   "lineage PATH",
		Short: "Show what files were made from, and what was made from them",
		Example: `  gemsctl lineage out/summary.csv
  gemsctl lineage out --svg out.svg`,
		Args: takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := client.CleanPath(args[0])
			if err != nil {
				return err
			}
			lineage, err := call(ctx, a, reading, client.Service.Lineage, client.LineageRequest{Path: path})
			if err != nil {
				return err
			}
			if lineage.Truncated {
				a.warn("Only the first %s files are shown; name a narrower path for the rest.", number(len(lineage.Files)))
			}
			if lineage.Incomplete {
				a.warn("The record of a pipeline cannot be read now, so steps may be missing; see `gemsctl status`.")
			}
			if svg != "" {
				if err := os.WriteFile(svg, present.Lineage(path, lineage).SVG(), 0o666); err != nil {
					return err
				}
			}
			a.show(lineage, func(p *printer) {
				if svg != "" {
					p.line("Drew %s and %s in %s.", count(len(lineage.Files), "file"), count(len(lineage.Steps), "step"), name(svg))
					if lineage.Hidden {
						p.line(stepsHidden)
					}
				} else {
					printLineage(p, lineage)
				}
			})
			return nil
		}),
	}
	cmd.Flags().StringVar(&svg, "svg", "", "draw the graph in `FILE`")
	return cmd
}

// family prints a lineage as trees.
type family struct {
	*printer
	files   map[client.FileID]client.LineageFile
	makers  map[client.FileID]client.LineageStep
	readers map[client.FileID][]client.LineageStep
	folders map[client.FileID][]client.FileID
	shown   map[client.FileID]bool
}

func printLineage(p *printer, lineage client.Lineage) {
	t := family{
		printer: p, files: map[client.FileID]client.LineageFile{}, makers: map[client.FileID]client.LineageStep{},
		readers: map[client.FileID][]client.LineageStep{}, folders: map[client.FileID][]client.FileID{}, shown: map[client.FileID]bool{},
	}
	for _, f := range lineage.Files {
		t.files[f.ID] = f
		for _, member := range f.Members {
			t.folders[member] = append(t.folders[member], f.ID)
		}
	}
	for _, s := range lineage.Steps {
		for _, id := range s.Outputs {
			t.makers[id] = s
		}
		for _, id := range append(slices.Clone(s.Inputs), s.Tools) {
			t.readers[id] = append(t.readers[id], s)
		}
	}
	for _, f := range lineage.Files {
		// A stream stands for its files.
		if in := t.streamOf(f.ID); f.Asked && !in.Asked {
			t.ancestors(0, "", f.ID)
			t.descendants(1, f.ID)
		}
	}
	if lineage.Hidden {
		p.line(stepsHidden)
	} else if len(lineage.Steps) == 0 {
		p.line("No recipe made this or reads it.")
	}
}

// streamOf returns the stream into which a file is sealed, if the lineage has that.
func (t family) streamOf(id client.FileID) client.LineageFile {
	for _, folder := range t.folders[id] {
		if t.files[folder].Kind == client.KindStream {
			return t.files[folder]
		}
	}
	return client.LineageFile{}
}

func (t family) indented(depth int, format string, args ...any) {
	// A long chain must not push its end off the screen.
	const deepest = 24
	t.line("%s%s", strings.Repeat("  ", min(depth, deepest)), fmt.Sprintf(format, args...))
}

func (t family) file(depth int, role string, id client.FileID) {
	t.indented(depth, "%s%s  (%s)", role, name(t.files[id].Path), present.FileDetail(t.files[id]))
}

// step prints a step, and reports whether that was its first time.
func (t family) step(depth int, role string, s client.LineageStep, key client.FileID) bool {
	detail, first := present.StepDetail(s), !t.shown[key]
	if t.shown[key] = true; !first {
		detail = "as above"
	}
	t.indented(depth, "%s: %s  (%s)", role, present.StepLabel(s), detail)
	return first
}

func (t family) ancestors(depth int, role string, id client.FileID) {
	t.file(depth, role, id)
	for _, member := range t.files[id].Members {
		if _, made := t.makers[member]; made && !t.shown[id] {
			t.ancestors(depth+1, "with ", member)
		}
	}
	t.shown[id] = true
	if in := t.streamOf(id); t.makers[in.ID].Pipeline != "" {
		t.ancestors(depth+1, "sealed from ", in.ID)
	}
	if s, made := t.makers[id]; made && t.step(depth+1, "made by", s, s.ID) {
		for _, input := range s.Inputs {
			t.ancestors(depth+2, "from ", input)
		}
		if s.Tools != 0 {
			t.ancestors(depth+2, "tools ", s.Tools)
		}
	}
}

func (t family) descendants(depth int, id client.FileID) {
	parts := t.folders[id]
	if t.files[id].Kind == client.KindStream {
		parts = t.files[id].Members
	}
	for _, read := range append([]client.FileID{id}, parts...) {
		for _, s := range t.readers[read] {
			// Going down, a step is remembered apart from going up.
			if !t.step(depth, "read by", s, -s.ID) {
				continue
			}
			for _, out := range s.Outputs {
				t.file(depth+1, "into ", out)
				t.descendants(depth+2, out)
			}
		}
	}
}
