package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/lazy"
)

func (a *app) recipeCommands() []*cobra.Command {
	recipe := parent(&cobra.Command{Use: "recipe", Short: "Add, list, try and offer recipes, and read their logs", Example: "  gemsctl recipe ls out"},
		a.recipeAddCommand(), a.recipeListCommand(), a.recipeLogCommand(), a.recipeTrialCommand(),
		a.recipeOfferCommand(), a.recipeOffersCommand(), a.recipeWithdrawCommand(), a.recipeRequestCommand())
	return []*cobra.Command{a.runCommand(), recipe, a.lineageCommand(), a.planCommand(), a.pinCommand(), a.unpinCommand(), a.approveCommand()}
}

func (a *app) recipeAddCommand() *cobra.Command {
	var flags stepFlags
	var took time.Duration
	cmd := &cobra.Command{
		Use:   "add --in PATH... --out PATH... [flags] -- CMD...",
		Short: "Say how files that are already stored were made",
		Long: `Attach a recipe to stored files. Nothing runs now: "recipe trial" or "plan --apply"
shows whether it gives the same bytes, and measures its run time if --took is not given.`,
		Example: "  gemsctl recipe add --in raw/a.txt --out out/a.sorted -- sort -o out/a.sorted raw/a.txt",
		RunE: a.action(func(ctx context.Context, args []string) error {
			if err := flags.take(args); err != nil {
				return err
			}
			steps, err := flags.steps(nil)
			if err != nil {
				return err
			}
			added, err := call(ctx, a, writing, client.Service.AddRecipe, client.AddRecipeRequest{Step: steps[0], Seconds: took.Seconds()})
			if err == nil {
				a.show(added, func(p *printer) {
					p.line("Added recipe %s to %s. `gemsctl recipe trial %s` tries it.", added.ID.Text(), names(added.Outputs), commandLine([]string{string(added.Outputs[0])}))
				})
			}
			return err
		}),
	}
	flags.define(cmd)
	parsedFlag(cmd, &took, "took", "the `DURATION` that the command runs for", config.ParseDuration)
	return cmd
}

var recipeID = lazy.Regexp(`^[0-9a-f]{15,16}$`)

// recipeOrPath reads an argument that is either. A path that looks like an id can be written with "./".
func recipeOrPath(args []string) (id client.FileID, path client.Path, err error) {
	if len(args) > 0 && recipeID().MatchString(args[0]) {
		err = asUsage(id.UnmarshalText([]byte(args[0])))
		return id, "", err
	}
	path, err = optionalPath(args)
	return 0, path, err
}

func (a *app) recipeListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls [PATH|ID]",
		Short:   "Show the recipes of the files at a path",
		Example: "  gemsctl recipe ls out",
		Args:    takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			var req client.RecipesRequest
			if req.ID, req.Path, err = recipeOrPath(args); err != nil {
				return err
			}
			recipes, err := call(ctx, a, reading, client.Service.Recipes, req)
			if err == nil {
				a.show(recipes, func(p *printer) {
					if printRecipes(p, recipes); len(recipes) == 0 {
						p.line("No file there has a recipe; `gemsctl run` and `gemsctl recipe add` give one.")
					}
				})
			}
			return err
		}),
	}
}

// printRecipes shows all that decides what a recipe does, so that it can be reviewed.
func printRecipes(p *printer, recipes []client.Recipe) {
	for i, r := range recipes {
		if i > 0 {
			p.blank()
		}
		if r.Hidden {
			p.line("The recipe of %s is not shown, as it uses files outside your paths.", names(r.Outputs))
			continue
		}
		heading := fmt.Sprintf("recipe %s, of %s", r.ID.Text(), stamp(r.Added))
		if r.Seconds > 0 {
			heading += ", takes " + runTime(r.Seconds)
		}
		if !r.Approved {
			heading += ", WAITS FOR APPROVAL"
		}
		p.line("%s", heading)
		p.table(stepRows(r.Step, r.Pins))
	}
}

func stepRows(r client.Step, pins []client.Pin) [][]string {
	rows := [][]string{{"  command", commandLine(r.Command)}}
	if r.Program != "" {
		rows = append(rows, []string{"  found at", name(r.Program)})
	}
	if r.Sealed {
		rows = append(rows, []string{"  sealed", "yes"})
	}
	for key, value := range r.Meta.Pairs() {
		rows = append(rows, []string{"  parameter", commandLine([]string{key + "=" + value})})
	}
	for _, pair := range r.Env {
		rows = append(rows, []string{"  env", commandLine([]string{pair})})
	}
	for _, pin := range pins {
		role := "  in"
		if pin.Path == r.Tools {
			role = "  tools"
		}
		rows = append(rows, []string{role, fmt.Sprintf("%s (%s of %s, %.12s)", name(pin.Path), pin.Kind, size(pin.Size), pin.SHA256)})
	}
	for _, out := range r.Outputs {
		rows = append(rows, []string{"  out", name(out)})
	}
	return rows
}

func (a *app) recipeLogCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "log PATH|ID",
		Short: "Show what a run printed",
		Long: `Show what the run that made a file printed, and the last trial or rebuild of it that
failed. A failed run names the ID of its log.`,
		Example: "  gemsctl recipe log out/a.sorted",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			var req client.RecipeLogRequest
			if req.ID, req.Path, err = recipeOrPath(args); err != nil {
				return err
			}
			log, err := call(ctx, a, reading, client.Service.RecipeLog, req)
			if err == nil {
				a.show(log, func(p *printer) {
					if p.block(tidyLog(log.Log)); log.Failure != "" {
						p.block("Last failure: " + tidyLog(log.Failure))
					} else if log.Log == "" {
						a.warn("It printed nothing.")
					}
				})
			}
			return err
		}),
	}
}

func (a *app) recipeTrialCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "trial PATH",
		Short: "Rebuild stored files, to see whether their recipes give the same bytes",
		Long: `Run the recipes of the stored files at PATH, first with no host program in reach and
then with them. Nothing is evicted. Exits 1 if a file did not come out the same.`,
		Example: "  gemsctl recipe trial out",
		Args:    takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			path, err := client.CleanPath(args[0])
			if err != nil {
				return err
			}
			results, err := callLong(ctx, a, client.Service.Trial, client.TrialRequest{Path: path})
			if err != nil {
				return err
			}
			a.outcome.failed = slices.ContainsFunc(results, func(r client.TrialResult) bool { return !r.Proof.Holds() })
			a.show(results, func(p *printer) {
				for _, r := range results {
					switch r.Proof {
					case client.Sealed:
						p.line("%s: the same bytes, with no host program in reach", name(r.Path))
					case client.OnHost:
						p.line("%s: the same bytes, but %s", name(r.Path), r.Reason)
					default:
						p.line("%s: %s", name(r.Path), r.Reason)
					}
				}
			})
			return nil
		}),
	}
}

// tidyLog replaces tabs and the carriage returns of progress bars, which would be shown as escapes.
func tidyLog(log string) string {
	return strings.NewReplacer("\t", "    ", "\r\n", "\n", "\r", "\n").Replace(log)
}
