package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) logCommand() *cobra.Command {
	var req client.LogRequest
	cmd := &cobra.Command{
		Use:     "log [PATH]",
		Short:   "Show who or what added, copied, lost, repaired or deleted, and why",
		Example: "  gemsctl log raw/run42 --limit 20",
		Args:    takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.Path, err = optionalPath(args); err != nil {
				return err
			}
			events, err := call(ctx, a, reading, client.Service.Log, req)
			if err != nil {
				return err
			}
			a.show(events, func(p *printer) {
				var rows [][]string
				for _, e := range events {
					rows = append(rows, []string{stamp(e.Time), e.Actor, e.Action, eventDetail(e)})
				}
				p.table(rows)
			})
			return nil
		}),
	}
	parsedFlag(cmd, &req.Limit, "limit", "show the last `N` events (default 100)", parsePositive)
	return cmd
}

func eventDetail(e client.Event) string {
	var parts []string
	if e.Path != "" {
		parts = append(parts, name(e.Path))
	}
	if e.Blob != (client.Hash{}) {
		parts = append(parts, "blob "+e.Blob.String()[:12])
	}
	if e.Store != "" {
		parts = append(parts, "on "+e.Store)
	}
	if e.Reason != "" {
		parts = append(parts, "("+e.Reason+")")
	}
	return strings.Join(parts, " ")
}
