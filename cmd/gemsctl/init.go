package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func (a *app) initCommand() *cobra.Command {
	var keyFile string
	var keySaved bool
	cmd := &cobra.Command{
		Use:   "init [URL...]",
		Short: "Create an archive, or mark the stores newly added to it",
		Long: `With URLs (folders, s3://bucket/prefix, sftp://user@host/path or chirp://host/path),
write a new configuration that names them as stores. Then create the catalog and
mark every store that it has never seen. Run it again, without URLs, after adding a
store to the configuration.

If a new encrypted store has no key yet, init makes one, and goes on once you say
that you have a copy of it somewhere safe.`,
		Example: `  gemsctl init /mnt/disk1/gems sftp://ann@cluster/~/gems s3://lab-archive/gems
  gemsctl init --key-file ~/gems.key s3://rented-1/gems s3://rented-2/gems
  gemsctl init`,
		RunE: a.action(func(ctx context.Context, urls []string) error {
			if a.backend.absent != nil {
				return a.backend.absent
			}
			if len(urls) > 0 {
				if err := a.writeConfig(func(path string) error { return config.Create(path, urls, keyFile) }); err != nil {
					return err
				}
			} else if keyFile != "" {
				return usagef("--key-file goes with URLs; give a store in the configuration `encrypt: {key_file: FILE}` instead")
			}
			if err := a.provideKeys(ctx, keySaved); err != nil {
				return err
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
	cmd.Flags().StringVar(&keyFile, "key-file", "", "encrypt the stores at the URLs with the key in `FILE`")
	cmd.Flags().BoolVar(&keySaved, "key-saved", false, "say that you have a safe copy of the key that the last run made")
	return cmd
}

// writeConfig has write make a new configuration file, which this run then uses.
func (a *app) writeConfig(write func(path string) error) error {
	if err := a.needLocal(); err != nil {
		return err
	}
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
