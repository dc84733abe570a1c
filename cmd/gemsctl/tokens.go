package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func (a *app) tokenCommands() []*cobra.Command {
	token := &cobra.Command{
		Use:     "token",
		Short:   "Let people use the archive from other machines",
		Example: "  gemsctl token add ann --rights write --path raw/ann",
	}
	return []*cobra.Command{parent(token, a.tokenAddCommand(), a.tokenLsCommand(), a.tokenRevokeCommand())}
}

func (a *app) tokenAddCommand() *cobra.Command {
	var req client.AddTokenRequest
	cmd := &cobra.Command{
		Use:   "add NAME --rights monitor|read|write|admin",
		Short: "Make a token, and print it once",
		Long: `Make a token, and print it once: gems keeps only its hash. Its holder sets
$GEMS_SERVER and $GEMS_TOKEN, or passes --server and --token-file.`,
		Example: "  gemsctl token add ann --rights write --path raw/ann --expires 90d > ann.token",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			if req.Name = args[0]; req.Rights == "" {
				return usagef("say what the token may do, with --rights monitor, read, write or admin")
			}
			issued, err := call(ctx, a, writing, client.Service.AddToken, req)
			if err != nil {
				return err
			}
			a.show(issued, func(p *printer) { p.line("%s", issued.Secret) })
			a.warn("Token %s has %s rights to %s. It cannot be shown again.", issued.Name, rightsText(issued.Grant), pathsText(issued.Grant))
			if issued.Listen == "" {
				a.warn("No port is open yet: set `listen` in the configuration, and start or reload gemsd.")
			}
			return nil
		}),
	}
	cmd.Flags().StringVar((*string)(&req.Rights), "rights", "", "the `RIGHTS`: monitor (the metrics only), read, write or admin")
	cmd.Flags().Func("path", "limit it to the file or folder at `PATH`; may be repeated", func(text string) error {
		path, err := client.CleanPath(text)
		if err == nil && strings.Contains(text, "*") {
			err = usagef("name a file or folder, not a pattern")
		}
		req.Paths = append(req.Paths, path)
		return err
	})
	cmd.Flags().BoolVar(&req.Run, "run", false, "let a writer run commands on the control host")
	a.timeFlag(cmd, &req.Expires, "expires", "end it at `TIME`", fromNow)
	return cmd
}

func rightsText(g client.Grant) string {
	if g.Run && g.Rights != client.RightsAdmin {
		return string(g.Rights) + " and run"
	}
	return string(g.Rights)
}

func pathsText(g client.Grant) string {
	if len(g.Paths) == 0 {
		return "the whole archive"
	}
	var names []string
	for _, path := range g.Paths {
		names = append(names, name(path))
	}
	return strings.Join(names, ", ")
}

func (a *app) tokenLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Short:   "List the tokens",
		Example: "  gemsctl token ls",
		Args:    takes(0, 0),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			tokens, err := ask(ctx, a, reading, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) ([]client.Token, error) {
				return svc.Tokens(ctx)
			})
			if err == nil {
				a.show(tokens, func(p *printer) { printTokens(p, tokens, a.now()) })
			}
			return err
		}),
	}
}

func printTokens(p *printer, tokens []client.Token, now time.Time) {
	if len(tokens) == 0 {
		p.line("There are no tokens; `gemsctl token add` makes one.")
		return
	}
	rows := [][]string{{"NAME", "RIGHTS", "ADDED", "BY", "EXPIRES", "PATHS"}}
	for _, t := range tokens {
		expires := "never"
		if t.Expired(now) {
			expires = "expired"
		} else if !t.Expires.IsZero() {
			expires = stamp(t.Expires)
		}
		rows = append(rows, []string{t.Name, rightsText(t.Grant), stamp(t.Added), t.AddedBy, expires, pathsText(t.Grant)})
	}
	p.table(rows)
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	var req client.RevokeTokenRequest
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a token, and the calls that it is making",
		Example: "  gemsctl token revoke ann",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			req.Name = args[0]
			token, err := call(ctx, a, writing, client.Service.RevokeToken, req)
			if err == nil {
				a.show(token, func(p *printer) { p.line("%s token %s.", tense(req.DryRun, "Revoked", "Would revoke"), token.Name) })
			}
			return err
		}),
	}
	dryRunFlag(cmd, &req.DryRun)
	return cmd
}
