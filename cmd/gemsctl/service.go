package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/internal/systemd"
)

func (a *app) serviceCommand() *cobra.Command {
	var (
		opts   systemd.Options
		root   string
		dryRun bool
	)
	install := &cobra.Command{
		Use:   "install",
		Short: "Write a systemd unit that runs gemsd on this configuration",
		Long: `Write a hardened systemd unit fitted to this configuration (its user, the paths
that it may write, a credentials file), and list the steps that start it.`,
		Example: `  gemsctl service install --dry-run
  sudo gemsctl service install --config ~/.config/gems/gems.yaml --user gems`,
		Args: takes(0, 0),
		RunE: a.action(func(context.Context, []string) error {
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			fitted, err := systemd.Fit(cfg, opts)
			if err == nil && !dryRun {
				err = fitted.Write(root)
			}
			if err != nil {
				return err
			}
			a.show(fitted, func(p *printer) {
				if dryRun {
					p.block(fitted.Unit)
					return
				}
				p.line("Wrote %s, which runs gemsd as %s.", name(filepath.Join(root, fitted.UnitPath)), fitted.User)
				p.list("Next", fitted.NextSteps)
			})
			return nil
		}),
	}
	flags := install.Flags()
	flags.StringVar(&opts.User, "user", "", "run gemsd as `USER` (default the owner of the state folder)")
	flags.StringVar(&opts.Group, "group", "", "let the members of `GROUP` use gemsd (default the user's own)")
	flags.StringVar(&opts.Binary, "binary", "", "`PATH` of gemsd (default the one beside gemsctl, or on $PATH)")
	flags.StringVar(&root, "root", "/", "write the files under `FOLDER`")
	flags.BoolVar(&dryRun, "dry-run", false, "print the unit, and write nothing")
	return parent(&cobra.Command{
		Use:     "service",
		Short:   "Set gemsd up to audit and repair unattended",
		Example: "  gemsctl service install --dry-run",
	}, install)
}
