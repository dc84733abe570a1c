package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func (a *app) recoverCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use:   "recover [URL]",
		Short: "Rebuild the catalog from the stores",
		Long: `Rebuild the catalog from the journal on the stores, or catch up an old backup of
it. If the configuration is gone too, give the URL of any one store: gems writes
the configuration back from there. Exits as status would.`,
		Example: `  gemsctl recover
  gemsctl recover /mnt/disk1/gems
  gemsctl recover sftp://ann@cluster/~/gems --key-file ~/gems.key`,
		Args: takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			if len(args) == 1 {
				if err := a.restoreConfig(ctx, args[0], keyFile); err != nil {
					return err
				}
			} else if keyFile != "" {
				return usagef("--key-file goes with a URL; the configuration names the keys of its own stores")
			}
			report, err := ask(ctx, a, creating, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.RecoverReport, error) {
				return svc.Recover(ctx, progress)
			})
			if err != nil {
				return err
			}
			a.outcome = outcomeOf(report.Health)
			a.show(report, func(p *printer) { printRecovery(p, report) })
			return nil
		}),
	}
	cmd.Flags().StringVar(&keyFile, "key-file", "", "read the encrypted store at the URL with the key in `FILE`")
	return cmd
}

// restoreConfig writes the configuration back from the store at url, unless there is one.
func (a *app) restoreConfig(ctx context.Context, url, keyFile string) error {
	if err := a.needLocal(); err != nil {
		return err
	}
	via, err := config.StoreFromURL(url, keyFile)
	if err != nil {
		return asUsage(err)
	}
	if path, err := config.Find(a.configFlag); err == nil {
		a.warn("Keeping the configuration in %s, and reading the stores that it names.", name(path))
		return nil
	}
	setup, viaName, err := a.backend.readSetup(ctx, via)
	if err != nil {
		return err
	}
	if err := a.writeConfig(func(path string) error { return config.Restore(path, setup, via, viaName) }); err != nil {
		return err
	}
	a.warn("It came from a store, so review it: add the secrets and confirm any store or pool")
	a.warn("marked unconfirmed, then run `gemsctl recover` again to read those stores too.")
	return nil
}

func printRecovery(p *printer, report client.RecoverReport) {
	p.line("Read %s.", count(report.Entries, "journal entry"))
	p.line("%s", verdict(report.Health))
	var lost []string
	for _, path := range report.Lost {
		lost = append(lost, name(path))
	}
	heading := "Files whose bytes were not found"
	if len(report.Unread) > 0 {
		heading = "Files not found yet, which may be on the stores not read"
	}
	p.list(heading, lost)
	p.list("Stores not read (nothing is deleted until they are read or forgotten)", report.Unread)
	p.list("Journal entries refused", report.Damaged)
	p.list("Notes", report.Notes)
}

func (a *app) takeoverCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "takeover",
		Short: "Make this host the one that may delete",
		Long: `When two hosts control one archive, say a restored one beside the old one, neither
deletes anything. Stop the other for good, then run this on the one that stays.`,
		Example: "  gemsctl takeover",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			report, err := ask(ctx, a, writing, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.TakeOverReport, error) {
				return svc.TakeOver(ctx)
			})
			if err != nil {
				return err
			}
			a.show(report, func(p *printer) {
				p.line("This host now controls the archive.")
				p.list("Cleared the claims of", report.Cleared)
			})
			return nil
		}),
	}
}
