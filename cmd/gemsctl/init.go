package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [URL...]",
		Short: "Create an archive, or mark the stores newly added to it",
		Long: `With URLs (folders, or s3://bucket/prefix), write a new configuration that names
them as stores. Then create the catalog and mark every store that it has never seen.
Run it again, without URLs, after adding a store to the configuration.`,
		Example: `  gemsctl init /mnt/disk1/gems /mnt/disk2/gems s3://lab-archive/gems
  gemsctl init`,
		RunE: a.action(func(ctx context.Context, urls []string) error {
			if len(urls) > 0 {
				if err := a.writeConfig(func(path string) error { return config.Create(path, urls) }); err != nil {
					return err
				}
			}
			report, err := ask(ctx, a, creating, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.InitReport, error) {
				return svc.Init(ctx)
			})
			if err != nil {
				return err
			}
			a.show(report, func(p *printer) { printInit(p, report) })
			for _, s := range report.Stores {
				if s.Error != "" {
					a.outcome.failed = true
					a.warn("%s: %s", s.Name, s.Error)
				}
			}
			if a.outcome.failed {
				a.warn("Once that is fixed, run `gemsctl init` again, without URLs.")
			}
			return nil
		}),
	}
}

// writeConfig has write make a new configuration file, which this run then uses.
func (a *app) writeConfig(write func(path string) error) error {
	path, err := config.NewPath(a.configFlag)
	if err != nil {
		return asUsage(err)
	}
	if err := write(path); err != nil {
		return asUsage(err)
	}
	a.configFlag = path
	a.warn("The configuration is in %s.", name(path))
	return nil
}

func printInit(p *printer, report client.InitReport) {
	p.line("Archive %s keeps its catalog in %s.", report.Archive, name(report.StateDir))
	var rows [][]string
	for _, s := range report.Stores {
		state := "already marked"
		switch {
		case s.Error != "":
			state = "FAILED"
		case s.Unreachable != "":
			state = "unreachable"
		case s.New:
			state = "marked"
		}
		rows = append(rows, []string{"  " + s.Name, state, s.URL})
	}
	p.table(rows)
	for _, note := range report.Notes {
		p.line("%s", note)
	}
}
