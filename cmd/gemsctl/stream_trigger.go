package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/trigger"
)

func (a *app) streamTriggerCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "trigger", Short: "Have a condition on a stream start a run or send a notification", Example: "  gemsctl stream trigger ls"},
		a.addTriggerCommand(),
		listFollowersCommand(a, "trigger", client.Service.Triggers, printTriggers),
		removeFollowerCommand(a, "trigger", client.Service.RemoveTrigger),
	)
}

func (a *app) addTriggerCommand() *cobra.Command {
	var req client.AddTriggerRequest
	var flags stepFlags
	cmd := &cobra.Command{
		Use:   "add STREAM NAME [--where EXPR] (--notify TEXT | --out PATH... -- CMD...)",
		Short: "Add a trigger, which gemsd keeps",
		Long: `Act on each record that the stream takes from now on and that passes the same filters as in subscribe.

--notify sends a message on the configured channels. Further matches within --quiet are counted
into the next one. Otherwise each match is a run, as by gemsctl run, with your rights. Its parameters are
position, stream and each --param. {K} stands for one in paths, and CMD has it as $K. --in '{file}' is
a large record's file.`,
		Example: `  gemsctl stream trigger add raw/probe hot --where 'T > 320' --notify 'The probe is too hot'
  gemsctl stream trigger add raw/probe fit --where 'done' --param run \
      --in 'raw/runs/{run}' --out 'out/{run}.txt' -- sh -c 'wc -c raw/runs/"$run"/* > "out/$run.txt"'`,
		Args: cobra.MinimumNArgs(2),
		RunE: a.action(func(ctx context.Context, args []string) (err error) {
			if req.Stream, err = client.CleanPath(args[0]); err != nil {
				return err
			}
			req.Name = args[1]
			if req.Run, err = triggerStep(&flags, args, req.Message != ""); err != nil {
				return err
			}
			if err := cmp.Or(req.Validate(), trigger.Check(req.TriggerRule)); err != nil {
				return err
			}
			added, err := call(ctx, a, writing, client.Service.AddTrigger, req)
			if err == nil {
				a.show(added, func(p *printer) {
					p.line("Added the trigger %s on %s, from position %d. It acts while gemsd runs.", added.Name, name(added.Stream), added.Cursor.Position)
				})
			}
			return err
		}),
	}
	viewFlags(cmd, &req.View)
	flags.define(cmd)
	cmd.Flags().StringVar(&req.Message, "notify", "", "send a notification that begins with `TEXT`")
	parsedFlag(cmd, (*time.Duration)(&req.Quiet), "quiet", "send at most one notification in each `DURATION` (default 1m)", parsePeriod)
	cmd.Flags().StringArrayVar(&req.Params, "param", nil, "pass the record's `FIELD`, or K=FIELD, to the run; may be repeated")
	cmd.Flags().BoolVar(&req.FromStart, "from-start", false, "also act on the records that the stream has already")
	return cmd
}

// triggerStep is nil for a trigger that notifies.
func triggerStep(flags *stepFlags, args []string, notifies bool) (*client.Step, error) {
	const names = 2
	runs := len(args) > names || slices.ContainsFunc([]string{"in", "out", "tools", "sealed", "meta", "env", "timeout"}, flags.cmd.Flags().Changed)
	if dash := flags.cmd.ArgsLenAtDash(); runs == notifies || dash >= 0 && dash < names {
		return nil, usagef("after STREAM and NAME, a trigger takes either --notify TEXT, or --out PATH and a command after --")
	}
	if notifies {
		return nil, nil
	}
	flags.leading = names
	if err := flags.take(args); err != nil {
		return nil, err
	}
	step, err := flags.step(nil)
	return &step, asUsage(err)
}

func printTriggers(p *printer, triggers []client.Trigger) {
	rows := [][]string{{"STREAM", "NAME", "OWNER", "WHEN", "THEN", "POSITION", "MATCHES", "FAILED"}}
	var troubles []string
	for _, t := range triggers {
		then := "notify"
		if t.Run != nil {
			then = fmt.Sprintf("%.40s", commandLine(t.Run.Command))
		}
		when := fmt.Sprintf("%.40s", cmp.Or(t.View.Having, t.View.Where, "always"))
		rows = append(rows, []string{name(t.Stream), t.Name, t.Owner, when, then, fmt.Sprint(t.Cursor.Position), number(t.Matches), number(t.Failures)})
		if t.Trouble != "" {
			troubles = append(troubles, t.Name+" waits: "+t.Trouble)
		}
		if t.LastFailure != "" {
			troubles = append(troubles, t.Name+" last failed on "+t.LastFailure)
		}
	}
	p.table(rows)
	p.list("Trouble", troubles)
}
