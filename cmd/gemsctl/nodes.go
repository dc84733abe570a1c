package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) nodeCommands() []*cobra.Command {
	return []*cobra.Command{parent(&cobra.Command{
		Use:     "node",
		Short:   "Add, list or revoke the machines that run gemsnode",
		Example: "  gemsctl node add rack1 --site hpc",
	}, a.nodeAddCommand(), a.nodeListCommand(), a.nodeRevokeCommand())}
}

func (a *app) nodeAddCommand() *cobra.Command {
	var req client.AddNodeRequest
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Print a token with which one machine can join",
		Long: `Print a token for "gemsnode join". It works once, while gemsd runs, and is not
shown again. Adding a node that has not joined yet replaces its token.`,
		Example: "  gemsctl node add rack1 --site hpc | ssh rack1 gemsnode join --folder /data/gems -",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			req.Name = args[0]
			invitation, err := call(ctx, a, writing, client.Service.AddNode, req)
			if err != nil {
				return err
			}
			a.show(invitation, func(p *printer) {
				p.line("%s", invitation.Token)
				a.warn("Give this to `gemsnode join` on %s before %s. It works once.", invitation.Name, stamp(invitation.Expires))
			})
			return nil
		}),
	}
	cmd.Flags().StringVar(&req.Site, "site", "", "the node's `SITE` (default: that of the store gems://NAME)")
	a.timeFlag(cmd, &req.Expires, "expires", "let the token expire at `TIME` (default 1h)", fromNow)
	return cmd
}

func (a *app) nodeListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "List the nodes",
		Example: "  gemsctl node ls",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			list, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (client.NodeList, error) {
				return svc.Nodes(ctx)
			})
			if err != nil {
				return err
			}
			a.show(list, func(p *printer) { printNodes(p, list) })
			return nil
		}),
	}
}

func printNodes(p *printer, list client.NodeList) {
	rows := [][]string{{"NODE", "SITE", "STATE", "ADDRESS", "CAP", "REACHES"}}
	for _, n := range list.Nodes {
		limit := "-"
		if n.Bandwidth > 0 {
			limit = size(n.Bandwidth) + "/s"
		}
		rows = append(rows, []string{n.Name, n.Site, string(n.State), cmp.Or(n.Address, "-"), limit, cmp.Or(strings.Join(n.Reaches, ", "), "-")})
	}
	if len(list.Nodes) == 0 {
		p.line("There are no nodes. `gemsctl node add NAME --site SITE` invites one.")
	} else {
		p.table(rows)
	}
	p.list("Notes", list.Notes)
}

func (a *app) nodeRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Shut a node out, or withdraw its token",
		Long: `Shut a node out at once: neither gemsd nor any node will talk to it. What is in
its folder stays there. To retire a node that still works, drain its store first.`,
		Example: "  gemsctl node revoke rack1",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			node, err := call(ctx, a, writing, client.Service.RevokeNode, client.RevokeNodeRequest{Name: args[0]})
			if err != nil {
				return err
			}
			a.show(node, func(p *printer) {
				p.line("Node %s is revoked.", node.Name)
				if node.Store != "" {
					p.line("Store %s is now out of reach. If it will not come back, run `gemsctl store forget %[1]s`.", node.Store)
				}
			})
			return nil
		}),
	}
}
