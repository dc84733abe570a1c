package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/sleep"
)

func (a *app) pipelineCommand() *cobra.Command {
	return parent(&cobra.Command{Use: "pipeline", Short: "Run commands over streams and collections of files", Example: "  gemsctl pipeline start hot.yaml\n  gemsctl pipeline ls"},
		a.startPipelineCommand("run", "Start the pipeline that a YAML file describes, and wait for its end", true),
		a.startPipelineCommand("start", "Start the pipeline that a YAML file describes, and leave it to gemsd", false),
		a.checkPipelineCommand(), a.listPipelinesCommand(), a.pipelineLogCommand(),
		a.changePipelineCommand("stop", "Stop a pipeline, so that it can be resumed", client.PipelineStop, "Stopped", "Would stop"),
		a.changePipelineCommand("resume", "Have a pipeline carry on where it stopped or failed", client.PipelineResume, "Resumed", "Would resume"),
		a.changePipelineCommand("rm", "Stop and forget a pipeline; its results and their lineage stay", client.PipelineRemove, "Removed", "Would remove"),
	)
}

func (a *app) checkPipelineCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check FILE", Short: "Check a pipeline's file, without an archive", Example: "  gemsctl pipeline check hot.yaml", Args: takes(1, 1),
		RunE: a.action(func(_ context.Context, args []string) error {
			spec, err := config.LoadPipeline(args[0])
			if err == nil {
				a.show(spec, func(p *printer) {
					p.line("The pipeline %s has %s, and its results go to %s.", name(spec.Name), count(len(spec.Stages), "stage"), name(spec.Output))
				})
			}
			return err
		}),
	}
}

func (a *app) startPipelineCommand(verb, short string, wait bool) *cobra.Command {
	return &cobra.Command{
		Use: verb + " FILE", Short: short, Example: "  gemsctl pipeline " + verb + " hot.yaml", Args: takes(1, 1),
		Long: short + `.

It runs in gemsd with your rights, and carries on after a restart. Giving the same file again resumes
it. docs/pipelines.md describes the file.`,
		RunE: a.action(func(ctx context.Context, args []string) error {
			spec, err := config.LoadPipeline(args[0])
			if err != nil {
				return err
			}
			spec.OnDemand = spec.OnDemand && !wait
			started, err := call(ctx, a, writing, client.Service.StartPipeline, spec)
			if err == nil && started.State == client.PipelineDone {
				a.warn("It ended at %s, so nothing ran. To take in files that have come since, give it a new name and output.", stamp(started.Ended))
			} else if err == nil && wait {
				started, err = a.awaitPipeline(ctx, started)
			}
			if err != nil {
				return err
			}
			a.show(started, func(p *printer) { p.line("%s", describePipeline(started)) })
			switch {
			case !wait:
			case started.State != client.PipelineDone:
				return fmt.Errorf("%s; see `gemsctl pipeline log %s`", cmp.Or(started.Trouble, "it was stopped"), started.Name)
			case started.SetAside > 0:
				return fmt.Errorf("%s set aside; `gemsctl pipeline log %s` names them", number(started.SetAside), started.Name)
			default:
				a.outcome.degraded = started.Late > 0
			}
			return nil
		}),
	}
}

func (a *app) awaitPipeline(ctx context.Context, p client.Pipeline) (client.Pipeline, error) {
	return ask(ctx, a, reading, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (client.Pipeline, error) {
		for began, told := time.Now(), ""; p.State == client.PipelineRunning; {
			if err := sleep.For(ctx, min(5*time.Millisecond+time.Since(began)/200, time.Second)); err != nil {
				a.warn("The pipeline carries on; `gemsctl pipeline stop %s` stops it.", p.Name)
				return p, err
			}
			list, err := svc.Pipelines(ctx, client.PipelinesRequest{Name: p.Name})
			if err != nil && ctx.Err() == nil {
				if client.CodeOf(err) != client.CodeNotFound {
					err = errors.Join(err, errors.New("the pipeline carries on with gemsd; give the same command to wait for it again"))
				}
				return p, err
			} else if err == nil {
				p = list[0]
			}
			if progress(client.Progress{Phase: "results", Done: p.Written, Items: true}); p.Trouble != told && p.Trouble != "" && p.State == client.PipelineRunning {
				a.warn("%s.", p.Trouble)
			}
			told = p.Trouble
		}
		return p, nil
	})
}

func describePipeline(p client.Pipeline) string {
	switch p.State {
	case client.PipelineWaiting:
		return fmt.Sprintf("The pipeline %s starts when someone subscribes to %s.", name(p.Name), name(p.Output))
	case client.PipelineRunning:
		return fmt.Sprintf("The pipeline %s is running. Its results go to %s.", name(p.Name), name(p.Output))
	case client.PipelineFailed:
		p.State = "unfinished"
	case client.PipelineStopped, client.PipelineDone:
	}
	return fmt.Sprintf("The pipeline %s is %s, with %s in %s.%s", name(p.Name), p.State, count(p.Written, "result"), name(p.Output), describeCost(p))
}

func describeCost(p client.Pipeline) string {
	if p.Quality == nil {
		return ""
	}
	return fmt.Sprintf(" Of its source's records, %s dropped, %s reduced and %s later than %s.", number(p.Dropped), number(p.Reduced), number(p.Late), p.Quality.Latency)
}

func (a *app) listPipelinesCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ls [NAME]", Short: "List pipelines", Example: "  gemsctl pipeline ls", Args: takes(0, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			list, err := call(ctx, a, reading, client.Service.Pipelines, client.PipelinesRequest{Name: cmp.Or(args...)})
			if err == nil {
				a.show(append([]client.Pipeline{}, list...), func(p *printer) { printPipelines(p, list) })
			}
			return err
		}),
	}
}

func printPipelines(p *printer, list []client.Pipeline) {
	if len(list) == 0 {
		p.line("There are no pipelines; `gemsctl pipeline start FILE` starts one.")
		return
	}
	rows := [][]string{{"NAME", "STATE", "RESULTS", "SET ASIDE", "STARTED", "OUTPUT"}}
	for _, l := range list {
		rows = append(rows, []string{name(l.Name), string(l.State), number(l.Written), number(l.SetAside), stamp(l.Started), name(l.Output)})
	}
	p.table(rows)
	for _, l := range list {
		if l.Trouble != "" {
			p.line("%s: %s.", name(l.Name), l.Trouble)
		}
		if l.Quality != nil {
			p.line("%s:%s", name(l.Name), describeCost(l))
		}
	}
}

func (a *app) pipelineLogCommand() *cobra.Command {
	return &cobra.Command{
		Use: "log NAME", Short: "Show what a pipeline's stages have printed, and what they set aside", Example: "  gemsctl pipeline log hot", Args: takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			log, err := call(ctx, a, reading, client.Service.PipelineLog, client.PipelinesRequest{Name: args[0]})
			if err != nil {
				return err
			}
			a.show(log, func(p *printer) {
				if p.block(tidyLog(log.Log)); log.Log == "" {
					a.warn("It has printed nothing.")
				}
				for _, item := range log.SetAside {
					p.line("Set aside by %s: %s from position %d of %s: %s", name(item.Stage), count(item.Items, "item"), item.Position, name(item.From), item.Reason)
				}
			})
			return nil
		}),
	}
}

func (a *app) changePipelineCommand(verb, short string, action client.PipelineAction, done, would string) *cobra.Command {
	req := client.PipelineRequest{Action: action}
	cmd := &cobra.Command{
		Use: verb + " NAME", Short: short, Example: "  gemsctl pipeline " + verb + " hot", Args: takes(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			req.Name = args[0]
			changed, err := call(ctx, a, writing, client.Service.ChangePipeline, req)
			if err != nil {
				return err
			}
			a.show(changed, func(p *printer) {
				if changed.State == client.PipelineDone && action != client.PipelineRemove {
					p.line("%s", describePipeline(changed))
				} else {
					p.line("%s the pipeline %s, which has %s in %s.", tense(req.DryRun, done, would), name(changed.Name), count(changed.Written, "result"), name(changed.Output))
				}
			})
			return nil
		}),
	}
	if action == client.PipelineRemove {
		dryRunFlag(cmd, &req.DryRun)
	}
	return cmd
}
