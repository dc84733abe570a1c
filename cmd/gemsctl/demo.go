package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo [FOLDER]",
		Short: "Watch gems survive a dead disk and flipped bits",
		Long: `Store FOLDER (by default the current one, without .git) on three scratch stores,
destroy one, flip bits in another, audit, repair, and compare what comes back.
FOLDER is only read. Your own configuration and archive are not used, and the
scratch folder, under $TMPDIR, is removed afterwards.`,
		Example: "  gemsctl demo ~/papers",
		Args:    takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			options := demo.Options{
				Folder: ".",
				Open: func(ctx context.Context, cfg *config.Config) (demo.Archive, error) {
					return a.backend.open(ctx, cfg, creating)
				},
				Narrate: func(step demo.Step) {
					if !a.json {
						a.out.line("%-8s %6.2fs  %s", step.Name, step.Seconds, step.Result)
						_ = a.out.flush() // run reports a failed write
					}
				},
			}
			if len(args) == 1 {
				options.Folder = args[0]
			}
			report, err := demo.Run(client.WithCaller(ctx, userName()), options)
			if err != nil {
				return err
			}
			a.warnFiles("left out", report.LeftOut, 0)
			a.show(report, func(p *printer) {
				p.blank()
				p.line("Nothing was lost. To protect your own data, start with `gemsctl help init`.")
			})
			return nil
		}),
	}
}
