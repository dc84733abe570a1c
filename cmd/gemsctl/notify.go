package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) notifyCommand() *cobra.Command {
	var test bool
	cmd := &cobra.Command{
		Use:   "notify --test",
		Short: "Check that gems can call a person",
		Long: `Send a test message by notify.command and notify.webhook, and ping notify.heartbeat.
If gemsd runs, it sends them, with its own configuration and environment. Exits 1
if any fails, and 2 if none is configured.`,
		Example: "  gemsctl notify --test",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			if !test {
				return usagef("gems sends real messages by itself; `gemsctl notify --test` sends a test")
			}
			report, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.NotifyReport, error) {
				return svc.TestNotify(ctx)
			})
			if err != nil {
				return err
			}
			a.show(report, func(p *printer) {
				for _, d := range report.Channels {
					if d.Error == "" {
						p.line("notify.%s works.", d.Channel)
					}
				}
			})
			for _, d := range report.Channels {
				if d.Error != "" {
					a.outcome.failed = true
					a.warn("%s", d.Error)
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&test, "test", false, "send a test message on every channel")
	return cmd
}

// alerter is an archive that this process has opened, with no daemon to watch over it.
type alerter interface {
	CallPeople(ctx context.Context) error
}

// callAndAlert is callLong for the commands that cron runs in place of gemsd. It
// then calls whom gemsd would, even if the command failed. An undelivered message
// leaves the exit code alone, as that says whether the data is safe.
func callAndAlert[Req, Reply any](ctx context.Context, a *app, method func(client.Service, context.Context, Req, client.ProgressFunc) (Reply, error), req Req) (Reply, error) {
	var undelivered error
	reply, err := ask(ctx, a, writing, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (Reply, error) {
		reply, err := method(svc, ctx, req, progress)
		if local, ok := svc.(alerter); ok && ctx.Err() == nil {
			undelivered = local.CallPeople(ctx)
		}
		return reply, err
	})
	if undelivered != nil {
		a.warnError(undelivered)
		a.warn("The next audit or repair tries to notify again.")
	}
	return reply, err
}
