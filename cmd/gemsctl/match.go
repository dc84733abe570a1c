package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/query"
)

func (a *app) matchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "match EXPR",
		Short: "Find files by their metadata, path, size, time or state",
		Long: `List the files for which EXPR holds. Put it in single quotes, for the shell.

  Fields   any key of the metadata; path, name, size, mtime, added, state, rule, copies
           meta.size or meta["odd key"] is always a key
  Values   300, 1e-5, "text", true, 2027-01-03, and for size 10MB
  Tests    == != < <= > >=, in [A, B], has(KEY)
           glob, startsWith, endsWith, contains, matches (a regular expression)
  Joining  && || ! ( )

A test of a key that a file lacks does not hold.`,
		Example: `  gemsctl match 'protein == "1ubq" && temperature >= 300'
  gemsctl match 'path glob "raw/**/*.h5" && size > 10MB && mtime >= 2027-01-01'
  gemsctl match --json 'state == "evicted"'`,
		Args: takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			if err := checkExpression(args[0]); err != nil {
				return err
			}
			return a.withService(ctx, reading, func(ctx context.Context, svc client.Service) error {
				return a.printFiles(false, func(cursor string) ([]client.File, string, error) {
					page, err := svc.Match(ctx, client.MatchRequest{Expr: args[0], Zone: zoneName(), Cursor: cursor})
					for _, note := range page.Notes {
						a.note(note)
					}
					return page.Files, page.Next, err
				})
			})
		}),
	}
}

// checkExpression refuses a broken one before any store is asked.
func checkExpression(text string) error {
	_, err := query.Parse(text, query.Options{})
	return err
}

// zoneName is the user's time zone, where that is named and may differ from the daemon's.
func zoneName() string {
	if zone := strings.TrimPrefix(os.Getenv("TZ"), ":"); !strings.HasPrefix(zone, "/") {
		return zone
	}
	return ""
}

func (a *app) note(text string) { a.warn("Note: %s", text) }
