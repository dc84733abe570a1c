package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sheet"
)

func (a *app) metaImportCommand() *cobra.Command {
	var opts sheet.Options
	var req client.SetMetaRequest
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Set metadata from a CSV or JSON table",
		Long: `Set metadata from a table that has a row for each file or folder, a column called
path, and a column for each key. FILE is CSV as any spreadsheet saves it, or JSON,
or - for standard input. An empty cell changes nothing. If any row is wrong, or a
number or date could be read in two ways, nothing is changed.`,
		Example: `  gemsctl meta import runs.csv --dry-run
  gemsctl meta import samples.csv --under raw/2027 --path-column Sample --dates dmy`,
		Args: takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			table, err := a.readTable(args[0], opts)
			if err != nil {
				return usagef("%s: %v", name(args[0]), err)
			}
			for _, note := range table.Notes {
				a.note(note)
			}
			return a.withService(ctx, accessFor(req), func(ctx context.Context, svc client.Service) error {
				return a.importTable(ctx, svc, table, req)
			})
		}),
	}
	cmd.Flags().StringVar(&opts.PathColumn, "path-column", "", "take the paths from the column called `NAME`")
	parsedFlag(cmd, &opts.Under, "under", "take the paths as relative to the folder `PATH`", client.CleanPath)
	parsedFlag(cmd, &opts.Decimal, "decimal", "read numbers with this decimal `MARK`: point or comma", sheet.ParseDecimal)
	parsedFlag(cmd, &opts.Dates, "dates", "read dates such as 01/02/2027 in this `ORDER`: dmy or mdy", sheet.ParseDates)
	cmd.Flags().StringArrayVar(&opts.Text, "text", nil, "keep the column called `NAME` as it is written; may be repeated")
	metaChangeFlags(cmd, &req)
	return cmd
}

func (a *app) readTable(file string, opts sheet.Options) (sheet.Table, error) {
	if file == "-" {
		return sheet.Read(a.stdin, opts)
	}
	f, err := os.Open(file)
	if err != nil {
		return sheet.Table{}, err
	}
	defer func() { _ = f.Close() }()
	return sheet.Read(f, opts)
}

func (a *app) importTable(ctx context.Context, svc client.Service, table sheet.Table, req client.SetMetaRequest) error {
	known, err := svc.MetaKeys(ctx)
	if err != nil {
		return err
	}
	spellings := map[string]string{}
	for _, key := range table.Keys {
		spellings[key] = key
		if inUse := client.SpellKey(key, known); !slices.Contains(table.Keys, inUse) {
			spellings[key] = inUse
			a.note(fmt.Sprintf("the column %q sets the key %q, which is in use already", key, inUse))
		}
	}
	rows := map[client.Path]sheet.Row{}
	for _, row := range table.Rows {
		values := map[string]client.Value{}
		for key, value := range row.Meta.All() {
			values[spellings[key]] = value
		}
		if row.Meta, err = client.NewMeta(values); err != nil {
			return err
		}
		rows[row.Path] = row
	}
	batches := inBatches(rows)
	// One request is checked whole. Several are all checked before the first is made.
	report, err := setBatches(ctx, svc, batches, req.Override, req.DryRun || len(batches) > 1)
	if err == nil && len(report.Refused) == 0 && !req.DryRun && len(batches) > 1 {
		report, err = setBatches(ctx, svc, batches, req.Override, false)
	}
	if err != nil {
		return err
	}
	for _, f := range report.Refused {
		if row, listed := rows[f.Path]; listed {
			f.Reason += fmt.Sprintf(" (line %d)", row.Line)
		}
		a.warnFiles("refused", []client.FileError{f}, 0)
	}
	if req.DryRun && !a.json {
		for _, change := range slices.Concat(batches...) {
			a.out.line("%s  %s", name(change.Path), change.Set)
		}
	}
	a.showMetaChange(report, req.DryRun)
	return nil
}

// inBatches puts each folder before what it holds, in requests of a modest size.
func inBatches(rows map[client.Path]sheet.Row) (batches [][]client.MetaChange) {
	const maxBytes = 16 << 20
	bytes := 0
	for _, path := range slices.Sorted(maps.Keys(rows)) {
		if last := len(batches) - 1; last < 0 || len(batches[last]) == client.MaxBatch || bytes > maxBytes {
			batches, bytes = append(batches, nil), 0
		}
		last := &batches[len(batches)-1]
		*last, bytes = append(*last, client.MetaChange{Path: path, Set: rows[path].Meta}), bytes+len(path)+len(rows[path].Meta)
	}
	return batches
}

func setBatches(ctx context.Context, svc client.Service, batches [][]client.MetaChange, override, dryRun bool) (total client.SetMetaReport, err error) {
	for i, changes := range batches {
		report, err := svc.SetMeta(ctx, client.SetMetaRequest{Changes: changes, Override: override, DryRun: dryRun})
		switch {
		case err != nil:
			return total, err
		case len(report.Refused) > 0 && i > 0 && !dryRun:
			return total, fmt.Errorf("the import stopped part way, at %q: %s", report.Refused[0].Path, report.Refused[0].Reason)
		case len(report.Refused) > 0:
			return report, nil
		}
		total.Files, total.Folders, total.KeptFiles = total.Files+report.Files, total.Folders+report.Folders, total.KeptFiles+report.KeptFiles
	}
	return total, nil
}
