package main

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) streamSubscriptionCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "subscription", Short: "List and remove named subscriptions", Example: "  gemsctl stream subscription ls"},
		listFollowersCommand(a, "subscription", client.Service.Subscriptions, func(p *printer, subscriptions []client.Subscription) {
			rows := [][]string{{"STREAM", "NAME", "OWNER", "POSITION", "MOVED"}}
			for _, s := range subscriptions {
				rows = append(rows, []string{name(s.Stream), s.Name, s.Owner, strconv.FormatInt(s.Cursor.Position, 10), stamp(s.Moved)})
			}
			p.table(rows)
		}),
		removeFollowerCommand(a, "subscription", client.Service.RemoveSubscription),
	)
}

func listFollowersCommand[T any](a *app, kind string, list func(client.Service, context.Context, client.FollowersRequest) ([]T, error), text func(*printer, []T)) *cobra.Command {
	var req client.FollowersRequest
	cmd := &cobra.Command{
		Use:     "ls [PATH]",
		Example: "  gemsctl stream " + kind + " ls raw",
		Short:   "List your " + kind + "s on the streams at and below PATH",
		Args:    takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.Path, err = optionalPath(args); err != nil {
				return err
			}
			found, err := call(ctx, a, reading, list, req)
			if err != nil {
				return err
			}
			a.show(found, func(p *printer) {
				if len(found) == 0 {
					p.line("There are no %ss.", kind)
				} else {
					text(p, found)
				}
			})
			return nil
		}),
	}
	cmd.Flags().BoolVar(&req.Everyone, "all", false, "list everyone's, which takes admin rights")
	return cmd
}

func removeFollowerCommand[T any](a *app, kind string, remove func(client.Service, context.Context, client.RemoveFollowerRequest) (T, error)) *cobra.Command {
	var req client.RemoveFollowerRequest
	cmd := &cobra.Command{
		Use:     "rm STREAM NAME",
		Example: "  gemsctl stream " + kind + " rm raw/probe nightly",
		Short:   "Remove a " + kind,
		Args:    takes(2, 2),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.Stream, err = client.CleanPath(args[0]); err != nil {
				return err
			}
			req.Name = args[1]
			removed, err := call(ctx, a, writing, remove, req)
			if err == nil {
				a.show(removed, func(p *printer) {
					p.line("%s the %s %s on %s.", tense(req.DryRun, "Removed", "Would remove"), kind, req.Name, name(req.Stream))
				})
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&req.Owner, "owner", "", "remove that of `OWNER`, as ls --all names them, which takes admin rights")
	dryRunFlag(cmd, &req.DryRun)
	return cmd
}
